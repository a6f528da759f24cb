"""Shard jobs on all local cores. Threads would not do: over a third of the work holds the GIL.

Workers are started as programs, since `multiprocessing` would import the user's script again, or fork JAX's threads.
"""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe

import cv2

from harjax.data.shards import ShardJob
from harjax.errors import HarjaxError, first_few
from harjax.process import usable_cores
from harjax.progress import progress_bar

_MAX_WORKERS = 31  # each takes about 0.2 GB
_READY, _VIDEO_DONE = "ready", "video done"


def run_locally(jobs: Sequence[ShardJob]) -> None:
    """This process takes jobs too, so a small dataset never waits for the workers to start."""
    waiting = deque(job for job in jobs if not job.is_done)
    count = max(0, min(usable_cores() - 1, len(waiting) - 1, _MAX_WORKERS))
    total, done = sum(job.size for job in jobs), sum(job.size for job in jobs if job.is_done)
    with progress_bar("Decoding", total, done) as advance, ThreadPoolExecutor(count + 1) as pool, ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)  # its idle threads would spin on cores that have work
        workers = [stack.enter_context(_Worker()) for _ in range(count)]
        serving = [pool.submit(worker.serve, waiting, advance) for worker in workers]
        for job in _taken_from(waiting):
            job.run(advance)
        for worker, outcome in zip(workers, serving, strict=True):
            if worker.has_started:
                outcome.result()


def _taken_from(waiting: deque[ShardJob]) -> Iterator[ShardJob]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


class _Worker:
    def __enter__(self) -> "_Worker":
        self.has_started = False
        self._connection, its_end = Pipe()
        with its_end:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(its_end.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[its_end.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def serve(self, waiting: deque[ShardJob], on_video: Callable[[], None]) -> None:
        with self._connection:
            self._connection.recv()
            self.has_started = True
            try:
                for job in _taken_from(waiting):
                    self._run(job, on_video)
            finally:
                waiting.clear()  # after a failure, the others stop too

    def _run(self, job: ShardJob, on_video: Callable[[], None]) -> None:
        try:
            self._connection.send(job)
            while (message := self._connection.recv()) == _VIDEO_DONE:
                on_video()
        except (EOFError, ConnectionError):
            names = first_few([video.name for recording in job.recordings for video in recording.videos])
            raise HarjaxError(f"A worker died while it decoded {names}. The same command again resumes.") from None
        if isinstance(message, Exception):
            raise message


def _work(connection: Connection) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent is gone, even by a kill
        os._exit(1)

    cv2.setNumThreads(1)
    threading.Thread(target=end_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        connection.send(_READY)
        while True:
            job = connection.recv()
            try:
                job.run(lambda: connection.send(_VIDEO_DONE))
            except (HarjaxError, OSError) as error:
                connection.send(error)
            else:
                connection.send(_READY)


if __name__ == "__main__":
    _work(Connection(int(sys.argv[1])))
