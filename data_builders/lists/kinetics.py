"""Kinetics' lists (Kay and others, 2017), as CSV or JSON, for clips that are trimmed or for whole YouTube videos."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading
from harjax.data_builders.lists.sheets import Sheet
from harjax.data_builders.lists.times import seconds_in
from harjax.video.files import footage_at
from harjax.video.footage import VideoError
from harjax.video.pairing import frame_times

_OVERRUN_SECONDS = 1.0  # by which a trimmed clip may be longer than its segment


def is_kinetics(header: Sequence[str]) -> bool:
    return {"youtube_id", "time_start", "time_end"} <= set(header)


def is_kinetics_json(content: Any) -> bool:
    first = next(iter(content.values()), None) if isinstance(content, dict) else None
    return isinstance(first, dict) and isinstance(first.get("annotations"), dict)


def read_kinetics(sheet: Sheet, finder: Finder) -> Iterator[Row]:
    for place, cells in sheet.records():
        with reading(sheet.path, place):
            start, end = (seconds_in(cells[name], name, sheet.separator) for name in ("time_start", "time_end"))
            row = _row(place, cells["youtube_id"], cells.get("label", ""), cells.get("split", ""), start, end, finder)
        yield row


def read_kinetics_json(path: Path, content: Any, finder: Finder) -> Iterator[Row]:
    for key, entry in content.items():
        with reading(path, place := f"video {key}"):
            start, end = map(float, entry["annotations"]["segment"])
            row = _row(place, key, entry["annotations"].get("label", ""), entry.get("subset", ""), start, end, finder)
        yield row


def _row(place: str, key: str, label: str, split: str, start: float, end: float, finder: Finder) -> Row:
    if not label:
        raise ValueError("this list of Kinetics has no labels, as its first test lists had none")
    trimmed = f"{key}_{start:06.0f}_{end:06.0f}"
    name, path = finder.anywhere(trimmed, key)
    span = None
    if not path.name.startswith(trimmed):  # some downloaders trim a clip and keep the id for its name
        with suppress(VideoError):
            times = frame_times(footage_at(path))
            if times.rate and times.of(len(times.times), times.rate) > end - start + _OVERRUN_SECONDS:
                span = start, end
    return Row(place, name, path, label, split=split, span=span)
