"""Scores overlapping windows, each as a short video, with each frame going through the encoder once."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from harjax.data.index import Stream
from harjax.errors import NoAnswerError
from harjax.features.poses import PoseInputs
from harjax.inference.embedder import Embedder
from harjax.inference.model import Model, Scored
from harjax.parallel.device_map import DeviceMap
from harjax.video.clips import Clip, SparseClip
from harjax.watching.grid import Grid


class WindowScorer:
    """`seconds` and `hop` are wishes: `grid` has the nearest that suit the recipe's sampling."""

    def __init__(self, model: Model, seconds: float, hop: float) -> None:
        self._model, stages, fps = model, model.stages, model.run.fps
        self._encoded: dict[int, np.ndarray] = {}
        self._encoder: DeviceMap | None = None
        self._embedder: Embedder | None = None
        self.frames_encoded = 0
        if isinstance(stages.inputs, PoseInputs):
            self.grid = Grid.near(seconds * fps, hop * fps, fps / stages.inputs.rate, stages.inputs.sampled)
        # A network that learnt from masks needs a whole window's frames to find the silhouettes.
        elif stages.whole_network.encoder and model.run.stream == "frames":
            self.grid = Grid.near(seconds * fps, hop * fps, stages.sampler.span, stages.sampler.sampled)
            self._encoder, self._embedder = model.halves
        else:
            self.grid = Grid.near(seconds * fps, hop * fps, 1, lambda length: list(range(length)))

    def prepare(self, picture: np.ndarray) -> np.ndarray:
        """What is kept of a frame until its turn. It may run on another thread."""
        return self._model.stages.framing(picture) if self._encoder else picture

    def __call__(self, windows: Sequence[int], frames: Mapping[int, np.ndarray]) -> list[Scored]:
        """`frames` holds the prepared frames, by tick, that no earlier window took. Windows never go back."""
        grid = self.grid
        self._encoded = {tick: each for tick, each in self._encoded.items() if tick >= windows[0] * grid.hop}
        fresh = sorted({tick for window in windows for tick in grid.frames(window)} - set(self._encoded))
        self._encoded.update(zip(fresh, self._encode(frames[tick] for tick in fresh), strict=True))
        self.frames_encoded += len(fresh)
        clips = [
            SparseClip(grid.length, {offset: self._encoded[window * grid.hop + offset] for offset in grid.offsets})
            for window in windows
        ]
        return list(self._model.score([self._inputs(clip) for clip in clips], self._embedder))

    def warm_up(self, picture: np.ndarray) -> None:
        """Compiles, so that a live source does not wait for that."""
        frames, counted = dict.fromkeys(self.grid.offsets, self.prepare(picture)), self.frames_encoded
        self([0], frames)
        self._encoded, self.frames_encoded = {}, counted

    def forget(self) -> None:
        """Lets the windows be counted from 0 again."""
        self._encoded = {}

    def _encode(self, frames: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
        if isinstance(inputs := self._model.stages.inputs, PoseInputs):
            return inputs.encode(frames)
        return self._encoder(frames) if self._encoder else frames

    def _inputs(self, clip: Clip) -> Clip | NoAnswerError:
        stages = self._model.stages
        stream: Stream = "keypoints" if isinstance(stages.inputs, PoseInputs) else "frames"
        return clip if self._encoder else stages.input_or_reason(clip, stream)
