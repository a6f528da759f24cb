"""Times contenders turn by turn, each in a process of its own, so that drift in the machine hits all alike."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from harjax.process import peak_memory_bytes
from harjax.progress import note

Work = Callable[[int], Any]  # does that many batches, and waits for them

_work: Work


@dataclass(frozen=True)
class Timing:
    outputs: tuple[Any, Any]  # of the first two batches
    seconds: list[float]  # a batch, in each round
    peak_memory_bytes: int

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def take_turns(contenders: Mapping[str, Callable[[], Work]], rounds: int, turn_seconds: float) -> dict[str, Timing]:
    """Each contender is a picklable function that sets its work up."""
    with ExitStack() as stack:
        processes, outputs, counts = {}, {}, {}
        for name, set_up in contenders.items():
            note(f"Warming up {name}")
            processes[name] = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            outputs[name] = processes[name].submit(_start, set_up).result()
            counts[name] = max(1, round(turn_seconds / processes[name].submit(_time, 1).result()))
        seconds: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(rounds):
            for name, process in processes.items():
                time.sleep(turn_seconds / 10)  # the last contender's threads stop spinning
                seconds[name].append(process.submit(_time, counts[name]).result())
        return {
            name: Timing(outputs[name], seconds[name], process.submit(peak_memory_bytes).result())
            for name, process in processes.items()
        }


def _start(set_up: Callable[[], Work]) -> tuple[Any, Any]:
    global _work
    _work = set_up()
    return _work(1), _work(1)


def _time(batches: int) -> float:
    start = time.perf_counter()
    _work(batches)
    return (time.perf_counter() - start) / batches
