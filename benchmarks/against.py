"""This checkout beside another, such as the last release, taking turns on the same machine."""

import argparse
import functools
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import pipeline, summary
from benchmarks.machine import in_a_process
from benchmarks.turns import SetUp, Work, take_turns

_HERE = Path(__file__).resolve().parent.parent
_CROSSVAL_ROUNDS = 3

Compared = tuple[str, dict[str, list[float]]]  # what was timed, and each side's seconds in each round


def _in_checkout(checkout: Path, set_up: SetUp) -> Work:
    """Sets work up with that checkout's harjax."""
    sys.path.insert(0, str(checkout))
    for name in [name for name in sys.modules if name.startswith(("harjax", "benchmarks")) and "turns" not in name]:
        del sys.modules[name]
    return set_up()


def _network_work(name: str, task: str) -> Work:
    return importlib.import_module("benchmarks.device").harjax_work(name, task)


def _taking_turns(checkouts: dict[str, Path], set_up: SetUp, rounds: int, lead_in: int = 0) -> dict[str, list[float]]:
    contenders = {side: functools.partial(_in_checkout, checkout, set_up) for side, checkout in checkouts.items()}
    return {side: timing.seconds for side, timing in take_turns(contenders, rounds, 0.5, lead_in).items()}


def _crossval(checkouts: dict[str, Path], data: Path, scratch: Path) -> dict[str, list[float]]:
    """The whole command. A first round, which is not counted, fills the caches."""
    seconds: dict[str, list[float]] = {side: [] for side in checkouts}
    for number in range(1 + _CROSSVAL_ROUNDS):
        for side, checkout in checkouts.items():
            arguments: list[str | Path] = [
                "crossval",
                "dinov2_linear",
                "--data",
                data,
                "--out",
                scratch / f"{side}{number}",
            ]
            environment, start = os.environ | {"PYTHONPATH": str(checkout)}, time.perf_counter()
            command = [sys.executable, "-P", "-m", "harjax", *arguments]
            subprocess.run(command, env=environment, check=True, capture_output=True)
            seconds[side] += [time.perf_counter() - start] * bool(number)
    return seconds


def _compare(options: argparse.Namespace, scratch: Path) -> Iterator[Compared]:
    checkouts = {"this": _HERE, "other": options.checkout.resolve()}
    if options.crossval:
        yield "`crossval dinov2_linear`, features cached", _crossval(checkouts, options.crossval, scratch)
    if options.videos:
        in_a_process(pipeline.prepare, options.videos, scratch / "data")
        for title, in_memory in (("host memory", True), ("records", False)):
            set_up = functools.partial(pipeline.input_work, scratch / "data", in_memory, 1)
            yield f"Batches from {title}, one core", _taking_turns(checkouts, set_up, options.rounds, lead_in=4)
    for name in summary.TITLES if options.networks is None else options.networks:
        for task in summary.tasks_of(name):
            work = functools.partial(_network_work, name, task)
            yield f"{summary.TITLES[name]}, {task}", _taking_turns(checkouts, work, options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.against", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--networks", nargs="*", choices=list(summary.TITLES), help="default: all")
    parser.add_argument("--videos", type=Path, help="class folders of videos, to time the input pipeline on")
    parser.add_argument("--crossval", type=Path, metavar="DATA", help="a prepared dataset to cross-validate on")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    if not (options.checkout / "harjax/__init__.py").is_file():
        parser.error(f"{options.checkout} is not a checkout of harjax")

    print("| Work | This, ms | The other, ms | Speed-up |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for title, seconds in _compare(options, Path(scratch)):
            this, other = (1000 * statistics.median(each) for each in seconds.values())
            print(f"| {title} | {this:,.2f} | {other:,.2f} | {other / this:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
