"""Columns that hold times: what their names say, and what their cells mean."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

Role = Literal["start", "end", "duration"]
Unit = Literal["seconds", "milliseconds", "frames", "unstated"]

_ROLES: dict[Role, str] = {
    "start": "start|beginning|begin|onset|from|first",
    "end": "end|stop|finish|offset|until|to|last",
    "duration": "duration|length|dur",
}
_UNITS: dict[Unit, str] = {
    "unstated": "h{0,2}mm?ssms|h{0,2}mm?ss|hms",  # a clock needs no unit, and a bare number under it has none
    "milliseconds": "milliseconds?|millis|msecs?|ms",
    "seconds": "ssmsec|seconds?|secs?|s",
    "frames": "frames?",
}
_FILLER = "timestamp|time|segment|clip|action|event|number|index|idx|num|no|id|at|in|ts|t"
_PIECES = (*_ROLES.items(), ("filler", _FILLER), *_UNITS.items())
_PIECE = re.compile("|".join(f"(?P<{name}>{words})" for name, words in _PIECES))
_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):(?=[0-5]\d\b))?(\d+(?:[.,]\d*)?|[.,]\d+)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # thousands, or three decimals
_EXPONENT = re.compile(r"\d([.,]\d+)?[eE][-+]\d\d")
_DECIMAL_MARKS = {",": ".", ";": ",", "": "."}  # that go with a separator; a workbook has none
_BRIEFEST = 0.1  # seconds


class TimeColumn(NamedTuple):
    place: int
    name: str
    role: Role
    unit: Unit

    def value(self, cell: str, separator: str) -> float:
        """In seconds, or in frames if that is its unit."""
        try:
            if self.unit == "unstated" and ":" not in cell and cell != "0":
                names = f"'{self.role}' for seconds, '{self.role} (ms)' or '{self.role} frame'"
                raise ValueError(f"could be seconds, milliseconds or frames. Call the column {names}")
            if cell.count(":") > 1 and re.search(r"(?<![hm:])mm?:ss", self.name):
                raise ValueError("has more colons than minutes and seconds need. Write it as m:ss.mmm")
            if self.unit in ("seconds", "unstated"):
                return parse_seconds(cell, separator)
            plain = cell.replace(",", "") if separator == "," and _EITHER.fullmatch(cell) else _plain(cell)
            if not re.fullmatch(r"\d+([.,]\d+)?", plain) or (separator and _EITHER.fullmatch(plain)):
                raise ValueError(f"is not a plain number of {self.unit}")
            if not (number := float(plain.replace(",", "."))).is_integer() and self.unit == "frames":
                raise ValueError("is not a whole number of frames")
        except ValueError as error:
            raise ValueError(f"the {self.name} '{cell}' {error}") from error
        return number / (1000 if self.unit == "milliseconds" else 1)


def time_column(place: int, name: str) -> TimeColumn | None:
    """What a name in lower case plainly says, as `start`, `endframe` or `begin time - msec` do."""
    letters = re.sub(r"[\W_]|(?:(?<=time)|(?<=stamp))s(?![a-z])", "", name)  # a plural's s is no unit
    pieces = list(_PIECE.finditer(letters))
    kinds = {piece.lastgroup for piece in pieces}
    roles, units = [role for role in _ROLES if role in kinds], [unit for unit in _UNITS if unit in kinds]
    if "".join(piece[0] for piece in pieces) != letters or len(roles) != 1 or len(units) > 1:
        return None
    return TimeColumn(place, name, roles[0], "seconds" if name in ("start", "end") else (*units, "unstated")[0])


def parse_seconds(cell: str, separator: str) -> float:
    """Seconds, m:ss or h:mm:ss, with a decimal point or comma."""
    match = _CLOCK.fullmatch(_plain(cell))
    if not match or (match[1] and int(match[2]) > 59):
        raise ValueError("is not seconds or h:mm:ss")
    # Where commas separate cells, decimals are written with points, and a comma marks thousands.
    if separator == "," and "," in cell and _EITHER.fullmatch(cell):
        raise ValueError("could be thousands or decimals; write it without the comma")
    return round(3600 * int(match[1] or 0) + 60 * int(match[2] or 0) + float(match[3].replace(",", ".")), 6)


def seconds_in(cell: str, name: str, separator: str = "") -> float:
    return TimeColumn(0, name, "start", "seconds").value(cell, separator)


def doubtful_thousands(rows: Sequence[Sequence[str]], separator: str) -> str | None:
    """A cell such as 1.250 among each row's seconds, if the others suggest that it means 1250."""
    numbers = [cell for row in rows for cell in row if cell not in ("", "0") and ":" not in cell]
    for mark in sorted({".", ","} - {_DECIMAL_MARKS.get(separator)}):
        marked = [cell for cell in numbers if mark in _plain(cell)]
        if marked and all(map(_EITHER.fullmatch, marked)):
            pairs = ([float(cell.replace(",", ".")) for cell in row if _EITHER.fullmatch(cell)] for row in rows)
            others = [cell for cell in numbers if mark not in _plain(cell)]
            is_mixed = bool(others) if separator in _DECIMAL_MARKS else not "".join(others or "0").isdecimal()
            if is_mixed or any(len(pair) == 2 and abs(pair[1] - pair[0]) < _BRIEFEST for pair in pairs):
                return marked[0]
    return None


def _plain(cell: str) -> str:
    """A number without the exponent or the marks for thousands that a cell's format gave it."""
    if _EXPONENT.fullmatch(cell):
        return f"{float(cell.replace(',', '.')):f}"
    match = _THOUSANDS.fullmatch(cell)
    return cell.replace(match[1], "") if match and not _EITHER.fullmatch(cell) else cell
