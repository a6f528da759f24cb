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
from harjax.video.layouts import SkeletonsIn3DError, as_skeletons, has_scaled_axes
from harjax.video.pairing import times_of_rows
from harjax.video.skeleton import JOINTS
from harjax.video.timing import steady

ARRAY_SUFFIXES = (".npy", ".npz")
OPENPOSE_SUFFIX = "_keypoints.json"

_MOST_FRAMES = 1_000_000


@dataclass(frozen=True)
class Keypoints:
    path: Path
    video: Footage | None = None  # that they were taken from, whose frames' times they have

    def open(self, short_side: int | None = None) -> AbstractContextManager["_KeypointReader"]:
        try:
            is_folder, rate, aspect = self.path.is_dir(), None, 1.0
            array = _read_openpose(self.path, from_start=bool(self.video)) if is_folder else _read_array(self.path)
            if self.video:
                with self.video.open() as reader:
                    rate = reader.rate
                    if has_scaled_axes(array):
                        height, width, _ = reader.picture(next(filter(None, reader.frames()))).shape
                        aspect = width / height
            return nullcontext(_KeypointReader(self, as_skeletons(array, is_folder, aspect), rate))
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


def video_beside(path: Path) -> Path | None:
    stem = path.name if path.is_dir() else path.stem
    paths = (path.with_name(stem + ending) for each in sorted(VIDEO_SUFFIXES) for ending in (each, each.upper()))
    return next(filter(Path.exists, paths), None)


def holds_keypoints(path: Path) -> bool:
    try:
        Keypoints(path).open()
    except VideoError as error:
        return isinstance(error.__cause__, SkeletonsIn3DError)  # which are refused by name
    return True


def footage_or_keypoints(path: Path) -> Footage:
    return Keypoints(path) if is_keypoints(path) else footage_at(path)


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
