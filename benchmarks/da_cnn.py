"""The paper's DA-CNN + Bi-GRU in harjax against tuned PyTorch: python -m benchmarks.da_cnn"""

import argparse
import functools
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

from benchmarks.turns import Work, describe_machine, report, take_turns
from harjax.process import keep_freed_memory, tune_for_cpu

RECIPE = "da_cnn_bigru_paper"
# The largest difference from harjax in a log probability or a loss, by whether either side uses bfloat16.
TOLERANCE = {False: 1e-3, True: 0.15}


def harjax_workload(overrides: dict[str, Any]) -> Any:
    tune_for_cpu()
    from harjax.recipe_files import load_recipe
    from harjax.workflows.bench import Workload

    return Workload(load_recipe(RECIPE, overrides))


def harjax_work(task: str, overrides: dict[str, Any]) -> Work:
    workload = harjax_workload(overrides)
    return workload.infer if task == "inference" else workload.train


def shared_start(overrides: dict[str, Any]) -> dict[str, Any]:
    """The weights and the batch that every contender starts from."""
    workload = harjax_workload(overrides)
    return {
        "params": workload.variables["params"],
        "inference": {**workload.batch, "frames": workload.windows},
        "training": workload.batch,
        "rate": workload.trainer.settings.learning_rate,
        "dtype": workload.stages.dtype.name,
    }


def torch_work(task: str, start: dict[str, Any], setting: Any) -> Work:
    from benchmarks.torch_da_cnn import TorchWorkload

    keep_freed_memory()
    workload = TorchWorkload(start["params"], start[task], start["rate"], setting)
    return workload.infer if task == "inference" else workload.learn


def main() -> None:
    from benchmarks.torch_da_cnn import Setting

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8, help="clips in a batch")
    parser.add_argument("--size", type=int, default=112, help="the side of a frame")
    parser.add_argument("--at-once", type=int, nargs="+", default=[1, 2, 8], help="chunk sizes for PyTorch, in clips")
    parser.add_argument("--tasks", nargs="+", choices=["inference", "training"], default=["inference", "training"])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--turn-seconds", type=float, default=1.0)
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile; no fair comparison")
    options = parser.parse_args()

    overrides = {"train.batch_size": options.batch, "window.size": options.size}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        start = process.submit(shared_start, overrides).result()
    # Where the hardware lacks bfloat16 it is many times slower, and where it has it the peer tries both.
    bfloat16 = start["dtype"] == "bfloat16"
    choices = itertools.product([False] if options.eager_only else [False, True], options.at_once, {False, bfloat16})
    settings = [Setting(*choice) for choice in choices]
    frames = np.prod(start["training"]["frames"].shape[:2])
    print(describe_machine(start["dtype"]))

    for task in options.tasks:
        contenders = {"harjax": functools.partial(harjax_work, task, overrides)}
        contenders |= {str(setting): functools.partial(torch_work, task, start, setting) for setting in settings}
        timings = take_turns(contenders, options.rounds, options.turn_seconds)
        # In training, the second loss follows an update, so it checks the gradients too.
        report(task, timings, frames, TOLERANCE[bfloat16], np.log if task == "inference" else np.asarray)


if __name__ == "__main__":
    main()
