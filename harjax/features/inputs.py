"""Clips of frames become clips of what the trained part of a network takes: pixels, or frozen features."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from harjax.data.index import Stream
from harjax.data.records import PreparedClip
from harjax.data.windows import Sampler
from harjax.features.cache import FeatureCache, Request, digest, stage_key
from harjax.parallel.device_map import DeviceMap, batch_sizes, frames_at_once
from harjax.video.clips import Clip, FramedClip, MappedClip
from harjax.video.framing import Framing
from harjax.video.subtraction import find_silhouettes
from harjax.weights.pretrained import PretrainedEncoder


@dataclass(frozen=True)
class PixelInputs:
    framing: Framing
    fps: float
    learnt_from: Stream

    def of_clip(self, clip: Clip, stream: Stream = "frames") -> Clip:
        return FramedClip(as_learnt(clip, stream, self.learnt_from, self.fps), self.framing)

    def of_records(self, clips: Sequence[PreparedClip]) -> list[Clip]:
        return [FramedClip(clip, self.framing) for clip in clips]


def as_learnt(clip: Clip, stream: Stream, learnt_from: Stream, fps: float) -> Clip:
    """A network that learnt from masks sees footage as white silhouettes on black."""
    if stream == learnt_from:
        return clip
    return MappedClip(find_silhouettes(clip, fps), lambda masks: (np.dstack([m * np.uint8(255)] * 3) for m in masks))


class FrozenInputs:
    """Features of prepared videos are cached. The weights are read only when a frame is not."""

    def __init__(self, encoder: PretrainedEncoder, framing: Framing, sampler: Sampler, learnt_from: Stream) -> None:
        self._encoder, self._framing, self._sampler, self._learnt_from = encoder, framing, sampler, learnt_from

    def of_clip(self, clip: Clip, stream: Stream = "frames") -> Clip:
        pictures = as_learnt(clip, stream, self._learnt_from, self._sampler.fps)
        return MappedClip(FramedClip(pictures, self._framing), self.encode)

    def of_records(self, clips: Sequence[PreparedClip]) -> list[Clip]:
        """The clips hold only the frames that the window is scored on."""
        cache = FeatureCache(self._key)
        requests = [
            Request(digest(clip.identity), FramedClip(clip, self._framing), self._sampler.sampled(len(clip)))
            for clip in clips
        ]
        cache.fill(requests, self.encode)
        return [cache.clip(request) for request in requests]

    def encode(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return self._on_devices(frames)

    @functools.cached_property
    def _on_devices(self) -> DeviceMap:
        sizes = batch_sizes(frames_at_once(pretrained=True))
        return DeviceMap(self._encoder.module.apply, {"params": self._encoder.load()[1]}, sizes)

    @property
    def _key(self) -> str:
        encoder, backbone = self._encoder, self._encoder.backbone
        settings = backbone.sha256, backbone.architecture, encoder.settings.output, self._framing
        return stage_key(backbone.architecture.kind, *settings, jnp.dtype(encoder.dtype).name)
