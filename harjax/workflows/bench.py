"""Frames a second, of the very code that `train` and `predict` run."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from harjax.buckets import PathLike
from harjax.data.protocols import make_split
from harjax.data.records import Dataset
from harjax.errors import NoAnswerError
from harjax.inference.scorer import window_batch_sizes, window_scorer
from harjax.models.network import join_frozen
from harjax.parallel.mesh import DataMesh
from harjax.pipeline.pipeline import Pipeline
from harjax.process import peak_memory_bytes
from harjax.progress import note
from harjax.runs.recipe import Recipe
from harjax.runs.recipe_files import load_recipe
from harjax.video.clips import ArrayClip, Clip
from harjax.video.resize import resize
from harjax.workflows.figures import Figure
from harjax.workflows.train import set_up, usable_videos
from harjax.workflows.workload import Inference, Training, rate, repeating_feed, seconds

_CLASSES = 101
_FOOTAGE_SIZE = (144, 180)


@dataclass(frozen=True)
class Benchmark:
    recipe: str
    inference_fps: float
    training_fps: float | None  # None if no network trains
    frozen: bool  # if so, training is that of the head alone, on cached features
    features_fps: float | None
    input_fps: float | None
    compile_seconds: float
    peak_memory_bytes: int
    device: str
    dtype: str
    batch_shape: tuple[int, ...]


def _workloads(pipeline: Pipeline) -> tuple[Inference, Training | None]:
    recipe, rng = pipeline.recipe, np.random.default_rng(0)
    variables, count = jax.device_get(pipeline.first_variables()), recipe.train.batch_size
    encodes = recipe.is_frozen and recipe.features.is_absent  # clip features are timed apart
    sizes = window_batch_sizes(pipeline.network, recipe.window.frames)
    scorer = window_scorer(pipeline.network, join_frozen(variables), sizes)

    def random(shape: tuple[int, ...]) -> np.ndarray:
        levels = rng.integers(0, 256, (count, *shape), np.uint8)
        if len(shape) == 2:
            return np.asarray(levels / 64 - 2, np.float32)
        return levels if pipeline.takes_pixels or encodes else levels.view(np.int8).astype(pipeline.input_dtype)

    def score(windows: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        if encodes and recipe.encoder.scope == "window":
            windows = (each.reshape(pipeline.input_shape) for each in pipeline.fixed.encode(windows))
        elif encodes:
            features = pipeline.fixed.encode(frame for window in windows for frame in window)
            windows = (np.stack(window) for window in zip(*[features] * recipe.window.frames, strict=True))
        return scorer(windows)

    inference = Inference(score, random(recipe.window.shape if encodes else pipeline.input_shape))
    if not recipe.trains:
        return inference, None
    trainer, labels = pipeline.trainer(), rng.integers(0, pipeline.classes, count, np.int32)
    return inference, Training(trainer, variables, repeating_feed(trainer, random(pipeline.training_shape), labels))


def bench(
    recipe: PathLike,
    data: PathLike | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    round_seconds: float = 1.0,
    profile: Path | None = None,
) -> Benchmark:
    """Times inference and training, and with `data` the input pipeline. Each is the median of five rounds."""
    resolved = load_recipe(recipe, overrides).pinned()
    dataset = None if data is None else Dataset(data)
    frames = resolved.train.batch_size * resolved.window.frames
    input_rate = None if dataset is None else _input_rate(resolved, dataset, round_seconds)
    note("Compiling and timing...")
    pipeline = Pipeline(resolved, _CLASSES if dataset is None else len(dataset.index.classes))
    inference, training = _workloads(pipeline)
    timed: dict[str, Callable[[int], object]] = {"inference": inference}
    if training:
        timed["training"] = training
    footage = _footage(resolved)
    if footage is not None:
        timed["features"] = lambda count: _describe(pipeline, footage, count)
    first_calls = sum(seconds(work, 1) for work in timed.values())
    rates = {name: rate(work, round_seconds) for name, work in timed.items()}
    if profile:
        with jax.profiler.trace(profile):
            for work in timed.values():
                work(3)
        note(f"The trace is in {profile}. See it with: xprof --logdir DIR")
    inference_fps, features_fps = frames * rates["inference"], None
    if footage is not None:
        features_fps = len(footage) * rates["features"]
        if len(pipeline.input_shape) == 2:  # a network on vectors is the least of the work
            inference_fps = 1 / (1 / inference_fps + 1 / features_fps)
    return Benchmark(
        recipe=resolved.name,
        inference_fps=inference_fps,
        training_fps=frames * rates["training"] if resolved.trains else None,
        frozen=not pipeline.takes_pixels,
        features_fps=features_fps,
        input_fps=input_rate and frames * input_rate,
        compile_seconds=first_calls - sum(1 / each for each in rates.values()),
        peak_memory_bytes=peak_memory_bytes(),
        device=str(DataMesh(resolved.train.batch_size if training else None)),
        dtype=pipeline.dtype.name,
        batch_shape=inference.windows.shape,
    )


def _footage(recipe: Recipe) -> Clip | None:
    """For clip features, which would find nobody in noise."""
    if recipe.features.is_absent:
        return None
    rng = np.random.default_rng(0)
    figure = Figure.random(rng)
    frames = np.concatenate([figure.perform(action, rng) for action in ("raise_arms", "lower_arms")])
    return ArrayClip(np.stack([resize(frame, *_FOOTAGE_SIZE) for frame in frames]))


def _describe(pipeline: Pipeline, clip: Clip, times: int) -> None:
    for _ in range(times):
        with contextlib.suppress(NoAnswerError):
            pipeline.fixed.of_clip(clip)


def _input_rate(recipe: Recipe, dataset: Dataset, round_seconds: float) -> float:
    split = make_split(usable_videos(recipe, dataset))
    videos, (_, data) = split.train, set_up(recipe, dataset, [split])
    data.require_learnable(videos)
    examples = data.examples(videos)
    with contextlib.closing(examples.batches(recipe.train.batch_size, seed=0)) as batches:
        return rate(lambda count: [len(next(batches)) for _ in range(count)], round_seconds)
