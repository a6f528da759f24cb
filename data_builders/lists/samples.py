"""A list's rows, as samples."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from harjax.data.groups import spelling_key
from harjax.data.index import Side
from harjax.data.sources import Sample, side_named, stream_of
from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.formats import read_rows
from harjax.data_builders.lists.rows import Row, reading
from harjax.data_builders.registered import LabelledVideo
from harjax.errors import HarjaxError
from harjax.progress import note
from harjax.video.footage import Footage
from harjax.video.keypoints import footage_or_keypoints


def read_list(path: Path, root: Path | None) -> list[Sample]:
    # train.csv, or ucf101_val_split_1_videos.txt
    named = {side_named(word) for word in re.split(r"[\W\d_]+|(?=list)", path.stem)} - {()}
    side = named.pop() if len(named) == 1 else ()
    advice = "Give the folder that the paths start from with --root."
    return _samples(path, read_rows(path, Finder(path, root)), side, advice)


def read_function(list_videos: Callable[[Path], Iterable[LabelledVideo]], source: Path) -> list[Sample]:
    """What a registered dataset's function finds in a source."""
    rows = []
    for number, video in enumerate(list_videos(source) or (), start=1):
        if not isinstance(video, LabelledVideo):
            raise HarjaxError(f"A dataset's function must yield harjax.LabelledVideo, not {type(video).__name__}.")
        path, folder = Path(video.path).absolute(), (source if source.is_dir() else source.parent).absolute()
        name = path.relative_to(folder).as_posix() if folder in path.parents else path.name
        given = (video.label, video.group, video.split, video.start, video.end)
        label, group, split, start, end = ("" if each is None or each != each else str(each).strip() for each in given)
        with reading(source, f"video {number}"):  # a blank cell from pandas is NaN, which differs from itself
            span = (float(start or 0), float(end) if end else None) if start or end else None
        identities = {"group": group} if group else {}
        rows.append(Row(f"video {number}", name, path, label, split=split, span=span, identities=identities))
    return _samples(source, rows, (), "The function must give whole paths, as source / name.")


def _samples(path: Path, rows: Sequence[Row], side: tuple[Side, ...], advice: str) -> list[Sample]:
    """`side` is that of rows that name none, and `advice` is for when no file is found."""
    if not rows:
        raise HarjaxError(f"{path} lists no videos.")
    samples: dict[object, Sample] = {}
    footages: dict[Path, Footage] = {}
    for row in rows:
        with reading(path, row.place):
            sample = _sample(row, side, f"{path.name}, {row.place}", footages)
            first = samples.setdefault((sample.path, row.span, row.frames), sample)
            if first is not sample and _facts(first) != _facts(sample):
                raise ValueError(f"{first.origin} gives {sample.name} another label, group or split")
    if len(samples) < len(rows):
        note(f"{path}: {len(rows) - len(samples)} repeated row(s) count once.")
    if not any(sample.path.exists() for sample in samples.values()):
        raise HarjaxError(f"{path}, {rows[0].place}: there is no {rows[0].path}, nor any other listed file. {advice}")
    return list(samples.values())


def _facts(sample: Sample) -> tuple[object, ...]:
    return sample.label, sample.official, {column: spelling_key(name) for column, name in sample.identities.items()}


def _sample(row: Row, side: tuple[Side, ...], origin: str, footages: dict[Path, Footage]) -> Sample:
    """`footages` holds those met so far, so that the segments of a recording share one."""
    if not row.label.strip():
        raise ValueError("the label is empty")
    if row.split and not (side := side_named(row.split)):
        raise ValueError(f"the split '{row.split}' is not train, val or test")
    name = row.name
    if bounds := row.span or row.frames:
        start, end = bounds
        if not 0 <= start < (float("inf") if end is None else end) or end == float("inf"):
            raise ValueError(f"the segment from {start:.10g} to {end} is not within a video")
        name += f" {start:.10g}-{'end' if end is None else f'{end:.10g}'} {'s' if row.span else 'frames'}"
    if row.path not in footages:
        footages[row.path] = footage_or_keypoints(Path(os.path.realpath(row.path.parent), row.path.name))
    return Sample(
        name,
        row.label,
        stream_of(footages[row.path]),
        official=side,
        span=row.span,
        frames=row.frames,
        origin=origin,
        identities=row.identities,
    )
