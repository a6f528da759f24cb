"""What clip features make of a clip, and its cache on the disk."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from harjax.data.pipeline import map_on_threads
from harjax.errors import HarjaxError, NoAnswerError
from harjax.features.cache import features_folder, writing_cache
from harjax.progress import progress_bar
from harjax.storage import replacing
from harjax.video.clips import Clip


@dataclass(frozen=True)
class Description:
    rows: np.ndarray
    speed: float


@dataclass(frozen=True)
class _RowsOnDisk:
    """Opened for each read, so that neither memory nor open files grow with the dataset."""

    path: Path
    length: int

    def __len__(self) -> int:
        return self.length

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        try:
            return iter(np.load(self.path, mmap_mode="r")[list(indices)])
        except OSError:
            raise HarjaxError(f"{self.path.parent} was cleared while in use. Run the same command again.") from None


Cached = tuple[Clip, float] | NoAnswerError  # the rows and the speed, or why there are none


def cached_descriptions(stage_key: str, work: Sequence[tuple[str, Callable[[], Description]]]) -> list[Cached]:
    """`work` holds each clip's key, and how to describe it if no run has yet."""
    paths = [features_folder(stage_key) / key[0] / key for key, _ in work]
    found = {path: _read(path) for path in paths}
    if missing := {path: describe for path, (_, describe) in zip(paths, work, strict=True) if found[path] is None}:
        with (
            writing_cache(),
            progress_bar("Describing clips", len(missing)) as advance,
            closing(map_on_threads(lambda path: _write(path, missing[path]), list(missing))) as written,
        ):
            for path in written:
                found[path] = _read(path)
                advance()
    return [found[path] or NoAnswerError("its features were lost from the cache") for path in paths]


def _read(path: Path) -> Cached | None:
    """A damaged entry counts as absent, and is written again."""
    try:
        facts = json.loads(path.with_suffix(".json").read_bytes())
        if "reason" in facts:
            return NoAnswerError(facts["reason"])
        rows = path.with_suffix(".npy")
        if facts["checksum"] != _checksum(rows, facts["speed"]):
            return None
        return _RowsOnDisk(rows, len(np.load(rows, mmap_mode="r"))), facts["speed"]
    except (OSError, ValueError, KeyError):
        return None


def _checksum(rows: Path, speed: object) -> int:
    return zlib.crc32(rows.read_bytes(), zlib.crc32(json.dumps(speed).encode()))


def _write(path: Path, describe: Callable[[], Description]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    facts: dict[str, object]
    try:
        description = describe()
        rows, facts = description.rows, {"speed": description.speed}
    except NoAnswerError as error:
        rows, facts = np.zeros(0), {"reason": str(error)}
    with FileLock(path.parent / ".lock"):
        with replacing(path.with_suffix(".npy")) as partial, partial.open("wb") as file:
            np.save(file, rows)
        with replacing(path.with_suffix(".json")) as partial:
            partial.write_text(
                json.dumps(facts | {"checksum": _checksum(path.with_suffix(".npy"), facts.get("speed"))})
            )
    return path
