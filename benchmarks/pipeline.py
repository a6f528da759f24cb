"""The input pipeline alone, and DA-CNN's training end to end, at 112 pixels."""

import functools
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import peers, summary
from benchmarks.device import Effort, figures, harjax_work, shared_start
from benchmarks.machine import in_a_process, set_up_jax
from benchmarks.turns import SetUp, Work, take_turns
from harjax.process import tune_for_cpu, usable_cores

RECIPE, FRAMES, _BATCH = "da_cnn_bigru_paper", 16, 8
FRAMEWORKS = ("harjax", "PyTorch")
_WORKERS_START_SECONDS = 10
# The memory of the devices and of the host, in gigabytes.
_SOURCES = {"resident": (None, "8"), "from host memory": ("0", "8"), "from records": ("0", "0")}


def measure_input(videos: Path, effort: Effort) -> dict[str, Any]:
    """`videos` holds class folders."""
    cores = usable_cores()
    with tempfile.TemporaryDirectory() as scratch:
        data, small = Path(scratch, "data"), Path(scratch, "small")
        in_a_process(prepare, videos, data)
        in_a_process(prepare, videos, small, 128)
        contenders = {
            "host memory, one core": functools.partial(input_work, data, True, 1),
            "default records, one core": functools.partial(input_work, data, False, 1),
            f"default records, {cores} cores": functools.partial(input_work, data, False, cores),
            "records at short side 128, one core": functools.partial(input_work, small, False, 1),
        }
        timings = take_turns(contenders, effort.rounds, effort.turn_seconds, lead_in=2 * cores)
    return {name: figures(timing, _BATCH * FRAMES) for name, timing in timings.items()}


def measure_training(
    videos: Path, frameworks: Sequence[str], row: dict[str, Any] | None, platform: str, effort: Effort
) -> dict[str, Any]:
    """`row` is that of DA-CNN's training on the device alone, from which PyTorch takes its best setting.

    The batch is the smallest that was timed there, as a wave of larger ones takes the loaders many seconds.
    """
    start, contenders = in_a_process(shared_start, "da_cnn"), dict[str, SetUp]()
    size = start["batches"][0]
    with tempfile.TemporaryDirectory() as scratch:
        data, images = Path(scratch, "data"), Path(scratch, "images")
        if "harjax" in frameworks:
            in_a_process(prepare, videos, data)
            contenders["harjax, device alone"] = functools.partial(harjax_work, "da_cnn", "training", size)
            for name, memory in _SOURCES.items():
                contenders[f"harjax, {name}"] = functools.partial(_training_work, data, size, *memory)
        if "PyTorch" in frameworks and row and (best := summary.best(row, "PyTorch")):
            from benchmarks import torch_loaders

            its = row["contenders"][best]["setting"]
            setting = peers.Setting(**its | {"batch": size, "at_once": min(size, its["at_once"])})
            in_a_process(torch_loaders.extract_frames, videos, images)
            contenders["PyTorch, device alone"] = functools.partial(
                peers.torch_work, "da_cnn", "training", start["params"], start["batch"], setting, platform
            )
            for name, source in (("videos", videos), ("extracted frames", images)):
                loaded = functools.partial(torch_loaders.work, source, start["params"], setting, platform)
                contenders[f"PyTorch DataLoader, from {name}"] = loaded
        if not contenders:
            raise SystemExit("Time DA-CNN's training against PyTorch first, so that its best setting is known.")
        timings = take_turns(contenders, (effort.rounds + 1) // 2, 4 * effort.turn_seconds, 2 * usable_cores())
    return {name: figures(timing, size * FRAMES) for name, timing in timings.items()}


def prepare(videos: Path, data: Path, short_side: int | None = None) -> None:
    import harjax

    harjax.prepare(videos, data, **({"short_side": short_side} if short_side else {}))  # type: ignore[arg-type]


def input_work(data: Path, in_memory: bool, cores: int) -> Work:
    """Through `harjax.data.batches` alone, so that it times any release."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    os.environ["HARJAX_FRAME_MEMORY_GB"] = "8" if in_memory else "0"
    tune_for_cpu()
    from harjax.data import Dataset, Window, batches

    dataset = Dataset(data)
    coming = batches(dataset, _BATCH, Window(FRAMES, 112))

    def work(count: int) -> list[int]:
        return [len(next(coming)) for _ in range(count)]

    _warm(work, dataset, _BATCH, in_memory)
    return work


def _training_work(data: Path, size: int, device_memory: str | None, host_memory: str) -> Work:
    os.environ["HARJAX_FRAME_MEMORY_GB"] = host_memory
    os.environ["HARJAX_DEVICE_MEMORY_GB"] = device_memory or ""
    set_up_jax()
    from harjax.data import Dataset
    from harjax.pipeline.pipeline import Pipeline
    from harjax.runs.recipe_files import load_recipe
    from harjax.training.feed import ResidentFeed
    from harjax.workflows.training_data import TrainingData
    from harjax.workflows.workload import Training

    dataset, recipe = Dataset(data), load_recipe(RECIPE, {"train.batch_size": size, "window.sampling": "segments"})
    pipeline, videos = Pipeline(recipe, len(dataset.index.classes), dataset.index.fps), dataset.index.videos
    trainer, variables, inputs = pipeline.trainer(), pipeline.first_variables(), TrainingData(pipeline, dataset, videos)
    if device_memory:
        coming = inputs.examples(videos).batches(size, seed=1)
        _warm(lambda count: [len(next(coming)) for _ in range(count)], dataset, size, host_memory != "0")
        coming.close()
    feed = inputs.feed(videos, trainer, trainer.state_shapes(variables), range(2**31))
    if isinstance(feed, ResidentFeed) == bool(device_memory):
        raise SystemExit("These videos are too many to be resident. Give fewer.")
    return Training(trainer, variables, feed)


def _warm(draw: Work, dataset: Any, size: int, in_memory: bool) -> None:
    """Until even the longest video's frames have each been drawn about 8 times, or any workers have started."""
    if in_memory:
        longest = max(video.lengths["frames"] for video in dataset.index.videos)
        draw(8 * longest * len(dataset.index.videos) // (size * FRAMES))
    elif usable_cores() > 1:
        draw(20)
        time.sleep(_WORKERS_START_SECONDS)
