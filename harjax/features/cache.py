"""Frames' features on the disk, so that each frame goes through a frozen encoder once."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from harjax.arrays import read_arrays, write_arrays
from harjax.cache_folder import cache_folder
from harjax.data.pipeline import map_on_threads
from harjax.errors import DamageError, HarjaxError
from harjax.progress import note, progress_bar
from harjax.video.clips import Clip

_BLOCK = 64  # a file holds whichever of this many consecutive frames have been asked for
_BLOCKS_IN_MEMORY = 2048

# Raise a stage's number whenever a change to harjax changes its outputs, or users' caches would go stale.
# tests/features/test_versions.py holds each number to the outputs that it stands for, from the records on.
VERSIONS = {"vit": 1, "resnet": 1, "light_pose": 1, "vgg_pose": 1, "motion_history": 1, "rectangles": 1}

Encode = Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]


def features_folder(key: str) -> Path:
    return cache_folder() / "features" / key


def digest(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def stage_key(stage: str, *settings: object) -> str:
    """Names the folder of a stage's outputs under those settings."""
    return digest((stage, VERSIONS[stage], settings))


@contextmanager
def writing_cache() -> Iterator[None]:
    try:
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)  # features tell much of what a video shows
        yield
    except OSError as error:
        raise HarjaxError(f"Cannot write the feature cache: {error}. Move it by setting HARJAX_CACHE.") from error


@dataclass(frozen=True)
class Request:
    key: str  # hexadecimal, and equal exactly when the clip's frames are
    clip: Clip
    frames: Iterable[int]


@dataclass(frozen=True)
class _Block:
    path: Path
    clip: Clip
    frames: list[int]

    def missing(self) -> "_Block":
        return _Block(self.path, self.clip, sorted(set(self.frames) - set(_read(self.path))))


class FeatureCache:
    """One encoder's features. Videos fall into 16 folders by their key, and a process locks the one that it fills."""

    def __init__(self, encoder_key: str) -> None:
        self._folder = features_folder(encoder_key)

    def fill(self, requests: Iterable[Request], encode: Encode) -> None:
        folders: dict[Path, list[_Block]] = {}
        for block in self._blocks(requests):
            if (block := block.missing()).frames:
                folders.setdefault(block.path.parent, []).append(block)
        if not folders:
            return
        total = sum(len(block.frames) for blocks in folders.values() for block in blocks)
        with writing_cache(), progress_bar("Encoding frames", total) as advance:
            for folder in _each_locked(list(folders)):
                _encode_blocks(folders[folder], encode, advance)

    def clip(self, request: Request) -> Clip:
        return _CachedClip(len(request.clip), functools.partial(self._features, request.key))

    def _features(self, key: str, frame: int) -> np.ndarray:
        try:
            return _read(self._path(key, frame // _BLOCK))[frame]
        except KeyError:
            raise HarjaxError(f"{self._folder} was cleared while in use. Run the same command again.") from None

    def _blocks(self, requests: Iterable[Request]) -> Iterator[_Block]:
        for request in {request.key: request for request in requests}.values():  # copies of a video share a key
            for number, frames in itertools.groupby(sorted(set(request.frames)), lambda frame: frame // _BLOCK):
                yield _Block(self._path(request.key, number), request.clip, list(frames))

    def _path(self, key: str, block: int) -> Path:
        return self._folder / key[0] / f"{key}-{block}.npz"


@dataclass(frozen=True)
class _CachedClip:
    length: int
    features: Callable[[int], np.ndarray]

    def __len__(self) -> int:
        return self.length

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        return map(self.features, indices)


def _each_locked(folders: list[Path]) -> Iterator[Path]:
    """Free folders come first, so that runs which want the same frames share the work."""
    for blocking in (False, True):
        busy = []
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(folder / ".lock").acquire(blocking=blocking)
            except Timeout:
                busy.append(folder)
                continue
            with lock:
                yield folder
        if folders := busy:
            note("Waiting for another process, which is filling the same cache.")


def _encode_blocks(wanted: Sequence[_Block], encode: Encode, advance: Callable[..., None]) -> None:
    # Another process may have done some while this one waited.
    blocks = [block for block in map(_Block.missing, wanted) if block.frames]
    if done := sum(len(block.frames) for block in wanted) - sum(len(block.frames) for block in blocks):
        advance(count=done)
    if not blocks:
        return
    with closing(map_on_threads(lambda block: list(block.clip.read(block.frames)), blocks)) as pictures:
        features = encode(itertools.chain.from_iterable(pictures))
        for block in blocks:
            _write(block.path, _read(block.path) | {frame: next(features) for frame in block.frames})
            advance(count=len(block.frames))


def _read(path: Path) -> dict[int, np.ndarray]:
    """A damaged file counts as absent, and is written again."""
    try:
        status = path.stat()
        return _read_version(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    except (OSError, DamageError):
        return {}


@functools.lru_cache(_BLOCKS_IN_MEMORY)
def _read_version(path: Path, stamp: tuple[int, ...]) -> dict[int, np.ndarray]:
    """Kept while the file's `stamp` holds, as each fold of a cross-validation reads the same files."""
    arrays = read_arrays(path)
    return dict(zip(arrays["frames"].tolist(), arrays["features"], strict=True))


def _write(path: Path, features: dict[int, np.ndarray]) -> None:
    write_arrays(path, {"frames": list(features), "features": np.stack(list(features.values()))})
