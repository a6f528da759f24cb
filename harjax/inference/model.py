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

from harjax.classifiers import ShallowSettings
from harjax.classifiers.files import read_classifier
from harjax.data.index import StoredVideo
from harjax.data.records import Dataset, PreparedClip
from harjax.errors import HarjaxError
from harjax.inference.embedder import Embedded, Embedder
from harjax.inference.scorer import window_scorer, windows_at_once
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
        self._stages = Stages(self.run.recipe, len(self.classes), self.run.fps)
        self._windows_per_device = windows_per_device or windows_at_once(self.run.recipe.window.frames)
        # Read first: it is written last, so if it is there, the checkpoint read below is the one that it fits.
        fitted, settings = read_classifier(directory), self.run.recipe.classifier
        with open_checkpoints(directory, write=False) as checkpoints:
            self.step = checkpoints.latest_step
            self.trained_variables = checkpoints.restore_variables(self._stages.stored_shapes(), _one_device())
        self.unfinished = f"this is step {self.step} of {self.run.steps}" if self.step < self.run.steps else None
        self._fitted, classifier = {}, None
        if isinstance(settings, ShallowSettings) and fitted and not self.unfinished:
            self._fitted, classifier = {"classifier": fitted}, settings.build(len(self.classes))
        elif isinstance(settings, ShallowSettings):
            self.unfinished = f"{self.unfinished or 'its classifier is not fitted'}, and its head's softmax answers"
        self.module = self._stages.whole_network.clone(classifier=classifier)

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        whole = join_frozen(self.trained_variables | self._stages.frozen_variables())
        return jax.device_put(self._with_classifier(whole), _one_device())

    @property
    def _network_variables(self) -> dict[str, Any]:
        return self._with_classifier(self.trained_variables) if self.run.recipe.is_frozen else self.variables

    def _with_classifier(self, variables: dict[str, Any]) -> dict[str, Any]:
        return variables | {"params": variables["params"] | self._fitted}

    @functools.cached_property
    def _scorer(self) -> DeviceMap:
        network = self._stages.network.clone(classifier=self.module.classifier)
        return window_scorer(network, self._network_variables, self._windows_per_device)

    @functools.cached_property
    def _embedder(self) -> Embedder:
        return Embedder(self._stages)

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
        (windows,) = self._score([self._stages.inputs.of_clip(clip)])
        return self.answer(windows)

    def score_prepared(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> Iterator[np.ndarray]:
        """Each video's probabilities, `[windows, classes]`."""
        return self._score(self._stages.inputs.of_records(self._clips(dataset, videos)))

    def answer(self, windows: np.ndarray) -> Prediction:
        """A clip's probabilities are the mean of its windows'."""
        mean = windows.mean(0, dtype=np.float64)
        return Prediction(self.classes[mean.argmax()], dict(zip(self.classes, mean.tolist(), strict=True)))

    def embed(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> Embedded:
        labels = [self.classes.index(video.label) for video in videos]
        return self._embedder(self._network_variables, self._clips(dataset, videos), labels)

    def _clips(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> list[PreparedClip]:
        return [PreparedClip(dataset, video, self.run.stream, self.run.fps, self.run.short_side) for video in videos]

    def _score(self, clips: Sequence[Clip]) -> Iterator[np.ndarray]:
        """The one way to probabilities."""
        sampler = self._stages.sampler
        scores = self._scorer(frames for clip in clips for frames in sampler.cut(clip))
        for clip in clips:
            yield np.stack(list(itertools.islice(scores, sampler.count(len(clip)))))


def load(run: str | os.PathLike[str]) -> Model:
    """Opens a run directory at its latest checkpoint, on whatever devices are here."""
    model = Model(Path(run))
    if model.unfinished:
        note(f"{run} is unfinished: {model.unfinished}.")
    return model


def _one_device() -> jax.sharding.Sharding:
    """So that the variables mix with a user's own arrays."""
    return DataMesh(batch_size=1).replicated


def _checked(video: np.ndarray) -> np.ndarray:
    frames = np.asarray(video)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[-1] != 3 or frames.size == 0:
        raise HarjaxError(f"Frames must be uint8 RGB [T, H, W, 3], not {frames.dtype} {list(frames.shape)}.")
    return frames
