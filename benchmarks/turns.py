"""Times contenders turn by turn, each in a process of its own, so that drift in the machine hits all alike."""

import itertools
import multiprocessing
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from harjax.process import peak_memory_bytes
from harjax.progress import note

Work = Callable[[int], Any]  # does that many batches, and waits for them
SetUp = Callable[[], Work]  # which must be picklable

_work: Work


@dataclass(frozen=True)
class Start:
    outputs: tuple[Any, Any]  # of the first two batches
    seconds: float  # of the first, with any compiling
    device: str  # that it turned out to run on


@dataclass(frozen=True)
class Timing:
    seconds: list[float]  # a batch, in each round
    peak_host_bytes: int
    peak_device_bytes: int | None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


class Contest:
    """Each turn starts with `lead_in` batches off the clock, to use up what a pipeline made ready while it waited.

    That should be two for each of its workers.
    """

    def __init__(self, turn_seconds: float, lead_in: int = 0) -> None:
        self.starts: dict[str, Start] = {}
        self.failures: dict[str, str] = {}
        self._turn_seconds, self._lead_in = turn_seconds, lead_in
        self._processes: dict[str, ProcessPoolExecutor] = {}
        self._counts: dict[str, int] = {}

    def enter(self, contenders: Mapping[str, SetUp], at_once: int = 1, deadline: float | None = None) -> None:
        """Warms them up. One that fails, or is not warm by the `deadline` of `time.monotonic`, goes into `failures`."""

        def warm_up(name: str) -> None:
            note(f"Warming up {name}")
            process = self._processes[name] = new_process()
            identity = process.submit(os.getpid).result()
            try:
                self.starts[name] = process.submit(_start, contenders[name]).result(
                    deadline and deadline - time.monotonic()
                )
            except TimeoutError:
                os.kill(identity, signal.SIGKILL)
                self.failures[name] = "it was not ready in the time allowed"
            except Exception as error:  # such as running out of memory, which each framework words in its own way
                self.failures[name] = f"{type(error).__name__}: {error}"[:500]

        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(warm_up, contenders))
        for name in contenders:
            if name in self.failures:
                note(f"{name} is out: {self.failures[name]}")
                self._processes.pop(name).shutdown()
            else:
                self._counts[name] = self._processes[name].submit(_fitting, self._turn_seconds, self._lead_in).result()

    def keep(self, names: Iterable[str]) -> None:
        """The others end, and give their memory back."""
        for name in self._processes.keys() - set(names):
            self._processes.pop(name).shutdown()

    def time(self, rounds: int) -> dict[str, Timing]:
        seconds: dict[str, list[float]] = {name: [] for name in self._counts if name in self._processes}
        for _, name in itertools.product(range(rounds), seconds):
            time.sleep(min(0.1, self._turn_seconds))  # the last contender's threads stop spinning
            seconds[name].append(self._processes[name].submit(_time, self._counts[name], self._lead_in).result())
        return {name: Timing(each, *self._processes[name].submit(_peaks).result()) for name, each in seconds.items()}

    def close(self) -> None:
        self.keep([])


def take_turns(
    contenders: Mapping[str, SetUp], rounds: int, turn_seconds: float, lead_in: int = 0
) -> dict[str, Timing]:
    """For contenders that must all run."""
    with closing(Contest(turn_seconds, lead_in)) as contest:
        contest.enter(contenders)
        if contest.failures:
            raise SystemExit(f"Not every contender ran: {contest.failures}")
        return contest.time(rounds)


def _start(set_up: SetUp) -> Start:
    global _work
    _work, start = set_up(), time.perf_counter()
    first, seconds = _work(1), time.perf_counter() - start
    return Start((first, _work(1)), seconds, device_in_use()[0])


def device_in_use() -> tuple[str, int | None]:
    """What this process has really computed on, and the most of its memory that it has taken."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and torch.cuda.is_initialized() and (peak := torch.cuda.max_memory_allocated()):
        return f"1 x {torch.cuda.get_device_name()}", peak
    if jax and (devices := jax.local_devices())[0].platform != "cpu":
        return f"{len(devices)} x {devices[0].device_kind}", (devices[0].memory_stats() or {}).get("peak_bytes_in_use")
    return "cpu", None


def _peaks() -> tuple[int, int | None]:
    return peak_memory_bytes(), device_in_use()[1]


def _fitting(seconds: float, lead_in: int) -> int:
    """How many batches take about that long. One alone, on an accelerator, is mostly the wait for its result."""
    count = max(1, lead_in // 2)
    while (each := _time(count, lead_in)) * count < seconds / 4:
        count *= 4
    wave = max(1, lead_in // 2)  # a pipeline's workers deliver together, so a turn must hold whole waves
    return wave * max(1, round(seconds / each / wave))


def _time(batches: int, lead_in: int) -> float:
    if lead_in:
        _work(lead_in)
    start = time.perf_counter()
    _work(batches)
    return (time.perf_counter() - start) / batches
