"""Clips of frames become clips of what the trained part of a network takes: pixels, or frozen features."""

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import resources

import jax
import jax.numpy as jnp
import numpy as np

from harjax.data.records import PreparedClip
from harjax.data.windows import Sampler
from harjax.features.cache import FeatureCache, Request
from harjax.ops.device_map import DeviceMap
from harjax.video.clips import Clip, MappedClip, framed
from harjax.video.framing import Framing
from harjax.weights.pretrained import PretrainedEncoder

# All code between a record's bytes and a feature, besides the encoder's own two files.
_SOURCES = (
    *("data/codec", "video/clips", "video/timing", "video/resize", "video/framing"),
    *("weights/pretrained", "models/layers", "ops/attention", "ops/resampling"),
)


@dataclass(frozen=True)
class PixelInputs:
    framing: Framing

    def of_clip(self, clip: Clip) -> Clip:
        return framed(clip, self.framing)

    def of_records(self, clips: Sequence[PreparedClip]) -> list[Clip]:
        return [self.of_clip(clip) for clip in clips]


class FrozenInputs:
    """Features of prepared videos are cached. The weights are read only when a frame is not."""

    def __init__(self, encoder: PretrainedEncoder, framing: Framing, sampler: Sampler) -> None:
        self._encoder, self._framing, self._sampler = encoder, framing, sampler

    def of_clip(self, clip: Clip) -> Clip:
        return MappedClip(framed(clip, self._framing), self.encode)

    def of_records(self, clips: Sequence[PreparedClip]) -> list[Clip]:
        """The clips hold only the frames that the window is scored on."""
        cache = FeatureCache(self._key)
        requests = [
            Request(_digest(clip.identity), framed(clip, self._framing), self._sampler.sampled(len(clip)))
            for clip in clips
        ]
        cache.fill(requests, self.encode)
        return [cache.clip(request) for request in requests]

    def encode(self, frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        return self._on_devices(frames)

    @functools.cached_property
    def _on_devices(self) -> DeviceMap:
        frames_per_device = 2 if jax.default_backend() == "cpu" else 64
        return DeviceMap(self._encoder.module.apply, {"params": self._encoder.load()[1]}, frames_per_device)

    @property
    def _key(self) -> str:
        encoder, backbone = self._encoder, self._encoder.backbone
        own = (f"{package}/{backbone.architecture.kind}" for package in ("models", "weights"))
        code = [resources.files("harjax").joinpath(f"{name}.py").read_bytes() for name in (*_SOURCES, *own)]
        dtype = jnp.dtype(encoder.dtype).name
        return _digest((backbone.sha256, backbone.architecture, encoder.settings.output, self._framing, dtype, code))


def _digest(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
