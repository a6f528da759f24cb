"""Keypoints from other tools, as footage: OpenPose's JSON folders, and NumPy arrays."""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harjax.video.containers import VIDEO_SUFFIXES
from harjax.video.files import footage_at
from harjax.video.footage import Footage, VideoError, file_sha256, require_readable
from harjax.video.frame_names import natural_order
from harjax.video.pairing import times_of_rows
from harjax.video.skeleton import JOINTS, LEAST_CONFIDENCE, MOST_PEOPLE, NECK
from harjax.video.timing import steady

ARRAY_SUFFIXES = (".npy", ".npz")
OPENPOSE_SUFFIX = "_keypoints.json"

# Where each of our joints lies in a layout, by its number of joints: COCO-17, COCO-18 and BODY_25.
_LAYOUTS = {
    17: [0, 0, 6, 8, 10, 5, 7, 9, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3],
    18: list(range(18)),
    25: [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18],
}
_HEADROOM = 1.25  # the frame's height, in heights of all that the people reach
_MOST_FRAMES = 1_000_000


@dataclass(frozen=True)
class Keypoints:
    path: Path
    video: Footage | None = None  # that they were taken from, whose frames' times they have

    def open(self, short_side: int | None = None) -> AbstractContextManager["_KeypointReader"]:
        rate = None
        if self.video:
            with self.video.open() as reader:
                rate = reader.rate
        try:
            is_folder = self.path.is_dir()
            array = _read_openpose(self.path, from_start=bool(self.video)) if is_folder else _read_array(self.path)
            skeletons = as_skeletons(array, is_folder)
            return nullcontext(_KeypointReader(self, skeletons, rate))
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise VideoError(self.path, str(error).rstrip(".")) from error

    def sha256(self) -> str:
        files = _frame_files(self.path) if self.path.is_dir() else [self.path]
        return hashlib.sha256("".join(map(file_sha256, files)).encode()).hexdigest()


@dataclass(frozen=True)
class _KeypointReader:
    source: Keypoints
    skeletons: np.ndarray
    rate: float | None

    def frames(self) -> Iterator[np.ndarray]:
        return iter(self.skeletons)

    def timed(self) -> Iterator[tuple[float, np.ndarray]]:
        if not (video := self.source.video):
            return steady(self.skeletons, None)
        try:
            times = times_of_rows(video, len(self.skeletons), may_stop_early=self.source.path.is_dir())
        except ValueError as error:
            raise VideoError(self.source.path, f"{self.source.path.name}: {error}") from error
        return zip(times, self.skeletons, strict=True)

    def picture(self, frame: np.ndarray) -> np.ndarray:
        return frame[np.isfinite(frame).any((1, 2))]

    def planes(self, frame: np.ndarray) -> None:
        return None


def is_keypoints(path: Path) -> bool:
    return bool(_frame_files(path)) if path.is_dir() else path.suffix.lower() in ARRAY_SUFFIXES


def keypoints_beside(video: Footage) -> Keypoints | None:
    """clip.npy, clip.npz or a folder clip/, if it holds keypoints. Any other array is the user's own affair."""
    for path in (video.path.with_suffix(suffix) for suffix in (*ARRAY_SUFFIXES, "")):
        if path.exists() and is_keypoints(path) and (path.is_dir() or holds_keypoints(path)):
            return Keypoints(path, video)
    return None


def has_video_beside(path: Path) -> bool:
    stem = path.name if path.is_dir() else path.stem
    return any(path.with_name(stem + ending).exists() for each in VIDEO_SUFFIXES for ending in (each, each.upper()))


def holds_keypoints(path: Path) -> bool:
    try:
        Keypoints(path).open()
    except VideoError:
        return False
    return True


def footage_or_keypoints(path: Path) -> Footage:
    return Keypoints(path) if is_keypoints(path) else footage_at(path)


def as_skeletons(array: np.ndarray, time_is_first: bool = False) -> np.ndarray:
    """`[T, J, C]` or `[T, people, J, C]`, in any unit, gives `[T, people, 18, 3]`.

    MMAction2 puts people first, so the longer axis is taken for time. No such file states its frame's size, so the
    frame is taken from how far the joints reach.
    """
    if array.ndim not in (3, 4) or array.shape[-2] not in _LAYOUTS or array.shape[-1] not in (2, 3) or not len(array):
        raise ValueError(f"keypoints are [frames, (people,) 17, 18 or 25 joints, x y (score)], not {list(array.shape)}")
    if array.dtype.kind not in "fiu":
        raise ValueError(f"keypoints are numbers, not {array.dtype}")
    if array.ndim == 3:
        array = array[:, None]
    elif array.shape[1] > len(array) and not time_is_first:
        array = array.swapaxes(0, 1)
    joints = np.ones((*array.shape[:2], JOINTS, 3), np.float32)
    joints[..., : array.shape[-1]] = array[:, :, _LAYOUTS[array.shape[2]]]
    is_placed = np.isfinite(joints).all(-1) & joints[..., :2].any(-1) & (joints[..., :2] != -1).any(-1)
    if np.sum(joints[is_placed][:, 2] < 0) > 0.1 * is_placed.sum():
        raise ValueError("the third value of keypoints is a score, and many of these are below 0. If it is z, drop it")
    is_seen = is_placed & (joints[..., 2] > LEAST_CONFIDENCE)
    joints[~is_seen] = np.nan
    if array.shape[2] == 17:
        joints[:, :, NECK] = (joints[:, :, 2] + joints[:, :, 5]) / 2
    if is_seen.any():
        low, high = np.quantile(joints[is_seen][:, :2], [0.005, 0.995], axis=0)
        joints[..., :2] = (joints[..., :2] - (low + high) / 2) / (_HEADROOM * (high[1] - low[1]) / 2 or 1)
    clearest = np.argsort(-np.nansum(joints[..., 2], axis=-1), axis=1, kind="stable")[:, :MOST_PEOPLE]
    return np.take_along_axis(joints, clearest[..., None, None], axis=1)


def _read_array(path: Path) -> np.ndarray:
    require_readable(path)
    with path.open("rb") as file:
        try:
            loaded = np.load(file)
            arrays = {"keypoints": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except ValueError:
            raise ValueError("it is damaged, or holds pickled objects. Save one array of numbers") from None
    names = [name for name in arrays if name in ("keypoints", "keypoint")] or list(arrays)
    if len(names) != 1:
        raise ValueError("it must hold one array, or one named keypoints")
    array = arrays[names[0]]
    for name in ("keypoint_score", "keypoint_scores", "scores"):  # MMAction2 and MMPose keep them apart
        if name in arrays and array.shape == (*arrays[name].shape, 2):
            return np.concatenate([array, arrays[name][..., None]], axis=-1)
    return array


def _frame_files(folder: Path) -> list[Path]:
    files = (path for path in folder.iterdir() if path.name.endswith(OPENPOSE_SUFFIX) and path.name[0] != ".")
    return sorted(files, key=lambda path: natural_order(path.name))


def _read_openpose(folder: Path, from_start: bool) -> np.ndarray:
    """A frame whose file is missing shows nobody. With `from_start`, so do those before the first file."""
    files = _frame_files(folder)
    names = [re.fullmatch(r"(.*?)(\d*)", path.name.removesuffix(OPENPOSE_SUFFIX)) for path in files]
    stems, digits = zip(*(name.groups() for name in names if name), strict=True)
    if len(set(stems)) > 1 or not all(digits):
        raise ValueError("its files are not the numbered frames of one video. Give each video a folder")
    first = 0 if from_start and int(digits[0]) > 1 else int(digits[0])  # some tools count from 1
    numbers = [int(number) - first for number in digits]
    if numbers[-1] > _MOST_FRAMES:
        raise ValueError(f"its frames are numbered up to {digits[-1]}, past the limit of {_MOST_FRAMES:,} frames")
    step = max(1, int(np.gcd.reduce(np.diff(numbers))))
    frames = [_read_frame(path) for path in files]
    layouts = {person.shape for people in frames for person in people} or {(JOINTS, 3)}
    if len(layouts) > 1:
        raise ValueError("its people have different numbers of joints")
    array = np.zeros((numbers[-1] + 1, max(1, *map(len, frames)), *layouts.pop()), np.float32)
    for number, people in zip(numbers, frames, strict=True):
        for place, person in enumerate(people):
            array[number : number + step, place] = person
    return array


def _read_frame(path: Path) -> list[np.ndarray]:
    try:
        people = json.loads(path.read_bytes())["people"]
        lists = (person.get("pose_keypoints_2d", person.get("pose_keypoints")) for person in people)
        return [np.array(values, np.float32).reshape(-1, 3) for values in lists if values != []]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{path.name} is not as OpenPose writes it ({error})") from error
