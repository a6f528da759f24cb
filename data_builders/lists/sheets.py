"""A table's cells as text, from a CSV as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harjax.data.sources import is_video
from harjax.errors import HarjaxError

SEPARATORS = "\t;|,"
TITLE_LINES = 50  # the most that may stand above the header

Line = tuple[int, list[str]]  # its number, and its cells


@dataclass(frozen=True)
class Sheet:
    path: Path
    lines: Sequence[Line]  # that are not empty, from the header on
    title: Sequence[list[str]] = ()  # the lines above the header
    separator: str = ""  # a workbook has none
    name: str = ""  # within a workbook

    def place(self, number: int) -> str:
        return f"sheet '{self.name}', row {number}" if self.name else f"line {number}"

    @property
    def header(self) -> list[str]:
        return column_names(self.lines[0][1])

    def body(self) -> Iterator[Line]:
        """The lines below the header, each with at least a cell for each column."""
        header = self.header
        for number, cells in self.lines[1:]:
            if self.separator and any(cells[len(header) :]):
                raise HarjaxError(
                    f"{self.path}, line {number}: more cells than columns. Quote a cell that holds '{self.separator}'."
                )
            if [cell.lower() for cell in cells] != header:  # which tables that were joined repeat
                yield number, cells + [""] * (len(header) - len(cells))

    def records(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each line's place, and its cells by their columns' names in lower case."""
        header = self.header
        return ((self.place(number), dict(zip(header, cells, strict=False))) for number, cells in self.body())


def column_names(cells: Sequence[str]) -> list[str]:
    return [" ".join(cell.lower().split()) for cell in cells]


def find_table(path: Path, text: str, is_first: Callable[[list[str]], bool]) -> Sheet | None:
    """The table that starts at the first line whose cells pass `is_first`, with the separator that makes it so."""
    title = text.split("\n", TITLE_LINES)[:TITLE_LINES]
    separators = sorted(SEPARATORS, key=lambda separator: -sum(separator in line for line in title))
    for above, line in enumerate(title):
        for separator in separators:
            if separator in line and is_first(_roughly_split(line, separator)):
                lines = list(_read_lines(path, text, above, separator))
                return Sheet(path, lines, [_roughly_split(each, separator) for each in title[:above]], separator)
    return None


def _roughly_split(line: str, separator: str) -> list[str]:
    """A title may leave a quote open, so quotes are not followed."""
    return [cell.strip().strip('"').strip() for cell in line.split(separator)]


def _read_lines(path: Path, text: str, above: int, separator: str) -> Iterator[Line]:
    reader = csv.reader(
        itertools.islice(io.StringIO(text), above, None), delimiter=separator, skipinitialspace=True, strict=False
    )
    number = above + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(_swallows_rows(cell, separator) for cell in cells if "\n" in cell):
                raise HarjaxError(f"{path}, line {number}: a cell runs over several lines. Is a quote left open?")
            if any(cells):
                yield number, cells
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise HarjaxError(f"{path}, line {number}: {error}.") from error


def _swallows_rows(cell: str, separator: str) -> bool:
    """A note may run over several lines, but not over lines that name footage."""
    rows = [line.split(separator) for line in cell.splitlines()[1:] if separator in line]
    return any(re.search(r"[/\\]", part) or is_video(Path(part.strip('" '))) for row in rows for part in row)
