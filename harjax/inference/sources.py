"""What users give a model to look at, brought to its run's frame rate and size cap."""

import os
from pathlib import Path

import numpy as np

from harjax.data.index import Stream
from harjax.errors import HarjaxError
from harjax.runs.run import Run
from harjax.video.clips import ArrayClip, Clip, ConformedClip, FileClip
from harjax.video.decode import VideoFile
from harjax.video.files import footage_at
from harjax.video.keypoints import Keypoints, footage_or_keypoints, keypoints_beside, video_beside
from harjax.video.layouts import as_skeletons
from harjax.video.timing import is_frame_rate

Source = str | os.PathLike[str] | np.ndarray


def open_clip(video: Source, fps: float | None, run: Run) -> tuple[Clip, Stream]:
    if fps is not None and not is_frame_rate(fps):
        raise HarjaxError(f"fps must be above 0 and at most 1000, not {fps}.")
    takes_keypoints = run.recipe.input_specs()["features"].stream == "keypoints"
    if isinstance(video, str | os.PathLike):
        footage = footage_or_keypoints(Path(video)) if takes_keypoints else footage_at(Path(video))
        if isinstance(footage, VideoFile) and "keypoints" in run.streams and (beside := keypoints_beside(footage)):
            return FileClip(beside, run.fps, run.short_side), "keypoints"  # as `prepare` would take them
        if isinstance(footage, Keypoints) and not fps and (source := video_beside(footage.path)):
            return FileClip(Keypoints(footage.path, VideoFile(source)), run.fps, run.short_side), "keypoints"
        clip = FileClip(footage, run.fps, run.short_side)
        if isinstance(footage, Keypoints):
            return ConformedClip(clip, fps or run.fps, run.fps, None), "keypoints"
        return clip, "frames"
    if takes_keypoints and np.asarray(video).dtype != np.uint8:
        try:
            return ConformedClip(ArrayClip(as_skeletons(np.asarray(video))), fps or run.fps, run.fps, None), "keypoints"
        except ValueError as error:
            raise HarjaxError(f"Frames must be uint8 RGB [T, H, W, 3], and {error}.") from error
    return ConformedClip(ArrayClip(_checked(video)), fps or run.fps, run.fps, run.short_side), "frames"


def _checked(video: np.ndarray) -> np.ndarray:
    frames = np.asarray(video)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[-1] != 3 or frames.size == 0:
        raise HarjaxError(f"Frames must be uint8 RGB [T, H, W, 3], not {frames.dtype} {list(frames.shape)}.")
    return frames
