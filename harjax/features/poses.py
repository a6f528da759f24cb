"""Clips of frames, or of supplied keypoints, become clips of pose features."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harjax.data.index import Stream
from harjax.data.records import PreparedClip
from harjax.errors import NoAnswerError
from harjax.features.cache import FeatureCache, Request, digest, stage_key
from harjax.pose.descriptor import PoseFeatures
from harjax.pose.estimator import PoseEstimator, PoseSettings
from harjax.pose.tracking import Tracks, track
from harjax.progress import note
from harjax.video.clips import ArrayClip, Clip, DescribedClip
from harjax.video.timing import resample_steady


class PoseInputs:
    """Skeletons of prepared videos are cached. The weights are read only when a frame's are not."""

    def __init__(self, encoder: PoseSettings, features: PoseFeatures, dtype: np.dtype, fps: float) -> None:
        self.estimator, self.rate = _estimator(encoder, dtype), min(fps, encoder.rate)
        self._encoder, self._features, self._dtype, self._fps = encoder, features, dtype, fps

    def of_clip(self, clip: Clip, stream: Stream = "frames") -> Clip:
        return self._described(self.tracks(clip, stream))

    def of_records(self, clips: Sequence[PreparedClip]) -> list[Clip | NoAnswerError]:
        cache = FeatureCache(self._key)
        requests = {
            clip: Request(digest(clip.identity), clip, self.sampled(len(clip)))
            for clip in clips
            if clip.stream == "frames"
        }
        if requests:
            _note_coarse(self._encoder.height, min(clip.short_side for clip in requests))
        cache.fill(requests.values(), self.encode)
        described: list[Clip | NoAnswerError] = []
        for clip in clips:
            try:
                described.append(self.of_clip(cache.clip(requests[clip]) if clip in requests else clip, "keypoints"))
            except NoAnswerError as reason:
                described.append(reason)
        return described

    def sampled(self, length: int) -> list[int]:
        """The frames whose skeletons count."""
        return list(resample_steady(range(length), self._fps, self.rate)) or [0]

    def encode(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return self.estimator(frames)

    def tracks(self, clip: Clip, stream: Stream) -> Tracks:
        taken = clip.read(self.sampled(len(clip)))
        return track(taken if stream == "keypoints" else self.encode(taken))

    def _described(self, tracks: Tracks) -> Clip:
        rows, mirrored = (ArrayClip(self._features.describe(view)) for view in (tracks, tracks.mirrored()))
        return DescribedClip(rows, mirrored)

    @property
    def _key(self) -> str:
        encoder = self._encoder
        dtype = self._dtype.name if encoder.network == "vgg" else None
        return stage_key(f"{encoder.network}_pose", encoder.weights_sha256, encoder.height, dtype)


@functools.lru_cache(1)
def _estimator(settings: PoseSettings, dtype: np.dtype) -> PoseEstimator:
    """Shared, so that the folds of a cross-validation compile it once."""
    return PoseEstimator(settings, dtype)


@functools.cache
def _note_coarse(height: int, short_side: int) -> None:
    if height > short_side:
        note(
            f"encoder.height is {height}, but the records are capped at a short side of {short_side}, so small people "
            f"gain little. To keep their detail: harjax prepare ... --short-side {height} --update"
        )
