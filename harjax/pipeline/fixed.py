"""All that comes before the first weight that trains: resizing, a frozen encoder and clip features."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from harjax.data.index import Stream
from harjax.data.records import PreparedClip
from harjax.data.windows import Sampler, Window
from harjax.errors import HarjaxError, NoAnswerError
from harjax.ops.backend import resolve_dtype
from harjax.pipeline.cache import Description, Encode, FeatureCache, digest
from harjax.pipeline.config import PipelineConfig
from harjax.pipeline.stages import Stage
from harjax.video.clips import ArrayClip, Clip, DescribedClip, FramedClip, LazyClip, SelectedClip, mapped
from harjax.video.subtraction import find_silhouettes
from harjax.video.timing import resample_steady

Inputs = Sequence[Clip | NoAnswerError]


class FixedStages:
    """Turns a clip of frames into a clip of the rows that the network takes, of which `sampler` cuts its windows.

    `fps` and `stream` are those of the data that the network learns from.
    """

    def __init__(self, config: PipelineConfig, fps: float, stream: Stream) -> None:
        self.config, self.fps, self.dtype = config, fps, resolve_dtype(config.train.dtype)
        self.specs, self.framing = config.input_specs(fps), config.first_stage.framing(config.window.size)
        self.rate = self.specs["features"].rate  # at which frames are encoded
        self.gives_pixels = not config.is_frozen and config.features.is_absent
        # A network that learnt from masks is shown footage as white silhouettes on black.
        self.subtracts_background = not config.streams and stream != "frames"
        self.output = self.specs["encoder" if self.gives_pixels else "head"]
        self.frame_sampler, self.sampler = Sampler(config.window, self.rate), Sampler(config.window, self.output.rate)
        self._encodes_windows = config.is_frozen and config.encoder.scope == "window"
        if self._encodes_windows:  # the windows' outputs are laid end to end
            self.sampler = Sampler(Window(self.output.steps, sampling="consecutive"), self.rate)
        self._caches: dict[str, FeatureCache] = {}

    def of_clip(self, clip: Clip, stream: Stream = "frames") -> Clip:
        """Raises `NoAnswerError` if the clip gives a stage nothing to go on."""
        units = self._encoder_inputs(self.pictures(clip, stream))
        return self.of_encoded(mapped(units, self.encode) if self._is_encoded(stream) else units, stream)

    def of_encoded(self, encoded: Clip, stream: Stream = "frames") -> Clip:
        """The rest of `of_clip`, for a clip that has been through the encoder."""
        if self.config.features.is_absent:
            return self._at_rate(encoded)
        rows, mirrored, speed = self._extract(encoded, stream)
        return self._with_mirror(
            DescribedClip(ArrayClip(rows), None if mirrored is None else ArrayClip(mirrored), speed)
        )

    def of_records(self, clips: Sequence[PreparedClip], size: int | None = None) -> Inputs:
        """`of_clip` through the feature cache. Pixels are not cached, and come at the `size` that is asked for."""
        if self.gives_pixels:
            assert self.framing
            return [FramedClip(clip, self.framing.at_size(size or self.framing.size)) for clip in clips]
        encoded = self._cached_encodings(clips) if self.config.is_frozen else list(map(self._encoder_inputs, clips))
        if self.config.features.is_absent:
            return list(map(self._at_rate, encoded))
        work = [
            (digest(clip.identity), functools.partial(self._extract, each, clip.stream))
            for clip, each in zip(clips, encoded, strict=True)
        ]
        found = self._cache(self.config.features).described(work)
        return [each if isinstance(each, NoAnswerError) else self._with_mirror(each) for each in found]

    def pictures(self, clip: Clip, stream: Stream) -> Clip:
        """The footage as the first stage sees it, before it is resized."""
        if not self.subtracts_background or stream != "frames":
            return clip
        masks = find_silhouettes(clip, self.fps)
        return mapped(masks, lambda some: (np.dstack([mask * np.uint8(255)] * 3) for mask in some))

    def encode(self, units: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Frames or windows, through the frozen encoder."""
        return self.frozen_encoder(units)

    @functools.cached_property
    def frozen_encoder(self) -> Encode:
        """Its weights are read only when something is not in the cache."""
        return self.config.encoder.runner(self.dtype, self.config.encoder.load(self.dtype))

    def frames_at_rate(self, length: int) -> Sequence[int]:
        """Those of a clip of that length that are left at the encoder's rate."""
        if self.rate == self.fps:
            return range(length)
        return list(resample_steady(range(length), self.fps, self.rate)) or [0]

    def frames_read(self, length: int) -> Sequence[int]:
        """Those that an answer depends on."""
        return range(length) if self.subtracts_background else self._frames_encoded(length)

    @property
    def sampling_period(self) -> float:
        """A number of frames whose multiples are sampled evenly."""
        reads_all = self.subtracts_background or not self.config.features.is_absent
        return self.fps / self.rate * (1 if reads_all else self.frame_sampler.span)

    def count_windows(self, length: int) -> int:
        """Of a clip of that length, before clip features have dropped any frames."""
        sampler = self.frame_sampler if self._encodes_windows else self.sampler
        return sampler.count(round(length * sampler.fps / self.fps))

    def _frames_encoded(self, length: int) -> Sequence[int]:
        frames, takes_all = self.frames_at_rate(length), not self.config.features.is_absent
        return frames if takes_all else [frames[number] for number in self.frame_sampler.sampled(len(frames))]

    def _is_encoded(self, stream: Stream) -> bool:
        """Supplied keypoints, for one, stand in for the encoder that would find them."""
        return self.config.is_frozen and stream != self.specs["features"].stream

    def _encoder_inputs(self, clip: Clip) -> Clip:
        """What the first stage takes at a time."""
        framed = FramedClip(clip, self.framing) if self.framing else clip
        if not self._encodes_windows:
            return framed
        return LazyClip(self.frame_sampler.count(len(clip)), functools.partial(self.frame_sampler.cut, framed))

    def _at_rate(self, encoded: Clip) -> Clip:
        if self._encodes_windows:
            return LazyClip(len(encoded) * self.output.steps, functools.partial(_unstacked, encoded, self.output.steps))
        return encoded if self.rate == self.fps else SelectedClip(encoded, self.frames_at_rate(len(encoded)))

    def _cached_encodings(self, clips: Sequence[PreparedClip]) -> list[Clip]:
        cache, wanted, encoded = self._cache(self.config.encoder), {}, []
        for clip in clips:
            units = self._encoder_inputs(clip)
            if self._is_encoded(clip.stream):
                self.config.encoder.check_resolution(clip.short_side)
                numbers = range(len(units)) if self._encodes_windows else self._frames_encoded(len(clip))
                wanted[key := digest(clip.identity)] = units, numbers
                units = cache.clip(key, len(units))
            encoded.append(units)
        cache.fill(wanted, self.encode)
        return encoded

    def _cache(self, last: Stage) -> FeatureCache:
        """Of a stage's outputs, which depend on the stages before it too."""
        stages = [stage for stage in dict.fromkeys((self.config.encoder, last)) if not stage.is_absent]
        key: list[object] = [(each.kind, each.version, each.cache_key(self.dtype)) for each in stages]
        key += [each.code(self.specs[each.table]) for each in stages]
        key += [self.framing, self.config.window if self._encodes_windows else None]
        if last is self.config.features:
            key += [self.specs["features"].shape, self.rate]
        is_versioned = all(stage.version is not None for stage in stages)
        if last.table not in self._caches:
            self._caches[last.table] = FeatureCache(digest(key) if is_versioned else None, len(self.output.shape) == 1)
        return self._caches[last.table]

    def _extract(self, encoded: Clip, stream: Stream) -> Description:
        features, clip, given = self.config.features, self._at_rate(encoded), self.specs["features"]
        given = dataclasses.replace(given, steps=len(clip), stream=given.stream if self.config.is_frozen else stream)
        description = features.describe(clip, given)
        rows = np.asarray(description.rows, self.output.dtype)
        if rows.shape[1:] != self.output.shape:
            declared = ", ".join(map(str, self.output.shape))
            raise HarjaxError(f"{features} declares rows [steps, {declared}], and gives {list(rows.shape)}.")
        if not len(rows) or not np.isfinite(rows).all():
            raise NoAnswerError(f"its {features.kind} features are {'not finite' if len(rows) else 'empty'}")
        mirrors_rows = features.has_mirror and description.mirrored is None
        if mirrors_rows and np.shape(features.mirror(rows[0].copy())) != rows.shape[1:]:
            raise HarjaxError(f"The mirror of {features} must keep the shape of a row.")
        return description._replace(rows=rows)

    def _with_mirror(self, found: DescribedClip) -> Clip:
        features, mirrored = self.config.features, found.mirrored
        if mirrored is None and features.has_mirror:
            mirrored = mapped(found.rows, lambda rows: (features.mirror(row.copy()) for row in rows))
        return DescribedClip(found.rows, mirrored, found.speed)


def _unstacked(windows: Clip, steps: int, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """Reads the outputs of a clip's windows, each `[steps, F]` or `[F]`, as one sequence of rows `[F]`."""
    numbers = sorted({index // steps for index in indices})
    outputs = dict(zip(numbers, windows.read(numbers), strict=True))
    return (outputs[index // steps].reshape(steps, -1)[index % steps] for index in indices)
