"""Rows from a user's own table, with a header or without."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from harjax.data.index import Span
from harjax.data.sources import FrameRange, is_video, side_named
from harjax.data_builders.lists.columns import Columns, read_header
from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading
from harjax.data_builders.lists.sheets import Sheet
from harjax.data_builders.lists.time_hints import may_be_a_time
from harjax.data_builders.lists.times import doubtful_thousands
from harjax.data_builders.lists.workbooks import UNCOMPUTED
from harjax.progress import note

_WHOLE_SECONDS = re.compile(r"\d+(:\d\d)+")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!|NAME\?|###+)")


def read_table(sheet: Sheet, finder: Finder) -> Iterator[Row]:
    header, body, top = sheet.header, list(sheet.body()), sheet.place(sheet.lines[0][0])
    with reading(sheet.path, top):
        columns = read_header(header, [cells for _, cells in body])
        for cells in sheet.title:
            if cells[max(columns.path, columns.label) :] and is_video(Path(cells[columns.path])):
                raise ValueError(f"the row for {cells[columns.path]} stands above the header. Move it below")
    seconds = [[cells[column.place] for column in columns.times if column.unit == "seconds"] for _, cells in body]
    doubtful = doubtful_thousands(seconds, sheet.separator)
    if unused := [header[place] for place in columns.unused if header[place]]:
        taken = f"taking the videos from '{header[columns.path]}' and the labels from '{header[columns.label]}', and "
        is_plain = (header[columns.path], header[columns.label]) == ("path", "label")
        note(f"{sheet.path}, {top}: {'' if is_plain else taken}not using the column(s) {', '.join(unused)}.")
    finder.start_from(cells[columns.path] for _, cells in body)
    for number, cells in body:
        with reading(sheet.path, place := sheet.place(number)):
            written, label = _cell(cells, columns.path), _words(_cell(cells, columns.label))
            if not written:
                raise ValueError("the path is empty")
            if doubtful and any(cells[column.place] == doubtful for column in columns.times):
                whole = doubtful[:-4] + doubtful[-3:]
                raise ValueError(f"'{doubtful}' could be thousands or decimals. Write {whole} or {doubtful}0")
            split = "" if columns.split is None else _cell(cells, columns.split)
            span, frames = _segment(header, cells, columns, sheet.separator)
            row = Row(
                place,
                Path(written.replace("\\", "/")).as_posix(),
                finder.at(written),
                label,
                split=split or (sheet.name if side_named(sheet.name) else ""),
                span=span,
                frames=frames,
                identities={name: _words(_cell(cells, at)) for name, at in columns.identities.items() if cells[at]},
            )
        yield row


def with_header(sheet: Sheet) -> Sheet:
    """Names the columns of a table that has no header, where its cells leave no doubt."""
    (number, first), names = sheet.lines[0], dict[int, str]()
    width = max(len(cells) for _, cells in sheet.lines)
    columns = {at: [cells[at] for _, cells in sheet.lines if cells[at:] and cells[at]] for at in range(width)}
    filled = [at for at, cells in columns.items() if cells]
    names[next((at for at in filled if is_video(Path(columns[at][0]))), filled[0])] = "path"
    clocks = [at for at in filled if all(re.fullmatch(r"\d+(:\d\d)+([.,]\d+)?", cell) for cell in columns[at])]
    names |= dict(zip(clocks, ("start", "end"), strict=True)) if len(clocks) == 2 else {}
    if len(rest := [at for at in filled if at not in names]) == 2:
        names |= {at: "split" for at in rest if all(map(side_named, columns[at]))}
    with reading(sheet.path, sheet.place(number)):
        if len(rest := [at for at in filled if at not in names]) != 1:
            raise ValueError(
                f"there is no header to say what {len(filled)} columns hold, as in {', '.join(first)[:60]!r}. "
                "Add one such as path,label,start,end"
            )
    names[rest[0]] = "label"
    return replace(sheet, lines=[(number, [names.get(at, "") for at in range(width)]), *sheet.lines])


def _cell(cells: list[str], place: int) -> str:
    cell = cells[place]
    if cell == UNCOMPUTED:
        raise ValueError("a formula has no saved value. Open the workbook in a spreadsheet, and save it")
    if _SPREADSHEET_ERROR.fullmatch(cell):
        raise ValueError(f"a cell holds the spreadsheet's error {cell}")
    if "\n" in cell:
        raise ValueError("a cell runs over several lines. Is a quote left open?")
    return cell


def _words(cell: str) -> str:
    """Pasted text brings no-break and doubled spaces, which would split a class or a group in two."""
    return " ".join(cell.split())


def _segment(
    header: list[str], cells: list[str], columns: Columns, separator: str
) -> tuple[Span | None, FrameRange | None]:
    """In seconds if the row gives them, and otherwise in frames."""
    seconds: dict[str, float] = {}
    frames: dict[str, float] = {}
    for column in columns.times:
        if cell := _cell(cells, column.place):
            if separator == ",":
                _refuse_split_time(cells, column.place, columns, len(header))
            value = column.value(cell, separator)
            if abs((frames if column.unit == "frames" else seconds).setdefault(column.role, value) - value) > 1:
                raise ValueError(f"the {column.name} '{cell}' disagrees with another column for the {column.role}")
    values = seconds if len(seconds) >= len(frames) else frames
    if not values:
        if spare := [place for place in columns.spare if may_be_a_time(cells[place])]:
            raise ValueError(f"only the column '{header[spare[0]]}' has a time. Fill in the start and the end")
        return None, None
    start = values.get("start", 0.0)
    end = round(start + values["duration"], 6) if "duration" in values else values.get("end")
    if end is not None and end <= start:
        raise ValueError(f"the end '{end:.10g}' is not after the start")
    return ((start, end), None) if values is seconds else (None, (int(start), None if end is None else int(end)))


def _refuse_split_time(cells: list[str], place: int, columns: Columns, width: int) -> None:
    """Subtitles write 00:01:02,500, which a CSV splits unless it is quoted."""
    following = "".join(cells[place + 1 : place + 2])
    if not _WHOLE_SECONDS.fullmatch(cells[place]) or not re.fullmatch(r"\d{1,3}", following):
        return
    is_a_name = place + 1 in (columns.path, columns.label, *columns.identities.values()) and len(cells) == width
    is_pushed_on = any(map(_WHOLE_SECONDS.fullmatch, cells[place + 2 : place + 3]))  # the end, by one cell
    is_a_time = is_pushed_on and any(column.place == place + 1 for column in columns.times)
    is_frames = any(column.place == place + 1 and column.unit == "frames" for column in columns.times)
    if not is_a_name and not is_frames and (is_a_time or len(following) == 3):
        raise ValueError(
            f"'{cells[place]},{following}' could be one time or two cells. "
            f"Write {cells[place]}.{following} for one, or {cells[place]}.0,{following} for two"
        )
