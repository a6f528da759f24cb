"""Scores overlapping windows, each as a short video, with each frame going through the encoder once."""

from collections.abc import Mapping, Sequence

import numpy as np

from harjax.errors import unless_no_answer
from harjax.inference.model import Model, Scored
from harjax.video.clips import ArrayClip
from harjax.watching.grid import Grid


class WindowScorer:
    """The window of `seconds` and the `hop` are rounded to the recipe's sampling stride, as `grid` has them."""

    def __init__(self, model: Model, seconds: float, hop: float) -> None:
        self._model, self._fixed, encoder = model, model.pipeline.fixed, model.run.recipe.encoder
        fixed = self._fixed
        self.grid = Grid.near(seconds * fixed.fps, hop * fixed.fps, fixed.sampling_period, fixed.frames_read)
        # Background subtraction needs all of a window's frames before any can be encoded.
        self._shares_frames = not encoder.is_absent and encoder.scope == "frame" and not fixed.subtracts_background
        self._encoded: dict[int, np.ndarray] = {}
        self.frames_encoded = 0

    def prepare(self, picture: np.ndarray) -> np.ndarray:
        """What is kept of a frame until its turn. It may run on another thread."""
        return self._fixed.framing(picture) if self._shares_frames and self._fixed.framing else picture

    def __call__(self, windows: Sequence[int], frames: Mapping[int, np.ndarray]) -> list[Scored]:
        """`frames` holds the prepared frames, by tick, that no earlier window took. Windows never go back."""
        grid, model, shares = self.grid, self._model, self._shares_frames
        self._encoded = {tick: each for tick, each in self._encoded.items() if tick >= windows[0] * grid.hop}
        fresh = sorted({tick for window in windows for tick in grid.frames(window)} - set(self._encoded))
        pictures = [frames[tick] for tick in fresh]
        self._encoded.update(zip(fresh, model.live_encoder(pictures) if shares else pictures, strict=True))
        self.frames_encoded += len(fresh)
        clips = [
            ArrayClip({offset: self._encoded[window * grid.hop + offset] for offset in grid.offsets}, grid.length)
            for window in windows
        ]
        inputs = [unless_no_answer(self._fixed.of_encoded if shares else self._fixed.of_clip, clip) for clip in clips]
        return list(model.score(inputs, model.head_embedder if shares else None))

    def warm_up(self, picture: np.ndarray) -> None:
        """Compiles, so that a live source does not wait for that."""
        frames, counted = dict.fromkeys(self.grid.offsets, self.prepare(picture)), self.frames_encoded
        self([0], frames)
        self._encoded, self.frames_encoded = {}, counted

    def forget(self) -> None:
        """Lets the windows be counted from 0 again."""
        self._encoded = {}
