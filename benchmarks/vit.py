"""ViT-B/16 on its real weights, in harjax against tuned PyTorch: python -m benchmarks.vit"""

import argparse
import functools
import itertools
from typing import Any

import numpy as np

from benchmarks.turns import Work, describe_machine, report, take_turns
from harjax.process import keep_freed_memory, tune_for_cpu
from harjax.weights.files import copies

MODEL = "google/vit-base-patch16-224"
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.2}  # in a logit


def harjax_work(frames: np.ndarray, dtype: str) -> Work:
    """The call that fills the cache, and that `predict` makes."""
    tune_for_cpu()
    from harjax.recipe_files import load_recipe
    from harjax.stages import Stages

    inputs: Any = Stages(load_recipe("vit_lstm", {"train.dtype": dtype}).pinned(), classes=2).inputs
    return lambda batches: np.stack(list(inputs.encode(f for _ in range(batches) for f in frames)))[-len(frames) :]


def torch_work(frames: np.ndarray, dtype: str, setting: Any) -> Work:
    from benchmarks.torch_vit import TorchViT

    keep_freed_memory()
    return functools.partial(TorchViT(str(next(copies(MODEL, "")).weights[0]), setting, dtype).infer, frames)


def main() -> None:
    from benchmarks.torch_vit import Setting

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=8, help="in a batch")
    parser.add_argument("--dtype", choices=list(TOLERANCE), default="bfloat16")
    parser.add_argument("--at-once", type=int, nargs="+", default=[2, 8], help="chunk sizes for PyTorch, in frames")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--turn-seconds", type=float, default=1.5)
    options = parser.parse_args()

    frames = np.random.default_rng(0).integers(0, 256, (options.frames, 28, 28, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    contenders = {"harjax": functools.partial(harjax_work, frames, options.dtype)}
    for choice in itertools.product([False, True], options.at_once, [False, True]):
        contenders[str(Setting(*choice))] = functools.partial(torch_work, frames, options.dtype, Setting(*choice))
    print(describe_machine(options.dtype))
    timings = take_turns(contenders, options.rounds, options.turn_seconds)
    report("inference", timings, options.frames, TOLERANCE[options.dtype])


if __name__ == "__main__":
    main()
