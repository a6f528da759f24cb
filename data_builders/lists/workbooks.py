"""A workbook's sheets, with each cell as the text that its CSV would hold."""

import datetime
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harjax.data_builders.lists.sheets import TITLE_LINES, Line, Sheet
from harjax.errors import HarjaxError
from harjax.progress import note

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
MAX_WORKBOOK_BYTES = 64 << 20  # of its sheets, unpacked
UNCOMPUTED = "#FORMULA!"  # stands for a formula whose value no spreadsheet has yet saved
_MOST_COLUMNS = 1000


def read_workbook(path: Path) -> list[Sheet]:
    """The visible sheets that are not empty, from their first row."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml"))
        if size > MAX_WORKBOOK_BYTES:
            raise HarjaxError(f"{path} unpacks to over {MAX_WORKBOOK_BYTES >> 20} MB, the limit. Save it as CSV.")
        written = _load(path, values=False)
        has_formulas = any(cell.data_type == "f" for page in written.worksheets for cell in page._cells.values())
        computed = _load(path, values=True) if has_formulas else written
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, TypeError, SyntaxError, EOFError) as error:
        raise HarjaxError(f"{path} is damaged, has a password, or is no .xlsx workbook. Save it again.") from error
    sheets = [
        Sheet(path, _lines(page, computed[page.title]), name=page.title)
        for page in written.worksheets
        if page.sheet_state == "visible"
    ]
    return [sheet for sheet in sheets if sheet.lines]


def find_tables(sheets: list[Sheet], is_first: Callable[[list[str]], bool]) -> list[Sheet]:
    """Each sheet that has a line whose cells pass `is_first`, from that line on."""
    tables, others = [], []
    for sheet in sheets:
        top = [cells for _, cells in sheet.lines[:TITLE_LINES]]
        if (above := next((n for n, cells in enumerate(top) if is_first(cells)), None)) is None:
            others.append(f"'{sheet.name}'")
        else:
            tables.append(Sheet(sheet.path, sheet.lines[above:], top[:above], name=sheet.name))
    if tables and others:
        note(f"{sheets[0].path}: not using the sheet(s) {', '.join(others)}, which have no such header.")
    return tables


def _load(path: Path, values: bool) -> Any:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles and charts, which it would lose on saving
        return openpyxl.load_workbook(path, data_only=values, keep_links=False)


def _lines(written: Any, computed: Any) -> list[Line]:
    # Someone who types 1:30 sees 1:30, though the spreadsheet has stored an hour and a half. But if a format hides
    # some time's seconds, it was given to true times afterwards.
    as_typed = not any(_seconds(cell.value) % 60 and "s" not in _format(cell) for cell in computed._cells.values())
    # `iter_rows` would make a cell for each of a million rows that were only formatted.
    texts = {
        place: UNCOMPUTED
        if cell.value is None and cell.data_type == "n" and written._cells[place].value
        else _text(cell, as_typed)
        for place, cell in computed._cells.items()
        if place[1] <= _MOST_COLUMNS
    }
    for merged in written.merged_cells.ranges:  # a name that spans several rows is meant for each of them
        for row in range(merged.min_row + 1, merged.max_row + 1):
            texts[row, merged.min_col] = texts.get((merged.min_row, merged.min_col), "")
    filled = [place for place, text in texts.items() if text]
    columns = range(1, 1 + max((column for _, column in filled), default=0))
    return [(row, [texts.get((row, column), "") for column in columns]) for row in sorted({row for row, _ in filled})]


def _format(cell: Any) -> str:
    return str(getattr(cell, "number_format", "")).lower()


def _seconds(value: Any) -> float:
    """0 for what is no time."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    return round(value.total_seconds(), 3) if isinstance(value, datetime.timedelta) else 0


def _text(cell: Any, as_typed: bool) -> str:
    value, form = cell.value, _format(cell)
    if isinstance(value, datetime.time | datetime.timedelta):
        minutes, seconds = divmod(_seconds(value), 60)
        shown = "{}:{:02d}".format(*divmod(int(minutes), 60))
        return shown if as_typed and "s" not in form else f"{shown}:{seconds:06.3f}".removesuffix(".000")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if value == int(value):
            return str(int(value)).zfill(len(form) if re.fullmatch("0+", form) else 0)
        return f"{value:.15g}"
    return "" if value is None else str(value).strip()
