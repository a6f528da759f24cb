"""The outputs of stages that do not train, kept on the disk so that each is computed once."""

import functools
import hashlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from harjax.arrays import read_arrays, write_arrays
from harjax.cache_folder import cache_folder
from harjax.data.pipeline import map_on_threads
from harjax.errors import DamageError, HarjaxError, NoAnswerError
from harjax.progress import note, progress_bar
from harjax.video.clips import Clip, DescribedClip, LazyClip, SelectedClip

Encode = Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]
_BLOCK = 64  # a file holds whichever of this many consecutive rows have been asked for
_BLOCKS_IN_MEMORY = 2048


def digest(identity: object) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


class Description(NamedTuple):
    """What clip features make of a clip."""

    rows: np.ndarray
    mirrored: np.ndarray | None = None  # as many rows for its mirror image, if they cannot be had row by row
    speed: float = 0.0  # of its actor, in body heights a second


@dataclass(frozen=True)
class _Block:
    path: Path
    clip: Clip
    frames: list[int]

    def missing(self) -> "_Block":
        return _Block(self.path, self.clip, sorted(set(self.frames) - set(_read(self.path))))


class FeatureCache:
    """One stage's outputs, under a `key` for its settings. Without a key, they last only as long as this object.

    Videos fall into 16 folders by their own keys, and a process locks the one that it writes to.
    """

    def __init__(self, key: str | None, remember: bool = True) -> None:
        """With `remember`, the files that were read last stay in memory, which suits small rows."""
        self._remember = remember
        if key is None:
            self._scratch = tempfile.TemporaryDirectory(prefix="harjax-features-")
        self._folder = Path(self._scratch.name) if key is None else cache_folder() / "features" / key

    def fill(self, wanted: Mapping[str, tuple[Clip, Iterable[int]]], encode: Encode) -> None:
        """Encodes whichever of the `wanted` frames or windows no run has yet.

        A clip's key is hexadecimal, and equal exactly when its frames are.
        """
        folders: dict[Path, list[_Block]] = {}
        for key, (clip, frames) in wanted.items():
            for number, some in _by_block(sorted(set(frames))):
                if (block := _Block(self._path(key, number), clip, some).missing()).frames:
                    folders.setdefault(block.path.parent, []).append(block)
        if not folders:
            return
        total = sum(len(block.frames) for blocks in folders.values() for block in blocks)
        with _writing(), progress_bar("Encoding frames", total) as advance:
            for folder in _each_locked(list(folders)):
                _encode_blocks(folders[folder], encode, advance)

    def clip(self, key: str, length: int) -> Clip:
        """Only the rows that were filled can be read."""
        return LazyClip(length, functools.partial(self._rows, key))

    def described(self, work: Sequence[tuple[str, Callable[[], Description]]]) -> list[DescribedClip | NoAnswerError]:
        """For a stage that takes whole clips. `work` holds each clip's key, and how to describe it if no run has."""
        found = {key: self._description(key) for key, _ in work}
        if missing := [pair for pair in dict(work).items() if found[pair[0]] is None]:
            with (
                _writing(),
                progress_bar("Describing clips", len(missing)) as advance,
                closing(map_on_threads(lambda pair: self._describe(*pair), missing)) as written,
            ):
                for key in written:
                    found[key] = self._description(key)
                    advance()
        return [found[key] or NoAnswerError("its features were lost from the cache") for key, _ in work]

    def _rows(self, key: str, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for number, some in _by_block(indices):
            if not (block := _read(self._path(key, number), self._remember)).keys() >= set(some):
                raise HarjaxError(f"{self._folder} was cleared while in use. Run the same command again.")
            yield from map(block.__getitem__, some)

    def _describe(self, key: str, describe: Callable[[], Description]) -> str:
        """Writes the rows, then those of any mirror image, and last the facts that say that all are there."""
        try:
            own, mirrored, speed = describe()
            rows, reason = [*own, *(() if mirrored is None else mirrored)], ""
        except NoAnswerError as error:
            own, rows, speed, reason = np.zeros(0), [], 0.0, str(error)
        (facts := self._path(key, "facts")).parent.mkdir(parents=True, exist_ok=True)
        with FileLock(facts.parent / ".lock"):
            for number, some in _by_block(range(len(rows))):
                _write(self._path(key, number), {index: rows[index] for index in some})
            write_arrays(facts, {"lengths": [len(own), len(rows)], "speed": speed, "reason": reason})
        return key

    def _description(self, key: str) -> DescribedClip | NoAnswerError | None:
        """A damaged entry counts as absent."""
        try:
            facts = read_arrays(self._path(key, "facts"))
        except (OSError, DamageError):
            return None
        length, total = facts["lengths"].tolist()
        if not length:
            return NoAnswerError(facts["reason"].item())
        if not all(_read(self._path(key, number), self._remember) for number, _ in _by_block(range(total))):
            return None
        mirrored = SelectedClip(self.clip(key, total), range(length, total)) if total > length else None
        return DescribedClip(self.clip(key, length), mirrored, facts["speed"].item())

    def _path(self, key: str, part: int | str) -> Path:
        return self._folder / key[0] / f"{key}-{part}.npz"


def _by_block(indices: Iterable[int]) -> Iterator[tuple[int, list[int]]]:
    return ((number, list(some)) for number, some in itertools.groupby(indices, lambda index: index // _BLOCK))


@contextmanager
def _writing() -> Iterator[None]:
    try:
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)  # features tell much of what a video shows
        yield
    except OSError as error:
        raise HarjaxError(f"Cannot write the feature cache: {error}. Move it by setting HARJAX_CACHE.") from error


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


def _read(path: Path, remember: bool = True) -> dict[int, np.ndarray]:
    """A damaged file counts as absent, and is written again."""
    try:
        status = path.stat()
        read = _read_version if remember else _read_version.__wrapped__
        return read(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    except (OSError, DamageError):
        return {}


@functools.lru_cache(_BLOCKS_IN_MEMORY)
def _read_version(path: Path, stamp: tuple[int, ...]) -> dict[int, np.ndarray]:
    """Kept while the file's `stamp` holds, as each fold of a cross-validation reads the same files."""
    arrays = read_arrays(path)
    return dict(zip(arrays["frames"].tolist(), arrays["features"], strict=True))


def _write(path: Path, features: dict[int, np.ndarray]) -> None:
    write_arrays(path, {"frames": list(features), "features": np.stack(list(features.values()))})
