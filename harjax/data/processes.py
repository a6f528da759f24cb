"""Worker processes, for work that holds the GIL.

They are started as programs. `multiprocessing`, and so grain's own workers, would import the user's script again, or
fork JAX's threads.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cv2

GONE = (EOFError, ConnectionError, pickle.UnpicklingError)  # what a channel raises once its other end has died
_BUFFER_BYTES = 4 << 20


class Channel:
    """Messages between a process and its own worker. An array is read straight into place, without the GIL."""

    def __init__(self, end: socket.socket) -> None:
        with end:
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            self._file = end.makefile("rwb")

    def send(self, message: object) -> None:
        pickle.dump(message, self._file, protocol=5)
        self._file.flush()

    def receive(self) -> Any:
        return pickle.load(self._file)

    def close(self) -> None:
        with suppress(*GONE):
            self._file.close()


class Worker:
    """Runs `module`, which calls `work_for_parent`."""

    def __init__(self, module: str) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
        self.channel = Channel(ours)

    def kill(self) -> None:
        with self.process:
            self.process.kill()


def work_for_parent(work: Callable[[Channel], None]) -> None:
    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the parent is gone, even by a kill
        os._exit(1)

    cv2.setNumThreads(1)
    threading.Thread(target=end_with_parent, daemon=True).start()
    with suppress(*GONE):
        work(Channel(socket.socket(fileno=int(sys.argv[1]))))
