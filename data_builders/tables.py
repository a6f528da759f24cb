"""Rows of a CSV table, as spreadsheets save it."""

import csv
import difflib
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from harjax.data.sources import is_video
from harjax.data_builders.grouping import kind_of
from harjax.errors import HarjaxError
from harjax.progress import note

REQUIRED, OPTIONAL = ("path", "label"), ("group", "split", "start", "end")
_SEPARATORS = ",;\t|"
_OTHER_WORDS = {"start": ("begin", "from", "onset"), "end": ("stop", "finish", "to", "offset"), "split": ("subset",)}
_TITLE_LINES = 50  # the most that may stand above the header
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]\d\b))?(\d+(?:[.,]\d*)?|[.,]\d+)")


def find_header(text: str) -> tuple[int, str] | None:
    """How many lines stand above the header, and the separator."""
    for above, line in enumerate(itertools.islice(io.StringIO(text), _TITLE_LINES)):
        for separator in _SEPARATORS:
            if set(REQUIRED) <= {cell.strip().strip('"').strip().lower() for cell in line.split(separator)}:
                return above, separator
    return None


def read_rows(path: Path, text: str, above: int, separator: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its cells under the known columns that the table has."""
    reader = csv.reader(
        itertools.islice(io.StringIO(text), above, None), delimiter=separator, skipinitialspace=True, strict=False
    )
    line = above + 1
    try:
        header = [cell.strip().lower() for cell in next(reader)]
        _check_header(f"{path}, line {line}", header)
        used = {name for name in header if _is_used(name)}
        line = above + reader.line_num + 1
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise HarjaxError(
                    f"{path}, line {line}: more cells than columns. Quote a cell that holds '{separator}'."
                )
            named = dict(itertools.zip_longest(header, cells, fillvalue=""))
            known = {name: cell for name, cell in named.items() if name in used}
            if any("\n" in cell for cell in known.values()) or any(_swallows_rows(cell, separator) for cell in cells):
                raise HarjaxError(f"{path}, line {line}: a cell runs over several lines. Is a quote left open?")
            if any(cells) and [cell.lower() for cell in cells] != header:
                # Pasted text brings no-break and doubled spaces, which would split a class or a group in two.
                yield line, {name: cell if name == "path" else " ".join(cell.split()) for name, cell in known.items()}
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise HarjaxError(f"{path}, line {line}: {error}.") from error


def _is_used(column: str) -> bool:
    return column in REQUIRED + OPTIONAL or kind_of(column) not in (None, "group")


def _swallows_rows(cell: str, separator: str) -> bool:
    """A note may run over several lines, but not over lines that name footage."""
    rows = [line.split(separator) for line in cell.splitlines()[1:] if separator in line]
    return any(re.search(r"[/\\]", part) or is_video(Path(part.strip('" '))) for row in rows for part in row)


def _check_header(where: str, header: list[str]) -> None:
    """A column passed over for a slip in its name would cut the wrong frames, or split a group."""
    if twice := [name for name in header if _is_used(name) and header.count(name) > 1]:
        raise HarjaxError(f"{where}: there are two '{twice[0]}' columns.")
    others = [name for name in header if name and not _is_used(name)]
    for name, wanted in itertools.product(others, OPTIONAL):
        is_near = wanted in re.split(r"[\W_]+|(?=time|id$)", name) or difflib.get_close_matches(
            name, [wanted], cutoff=0.8
        )
        if (is_near or name in _OTHER_WORDS.get(wanted, ())) and wanted not in header:
            unit = ", in seconds or h:mm:ss" if wanted in ("start", "end") else ""
            raise HarjaxError(f"{where}: call the column '{name}' just '{wanted}'{unit}, or else something unlike it.")
    if "start" in header and "end" not in header and {"duration", "length"} & set(others):
        raise HarjaxError(f"{where}: give each segment's 'end' in place of its duration.")
    if others:
        note(f"{where}: not using the column(s) {', '.join(others)}.")


def parse_seconds(cell: str, separator: str) -> float:
    """Seconds, m:ss or h:mm:ss, with a decimal point or comma."""
    match = _CLOCK.fullmatch(cell)
    if not match or (match[1] and int(match[2]) > 59):
        raise ValueError("is not seconds or h:mm:ss")
    # Where commas separate cells, decimals are written with points, and a comma marks thousands.
    if separator == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError("could be thousands or decimals; write it without the comma")
    return round(3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3].replace(",", ".")), 6)
