"""Frames a second, of the very code that `train` and `predict` run."""

import os
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from harjax.data.pipeline import labelled_clips
from harjax.data.protocols import make_split
from harjax.data.records import Dataset
from harjax.features.inputs import FrozenInputs
from harjax.inference.scorer import window_scorer, windows_at_once
from harjax.models.network import join_frozen
from harjax.process import peak_memory_bytes
from harjax.progress import note
from harjax.recipe import Recipe
from harjax.recipe_files import load_recipe
from harjax.stages import Stages

_CLASSES = 101
_SCHEDULE_STEPS = 100_000
_ROUNDS = 5


@dataclass(frozen=True)
class Benchmark:
    recipe: str
    inference_fps: float
    training_fps: float
    frozen: bool  # if so, training is that of the head alone, on cached features
    input_fps: float | None
    compile_seconds: float
    peak_memory_bytes: int
    device: str
    dtype: str
    batch_shape: tuple[int, ...]


class Workload:
    """A recipe's scorer and training step, on one batch of random frames."""

    def __init__(self, recipe: Recipe, classes: int = _CLASSES) -> None:
        rng, batch_size = np.random.default_rng(0), recipe.train.batch_size
        self.stages = stages = Stages(recipe, classes)
        self.trainer = stages.trainer(_SCHEDULE_STEPS)
        self.variables = jax.device_get(stages.first_variables())
        self.state = self.trainer.start(self.variables)
        self.windows = rng.integers(0, 256, (batch_size, *recipe.window.shape), np.uint8)
        frames = rng.integers(0, 256, (batch_size, *stages.training_shape), np.uint8)
        self.batch = {
            "frames": np.float32(frames / 64 - 2) if recipe.is_frozen else frames,
            "labels": rng.integers(0, classes, batch_size, np.int32),
        }
        self._batch_on_device = jax.device_put(self.batch, self.trainer.mesh.split)
        self._scorer = window_scorer(stages.network, join_frozen(self.variables), windows_at_once(recipe.window.frames))

    def infer(self, batches: int = 1) -> np.ndarray:
        """From frames on the host to probabilities on the host."""
        windows = (window for _ in range(batches) for window in self.windows)
        if isinstance(inputs := self.stages.inputs, FrozenInputs):
            features = inputs.encode(frame for window in windows for frame in window)
            windows = (np.stack(window) for window in zip(*[features] * self.windows.shape[1], strict=True))
        return np.stack(list(self._scorer(windows)))

    def train(self, batches: int = 1) -> float:
        """Whole steps: augmentation, gradient and update. Gives the last one's loss."""
        metrics: dict[str, Any] = {}
        for _ in range(batches):
            before = metrics
            self.state, metrics = self.trainer.step(self.state, self._batch_on_device)
            jax.block_until_ready(before)  # as `fit` does; a long queue can deadlock the collectives of CPU devices
        return float(metrics["loss"])


def bench(
    recipe: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    round_seconds: float = 1.0,
) -> Benchmark:
    """Times inference and training, and with `data` the input pipeline. Each is the median of five rounds."""
    resolved = load_recipe(recipe, overrides).pinned()
    dataset = None if data is None else Dataset(data)
    frames = resolved.train.batch_size * resolved.window.frames
    input_rate = None if dataset is None else _input_rate(resolved, dataset, round_seconds)
    note("Compiling and timing...")
    workload = Workload(resolved, _CLASSES if dataset is None else len(dataset.index.classes))
    first_calls = _seconds(workload.infer, 1) + _seconds(workload.train, 1)
    inference_rate, training_rate = (_rate(work, round_seconds) for work in (workload.infer, workload.train))
    return Benchmark(
        recipe=resolved.name,
        inference_fps=frames * inference_rate,
        training_fps=frames * training_rate,
        frozen=resolved.is_frozen,
        input_fps=input_rate and frames * input_rate,
        compile_seconds=first_calls - 1 / inference_rate - 1 / training_rate,
        peak_memory_bytes=peak_memory_bytes(),
        device=str(workload.trainer.mesh),
        dtype=workload.stages.dtype.name,
        batch_shape=workload.windows.shape,
    )


def _input_rate(recipe: Recipe, dataset: Dataset, round_seconds: float) -> float:
    stages = Stages(recipe, len(dataset.index.classes), dataset.index.fps)
    examples = stages.examples(*labelled_clips(dataset, make_split(dataset.usable).train))
    with closing(examples.batches(recipe.train.batch_size, seed=0)) as batches:
        return _rate(lambda count: [len(next(batches)) for _ in range(count)], round_seconds)


def _rate(work: Callable[[int], object], round_seconds: float) -> float:
    """Batches a second. A round holds enough batches to hide the wait for its last result."""
    count = 1
    while _seconds(work, count) < round_seconds / 2:
        count *= 2
    return count / statistics.median(_seconds(work, count) for _ in range(_ROUNDS))


def _seconds(work: Callable[[int], object], count: int) -> float:
    start = time.perf_counter()
    work(count)
    return time.perf_counter() - start
