"""Times contenders turn by turn, each in a process of its own, so that drift in the machine hits all alike."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from harjax.process import peak_memory_bytes, usable_cores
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


def describe_machine(dtype: str) -> str:
    return f"{usable_cores()} cores, {dtype}, jax {version('jax')}, torch {version('torch')}"


def report(
    task: str, timings: Mapping[str, Timing], frames: int, tolerance: float, scale: Callable[[Any], Any] = np.asarray
) -> None:
    """Prints a table, and the ratio of "harjax" to the best of the rest. Outputs are compared after `scale`."""
    ours = timings["harjax"]
    differences = {name: np.abs(scale(ours.outputs) - scale(timing.outputs)).max() for name, timing in timings.items()}
    print(f"\n| {task} | frames/s | slowest to fastest round | peak GB | difference |\n|---|---|---|---|---|")
    for name, timing in timings.items():
        rates = frames / np.array(timing.seconds)
        print(
            f"| {name} | {frames / timing.median:,.1f} | {rates.min():,.1f} to {rates.max():,.1f} "
            f"| {timing.peak_memory_bytes / 1e9:.1f} | {differences[name]:.0e} |"
        )
    if not all(difference <= tolerance for difference in differences.values()):
        raise SystemExit("The outputs differ, so these are not timings of the same network.")
    best = min(set(timings) - {"harjax"}, key=lambda name: timings[name].median)
    print(f"\nharjax runs {task} at {timings[best].median / ours.median:.2f}x the best peer ({best}).", flush=True)


def _start(set_up: Callable[[], Work]) -> tuple[Any, Any]:
    global _work
    _work = set_up()
    return _work(1), _work(1)


def _time(batches: int) -> float:
    start = time.perf_counter()
    _work(batches)
    return (time.perf_counter() - start) / batches
