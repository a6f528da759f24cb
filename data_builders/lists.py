"""Samples from a CSV table, or from a `path label` list of MMAction2."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from harjax.data.groups import spelling_key
from harjax.data.index import Side, Span
from harjax.data.sources import Sample, is_video, side_named, stream_of
from harjax.data_builders import tables
from harjax.data_builders.grouping import kind_of
from harjax.errors import HarjaxError
from harjax.progress import note
from harjax.storage import read_text
from harjax.video.footage import Footage
from harjax.video.keypoints import footage_or_keypoints

LIST_SUFFIXES = {".csv", ".tsv", ".txt", ".list", ".lst"}
MAX_LINES = 2_000_000
_TRIED_ROWS = 200

Row = tuple[int, dict[str, str]]


def read_list(path: Path, root: Path | None) -> list[Sample]:
    text = read_text(path)
    if text.count("\n") > MAX_LINES:
        raise HarjaxError(f"{path} has more than {MAX_LINES:,} lines, the limit for a list.")
    header = tables.find_header(text)
    separator = header[1] if header else " "
    rows = list(tables.read_rows(path, text, *header) if header else _read_pairs(path, text))
    if not rows:
        raise HarjaxError(f"{path} lists no videos.")
    # train.csv, or ucf101_val_split_1_videos.txt
    named = {side_named(word) for word in re.split(r"[\W\d_]+|(?=list)", path.stem)} - {()}
    side = named.pop() if len(named) == 1 else ()
    root = root or _find_root(path, rows)
    samples: dict[tuple[Path, Span | None], Sample] = {}
    footages: dict[Path, Footage] = {}
    for line, cells in rows:
        origin = f"{path.name}, line {line}"
        try:
            sample = _sample(cells, root, separator, side, origin, footages)
        except (ValueError, OSError) as error:
            raise HarjaxError(f"{path}, line {line}: {error}.") from error
        first = samples.setdefault((sample.path, sample.span), sample)
        if _facts(first) != _facts(sample):
            raise HarjaxError(f"{path}, line {line}: {first.origin} gives {sample.name} another label, group or split.")
    if len(samples) < len(rows):
        note(f"{path}: {len(rows) - len(samples)} repeated row(s) count once.")
    if not any(sample.path.exists() for sample in samples.values()):
        line, cells = rows[0]
        raise HarjaxError(
            f"{path}, line {line}: there is no {root / cells['path']}, nor any other listed file. "
            "Give the folder that the paths start from with --root."
        )
    return list(samples.values())


def _facts(sample: Sample) -> tuple[object, ...]:
    return sample.label, sample.official, {column: spelling_key(name) for column, name in sample.identities.items()}


def _read_pairs(path: Path, text: str) -> Iterator[Row]:
    """`path label`, or for a folder of frames `path count label`. A path may hold spaces."""
    for line, content in enumerate(text.split("\n"), start=1):
        if not content.strip():
            continue
        video, frames = (re.fullmatch(form, content.strip()) for form in (r"(.+?)\s+(\S+)", r"(.+?)\s+\d+\s+(\d+)"))
        match = video if video and is_video(Path(video[1])) else frames
        if not match or (match is frames and is_video(Path(match[1]))):
            raise HarjaxError(
                f"{path}, line {line}: expected a header with the columns path and label, "
                f"or lines of a path and one label, not {content[:60]!r}."
            )
        yield line, {"path": match[1], "label": match[2]}


def _find_root(path: Path, rows: Sequence[Row]) -> Path:
    """The list's own folder, unless its paths start from where MMAction2 keeps videos, or from the working folder."""
    kinds = ("rawframes", "videos") if "rawframes" in path.stem else ("videos", "rawframes")
    folders = [f"{kind}{suffix}" for kind in kinds for suffix in ("", *(f"_{word}" for word in path.stem.split("_")))]
    candidates = [path.parent, *(path.parent / folder for folder in folders), Path()]
    tried = [cells["path"] for _, cells in rows[:_TRIED_ROWS] if cells["path"]]
    return next(
        (root for root in candidates if any(os.path.lexists(_locate(root, name)) for name in tried)), path.parent
    )


def _locate(root: Path, written: str) -> Path:
    """A list may come from Windows or macOS, which spell paths their own way."""
    slashed = written.replace("\\", "/")
    spellings = (slashed, written, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")))
    paths = [root / os.path.expanduser(spelling) for spelling in spellings]  # noqa: PTH111 (Path's raises on ~name)
    return next((path for path in paths if os.path.lexists(path)), paths[0])


def _sample(
    cells: dict[str, str],
    root: Path,
    separator: str,
    side: tuple[Side, ...],
    origin: str,
    footages: dict[Path, Footage],
) -> Sample:
    """`footages` holds those met so far, so that the segments of a recording share one."""
    for column in tables.REQUIRED:
        if not cells[column]:
            raise ValueError(f"the {column} is empty")
    if cells.get("split") and not (side := side_named(cells["split"])):
        raise ValueError(f"the split '{cells['split']}' is not train, val or test")
    path = _locate(root, cells["path"])
    path = Path(os.path.realpath(path.parent), path.name)
    if path not in footages:
        footages[path] = footage_or_keypoints(path)
    name, span = Path(cells["path"].replace("\\", "/")).as_posix(), _span(cells, separator)
    if span:
        name += f" {span[0]:.10g}-{'end' if span[1] is None else f'{span[1]:.10g}'} s"
    identities = {column: cell for column, cell in cells.items() if cell and kind_of(column)}
    return Sample(
        name, cells["label"], stream_of(footages[path]), official=side, span=span, origin=origin, identities=identities
    )


def _span(cells: dict[str, str], separator: str) -> Span | None:
    times = {}
    for column in ("start", "end"):
        try:
            if cells.get(column):
                times[column] = tables.parse_seconds(cells[column], separator)
        except ValueError as error:
            raise ValueError(f"the {column} '{cells[column]}' {error}") from error
    start, end = times.get("start", 0.0), times.get("end")
    if end is not None and end <= start:
        raise ValueError(f"the end '{cells['end']}' is not after the start")
    return (start, end) if times else None
