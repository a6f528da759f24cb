"""Ctrl-C and SIGTERM, put off until the work is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_stop() -> Iterator[list[int]]:
    """Gives a list that fills when a stop is asked for. On leaving, the signal takes its usual course."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main else ())
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
