"""Clips of frames, or of supplied masks, become clips of silhouette features."""

import functools
from collections.abc import Sequence

import numpy as np

from harjax.data.index import Stream
from harjax.data.records import PreparedClip
from harjax.errors import NoAnswerError, require_frames
from harjax.features.cache import digest, stage_key
from harjax.features.described import Description, cached_descriptions
from harjax.ops.backend import platform
from harjax.parallel.device_map import DeviceMap
from harjax.silhouettes.crop import Course, crops
from harjax.silhouettes.settings import SilhouetteSettings
from harjax.video.clips import ArrayClip, Clip, DescribedClip, MappedClip
from harjax.video.subtraction import find_silhouettes


class SilhouetteInputs:
    """Features of prepared videos are cached."""

    def __init__(self, settings: SilhouetteSettings, size: int, fps: float) -> None:
        self._settings, self._size, self._fps = settings, size, fps

    def of_clip(self, clip: Clip, stream: Stream = "frames") -> Clip:
        description = self._describe(clip, stream)
        return self._described(ArrayClip(description.rows), description.speed)

    def of_records(self, clips: Sequence[PreparedClip]) -> list[Clip | NoAnswerError]:
        work = [(digest(clip.identity), functools.partial(self._describe, clip, clip.stream)) for clip in clips]
        found = cached_descriptions(stage_key(self._settings.kind, self._settings, self._size), work)
        return [each if isinstance(each, NoAnswerError) else self._described(*each) for each in found]

    def _describe(self, clip: Clip, stream: Stream) -> Description:
        require_frames(len(clip))
        masks = find_silhouettes(clip, self._fps, are_given=stream == "masks")
        course = Course.of(masks, self._fps)
        rows = np.stack(list(self._on_devices(crops(masks, course, self._size))))
        return Description(self._settings.over_time(rows), course.speed)

    def _described(self, rows: Clip, speed: float) -> Clip:
        return DescribedClip(rows, MappedClip(rows, functools.partial(map, self._settings.mirror)), speed)

    @property
    def _on_devices(self) -> DeviceMap:
        return _compiled(self._settings)


@functools.cache
def _compiled(settings: SilhouetteSettings) -> DeviceMap:
    return DeviceMap(lambda _, batch: settings.of_crops(batch), {}, [4 if platform() == "cpu" else 64])
