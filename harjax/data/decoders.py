"""Decoding on every core. Too much of it holds the GIL for threads alone to do that."""

import queue
import threading
import weakref
from contextlib import suppress

import numpy as np

from harjax.data.processes import GONE, Channel, Worker, work_for_parent
from harjax.data.table import FrameTable
from harjax.errors import HarjaxError
from harjax.process import keep_freed_memory

_FRAMES_BEFORE_WORKERS = 2000  # so that a small job starts none


class Decoders:
    """Reads a table's rows for many threads, each of which hands its work to one of `count` processes.

    A thread that finds no process free decodes for itself. So none waits for them to start, and one that fails costs
    only speed: if the data is at fault, the thread then meets the same error.
    """

    def __init__(self, table: FrameTable, count: int) -> None:
        self._table, self._count, self._lock = table, count, threading.Lock()
        self._workers: list[Worker] = []
        self._free: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._asked = self._started = 0
        weakref.finalize(self, _stop, self._workers)

    def close(self) -> None:
        """Ends the processes. If there is much more to read later, others start."""
        with self._lock:
            self._free, self._asked, self._started = queue.SimpleQueue(), 0, 0
            _stop(self._workers)

    def read(self, rows: np.ndarray) -> np.ndarray:
        with self._lock:
            self._asked += len(rows)
            while self._started < self._count and self._asked > _FRAMES_BEFORE_WORKERS:
                self._started += 1
                with suppress(OSError):  # no more processes are allowed
                    self._workers.append(worker := Worker(__name__))
                    threading.Thread(target=_introduce, args=(worker, self._table, self._free), daemon=True).start()
        with suppress(queue.Empty, *GONE):
            worker = self._free.get_nowait()
            worker.channel.send(rows)
            frames = worker.channel.receive()
            self._free.put(worker)
            return frames
        return self._table.read(rows)


def _introduce(worker: Worker, table: FrameTable, free: queue.SimpleQueue[Worker]) -> None:
    with suppress(ValueError, *GONE):  # the first is for a channel that has been closed meanwhile
        worker.channel.send(table)
        worker.channel.receive()
        free.put(worker)


def _stop(workers: list[Worker]) -> None:
    while workers:
        (worker := workers.pop()).kill()
        worker.channel.close()


def _work(channel: Channel) -> None:
    keep_freed_memory()
    with suppress(HarjaxError):  # the parent will meet it too, and report it
        table = channel.receive()
        channel.send("ready")
        while True:
            channel.send(table.read(channel.receive()))


if __name__ == "__main__":
    work_for_parent(_work)
