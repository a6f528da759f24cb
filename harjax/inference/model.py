"""A trained run, ready to predict."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from harjax.data.index import StoredVideo
from harjax.data.records import Dataset, PreparedClip
from harjax.errors import HarjaxError
from harjax.inference.scorer import window_scorer
from harjax.models.network import join_frozen
from harjax.ops.device_map import DeviceMap
from harjax.ops.mesh import DataMesh
from harjax.progress import note
from harjax.run import Run
from harjax.stages import Stages
from harjax.training.checkpoints import open_checkpoints
from harjax.video.clips import ArrayClip, Clip, ConformedClip, FileClip
from harjax.video.masks import is_silhouette
from harjax.video.timing import is_frame_rate


@dataclass(frozen=True)
class Prediction:
    label: str
    probabilities: dict[str, float]  # in the order of the run's classes

    def top(self, count: int) -> list[tuple[str, float]]:
        return sorted(self.probabilities.items(), key=lambda item: -item[1])[:count]


class Model:
    """`module.apply(variables, windows)` gives logits over `classes` for uint8 `[B, T, H, W, 3]`."""

    def __init__(self, directory: Path, windows_per_device: int | None = None) -> None:
        self.run = Run.open(directory)
        self.classes = self.run.classes
        self._stages = Stages(self.run.recipe, len(self.classes))
        self.module = self._stages.whole_network
        with open_checkpoints(directory, write=False) as checkpoints:
            self.step = checkpoints.latest_step
            self.trained_variables = checkpoints.restore_variables(self._stages.stored_shapes(), _one_device())
        if self.step < self.run.steps:
            note(f"{directory} is unfinished: using step {self.step} of {self.run.steps}.")
        self._windows_per_device = windows_per_device

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        return jax.device_put(join_frozen(self.trained_variables | self._stages.frozen_variables()), _one_device())

    @functools.cached_property
    def _scorer(self) -> DeviceMap:
        variables = self.trained_variables if self.run.recipe.is_frozen else self.variables
        return window_scorer(self._stages.network, variables, self._windows_per_device)

    def predict(self, video: str | os.PathLike[str] | np.ndarray, fps: float | None = None) -> Prediction:
        """Classifies a video, a folder of frames, or uint8 RGB `[T, H, W, 3]` at `fps` (by default, the run's)."""
        clip: Clip
        if isinstance(video, str | os.PathLike):
            clip = FileClip(Path(video), self.run.fps, self.run.short_side)
        else:
            if fps is not None and not is_frame_rate(fps):
                raise HarjaxError(f"fps must be above 0 and at most 1000, not {fps}.")
            clip = ConformedClip(ArrayClip(_checked(video)), fps or self.run.fps, self.run.fps, self.run.short_side)
        if self.run.stream == "masks" and not all(map(is_silhouette, clip.read([len(clip) // 2]))):
            raise HarjaxError("This run learnt from white silhouettes on black, and cannot classify plain footage.")
        (prediction,) = self._predict([self._stages.inputs.of_clip(clip)])
        return prediction

    def predict_prepared(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> Iterator[Prediction]:
        clips = [PreparedClip(dataset, video, self.run.stream, self.run.fps, self.run.short_side) for video in videos]
        return self._predict(self._stages.inputs.of_records(clips))

    def _predict(self, clips: Sequence[Clip]) -> Iterator[Prediction]:
        """The one way to probabilities: a clip's are the mean of its windows'."""
        window = self.run.recipe.window
        scores = self._scorer(frames for clip in clips for frames in window.cut(clip))
        for clip in clips:
            mean = np.mean(list(itertools.islice(scores, window.count(len(clip)))), axis=0, dtype=np.float64)
            yield Prediction(self.classes[mean.argmax()], dict(zip(self.classes, mean.tolist(), strict=True)))


def load(run: str | os.PathLike[str]) -> Model:
    """Opens a run directory at its latest checkpoint, on whatever devices are here."""
    return Model(Path(run))


def _one_device() -> jax.sharding.Sharding:
    """So that the variables mix with a user's own arrays."""
    return DataMesh(batch_size=1).replicated


def _checked(video: np.ndarray) -> np.ndarray:
    frames = np.asarray(video)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[-1] != 3 or frames.size == 0:
        raise HarjaxError(f"Frames must be uint8 RGB [T, H, W, 3], not {frames.dtype} {list(frames.shape)}.")
    return frames
