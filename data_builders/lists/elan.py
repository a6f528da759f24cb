"""ELAN's annotations (Wittenburg and others, 2006): its own .eaf files, and its tab-delimited export."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree import ElementTree

from harjax.data.sources import is_video
from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading
from harjax.data_builders.lists.sheets import Sheet
from harjax.data_builders.lists.times import parse_seconds, time_column
from harjax.errors import HarjaxError, first_few
from harjax.progress import note

_TIME = re.compile(r"\d+(:\d\d)*(\.\d+)?|\d+(:\d\d){3}")
_MEDIA_LINE = re.compile(r"#file:(.+?) -- offset: (\d+)")
_TIME_HEADER = re.compile(r"(begin time|end time|duration) - .+")


def read_eaf(path: Path, finder: Finder) -> Iterator[Row]:
    try:
        document = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise HarjaxError(f"{path} is not as ELAN writes it: {error}.") from error
    with reading(path, "its header"):
        linked = [each for each in document.iter("MEDIA_DESCRIPTOR") if is_video(Path(each.get("MEDIA_URL", "")))]
        media = linked[0].attrib if linked else {}
        urls = [
            unquote(media[key].removeprefix("file:")) for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if key in media
        ]
        found, origin = finder.anywhere(*urls or [path.stem]), int(media.get("TIME_ORIGIN", 0))
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    tiers, left_out = [], 0
    for tier in document.iter("TIER"):
        name, marks = tier.get("TIER_ID", ""), list(tier.iter("ALIGNABLE_ANNOTATION"))
        labels = [" ".join(mark.findtext("ANNOTATION_VALUE", "").split()) for mark in marks]
        people = {"participant": person} if (person := tier.get("PARTICIPANT")) else {}
        left_out += len(list(tier.iter("REF_ANNOTATION")))
        tiers += [name] * bool(marks)
        # A tier may be one behaviour, and its annotations only mark when.
        for mark, label in zip(marks, labels if any(labels) else [name] * len(marks), strict=True):
            start, end = (slots.get(mark.get(f"TIME_SLOT_REF{number}")) for number in (1, 2))
            if label and start and end:
                with reading(path, place := f"tier '{name}', annotation {mark.get('ANNOTATION_ID')}"):
                    span = (int(start) + origin) / 1000, (int(end) + origin) / 1000
                yield Row(place, *found, label, span=span, identities=people)
            else:
                left_out += 1
    if len(tiers) > 1:
        note(f"{path}: taking labels from the tiers {first_few(tiers, 8)}.")
    if left_out:
        note(f"{path}: left out {left_out:,} annotation(s) that are empty, or have no times of their own.")


def is_elan_header(header: Sequence[str]) -> bool:
    """The export with a column for each tier. One that has `path` and `label` is a user's own table."""
    return any(_TIME_HEADER.fullmatch(name) for name in header) and not {"path", "label"} <= set(header)


def read_elan_columns(sheet: Sheet, finder: Finder) -> Iterator[Row]:
    header = sheet.header
    columns = [time_column(at, name) for at, name in enumerate(header) if _TIME_HEADER.fullmatch(name)]
    edges = [next((each for each in columns if each and each.role == role), None) for role in ("start", "end")]
    tiers = [at for at, name in enumerate(header) if not re.fullmatch(rf"{_TIME_HEADER.pattern}|file( path)?", name)]
    for number, cells in sheet.body():
        with reading(sheet.path, place := sheet.place(number)):
            if not (edges[0] and edges[1]):
                raise ValueError("export ELAN's begin and end times, in a format other than time code")
            start, end = (edge.value(cells[edge.place], sheet.separator) for edge in (edges[0], edges[1]))
            found = finder.anywhere(_video_of(sheet, cells[header.index("file")] if "file" in header else ""))
        yield from (Row(place, *found, cells[at], span=(start, end)) for at in tiers if cells[at])


def is_elan_line(cells: Sequence[str]) -> bool:
    """The export with no header: a tier, perhaps a participant, times, and the annotation."""
    times = "".join("t" if _TIME.fullmatch(cell) else "-" for cell in cells)
    return (
        bool(re.match(r"-.?tt+.", times)) and len(_exact_times(cells)) > 1 and not any(is_video(Path(c)) for c in cells)
    )


def read_elan_lines(sheet: Sheet, finder: Finder) -> Iterator[Row]:
    rows = []
    for number, cells in sheet.lines:
        with reading(sheet.path, place := sheet.place(number)):
            if len(times := _exact_times(cells)) < 2:
                raise ValueError("expected ELAN's tier, begin time, end time and annotation")
            files = [cell for cell in cells if cell.lower().endswith(".eaf")]
            found = finder.anywhere(_video_of(sheet, files[0] if files else ""))
            label = cells[cells.index(files[0]) - 1 if files else len(sheet.lines[0][1]) - 1]
        people = {} if _TIME.fullmatch(cells[1]) and "." in cells[1] else {"participant": cells[1]}
        rows.append(Row(place, *found, label, span=(times[0], times[1]), identities=people if cells[1] else {}))
    tiers = [cells[0] for _, cells in sheet.lines]
    labelled = {tier for tier, row in zip(tiers, rows, strict=True) if row.label}
    kept = [
        replace(row, label=row.label or tier)
        for tier, row in zip(tiers, rows, strict=True)
        if row.label or tier not in labelled
    ]
    if len(kept) < len(rows):
        note(f"{sheet.path}: left out {len(rows) - len(kept):,} annotation(s) that are empty.")
    yield from kept


def _exact_times(cells: Sequence[str]) -> list[float]:
    """Those written as hh:mm:ss.ms, or failing that as ss.msec. Whole numbers could be in any unit."""
    clocks, decimals = (
        [c for c in cells[1:-1] if re.fullmatch(form, c)] for form in (r"\d+:\d\d:\d\d\.\d+", r"\d+\.\d+")
    )
    return [parse_seconds(cell, "") for cell in clocks or decimals]


def names_media(cell: str) -> bool:
    return cell.startswith("#file:")


def _video_of(sheet: Sheet, annotations: str) -> str:
    """An export may name its video at the top. If not, ELAN calls its files after the video, unless told otherwise."""
    for match in filter(None, (_MEDIA_LINE.match(cells[0]) for cells in sheet.title)):
        if not annotations and is_video(Path(match[1])):
            if int(match[2]):
                raise ValueError("its video has an offset, which these times may or may not hold. Give the .eaf file")
            return unquote(match[1])
    return PurePosixPath((annotations or sheet.path.name).replace("\\", "/")).stem
