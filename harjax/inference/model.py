"""A trained run, ready to predict."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from harjax.errors import HarjaxError
from harjax.inference.scorer import WindowScorer
from harjax.progress import note
from harjax.run import Run
from harjax.training.checkpoints import open_checkpoints
from harjax.training.mesh import DataMesh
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
        self.module = self.run.recipe.network(len(self.classes))
        window = jax.ShapeDtypeStruct((1, *self.run.recipe.window.shape), np.uint8)
        shapes = jax.eval_shape(lambda frames: self.module.init(jax.random.key(0), frames), window)
        with open_checkpoints(directory, write=False) as checkpoints:
            self.step = checkpoints.latest_step
            # One device, so that the variables mix with a user's own arrays.
            self.variables = checkpoints.restore_variables(shapes, DataMesh(batch_size=1).replicated)
        if self.step < self.run.steps:
            note(f"{directory} is unfinished: using step {self.step} of {self.run.steps}.")
        self._scorer = WindowScorer(self.module, self.variables, windows_per_device)

    def predict(self, video: str | os.PathLike[str] | np.ndarray, fps: float | None = None) -> Prediction:
        """Classifies a video, a folder of frames, or uint8 RGB `[T, H, W, 3]` at `fps` (by default, the run's)."""
        clip: Clip
        if isinstance(video, str | os.PathLike):
            clip = FileClip(Path(video), self.run.fps, self.run.short_side)
        else:
            clip = self.conform(ArrayClip(_checked(video)), self.run.fps if fps is None else fps)
        if self.run.stream == "masks" and not all(map(is_silhouette, clip.read([len(clip) // 2]))):
            raise HarjaxError("This run learnt from white silhouettes on black, and cannot classify plain footage.")
        (prediction,) = self.predict_clips([clip])
        return prediction

    def conform(self, clip: Clip, rate: float) -> Clip:
        if not is_frame_rate(rate):
            raise HarjaxError(f"fps must be above 0 and at most 1000, not {rate}.")
        return ConformedClip(clip, rate, self.run.fps, self.run.short_side)

    def predict_clips(self, clips: Sequence[Clip]) -> Iterator[Prediction]:
        """The one way from frames to probabilities: a clip's are the mean of its windows'."""
        window = self.run.recipe.window
        scores = self._scorer(frames for clip in clips for frames in window.cut(clip))
        for clip in clips:
            mean = np.mean(list(itertools.islice(scores, window.count(len(clip)))), axis=0, dtype=np.float64)
            yield Prediction(self.classes[mean.argmax()], dict(zip(self.classes, mean.tolist(), strict=True)))


def load(run: str | os.PathLike[str]) -> Model:
    """Opens a run directory at its latest checkpoint, on whatever devices are here."""
    return Model(Path(run))


def _checked(video: np.ndarray) -> np.ndarray:
    frames = np.asarray(video)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[-1] != 3 or frames.size == 0:
        raise HarjaxError(f"Frames must be uint8 RGB [T, H, W, 3], not {frames.dtype} {list(frames.shape)}.")
    return frames
