"""Finds the files that a builder lists."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harjax.data.index import Side, VideoInfo
from harjax.errors import HarjaxError, first_few
from harjax.progress import note
from harjax.video.decode import SUFFIXES

_CLUTTER = {"__MACOSX", "Thumbs.db", "desktop.ini"}
_SIDECAR_SUFFIXES = {".csv", ".json", ".md", ".txt"}


@dataclass(frozen=True)
class SourceVideo:
    path: Path
    info: VideoInfo


def source_video(
    path: Path, name: str, label: str, group: str | None = None, official: tuple[Side, ...] = ()
) -> SourceVideo:
    group = group and _as_text(group)
    return SourceVideo(
        path, VideoInfo(name=_as_text(name), label=_as_text(label).strip(), group=group, official=official)
    )


def _as_text(file_name: str) -> str:
    """One spelling on every system: macOS decomposes accents, and Linux allows any bytes."""
    return unicodedata.normalize("NFC", os.fsencode(file_name).decode(errors="backslashreplace"))


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file below a folder, in a fixed order, less hidden files. Follows links, but not in circles."""
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _CLUTTER:
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield from walk(path, above)


def find_videos(source: Path) -> list[Path]:
    """The video files below a folder. Says what else it passed over, so no footage is lost unseen."""
    if not source.exists():
        raise HarjaxError(f"{source} does not exist.")
    if not source.is_dir():
        raise HarjaxError(f"{source} is a file. Give the folder that holds the videos; unpack archives first.")
    files = list(walk(source))
    note_left_out(
        [path for path in files if path.suffix.lower() not in SUFFIXES | _SIDECAR_SUFFIXES], "not named like a video"
    )
    return [path for path in files if path.suffix.lower() in SUFFIXES]


def note_left_out(paths: Sequence[Path], reason: str) -> None:
    if paths:
        note(f"Left out {len(paths)} file(s), {reason}: {first_few([str(path) for path in paths])}")
