"""Columns that hold times: what their names say, and what their cells mean."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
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

_EDGE_WORDS = re.compile(
    r"start|begin|onset|offset|finish|\b(end\w*|stop|until|d[eé]but|fin|anfang|von|bis|in[ií][cz]io|начало)\b|[開开]始"
)
# These speak of time only where the rest of the name does, as `first frame` does and `first name` does not.
_WEAK_EDGES = {"from", "to", "first", "last", "in", "out"}
_WEAK_TIMES = {"min", "max", "at", "pos", "position", "mark", "point", "cue", "seen", "video"}
_TIME_WORDS = re.compile(r"time|frame\b|\b(t|ts|tc|secs?|seconds?|ms|minutes?|segment|interval|range|span|moment)\b")
_CALENDAR_WORDS = re.compile(r"\b(date|day|month|year|created|updated|modified|uploaded|recorded|lead)\b")
_LENGTH_WORDS = re.compile(r"duration|length|\b(dur|len|n?frames|seconds)\b|(n|num|total) ?frames|frame count")
_OTHER_WORDS = re.compile(
    r"\b(count|n|nb|total|rate|fps|per|width|height|size|bytes|x|y|w|h|age|weight|score|confidence|fold|take|trial|code"
    r"|unnamed|label|class|version|temp|temperature|lat|latitude|lon|lng|longitude)\b"
    r"|(?<!frame )\b(id|index)\b"
)
_MOMENT = r"\d+(?::\d\d)*(?:[.,]\d+)?\s*(?:s|ms|sec)?"
_DATE = re.compile(r"\d{1,4}([-./])\d\d?\1\d{1,4}")
_TIME_CELL = re.compile(
    rf"\d+(:\d\d)+([.,;]\d+)?|{_MOMENT}\s*(--?>?|\u2013|to|\.\.)\s*{_MOMENT}|[\[(]+{_MOMENT},.*[\])]"
    r"|(\d+\s*h\s*)?\d+\s*m(in)?\s*[\d.]+\s*s"
)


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


def may_hold_times(name: str, cells: Sequence[str]) -> bool:
    """Of a column that is not otherwise understood. `cells` are some that are not empty."""
    words = _words(name)
    if not any(map(may_be_a_time, cells)):
        return False
    if names_an_edge(name):
        return True
    if _CALENDAR_WORDS.search(words) or re.search("duration|length", words):
        return False
    timelike = [cell for cell in cells if _TIME_CELL.fullmatch(cell)]
    if _OTHER_WORDS.search(words):
        return 2 * sum(":" in cell for cell in timelike) > len(cells)
    is_weakly_named = bool(words) and words != "video" and set(words.split()) <= _WEAK_TIMES
    return is_weakly_named or bool(_TIME_WORDS.search(words)) or 2 * len(timelike) > len(cells)


def may_be_a_time(cell: str) -> bool:
    """It has a number, and is neither a date nor a name such as site1."""
    return bool(re.search(r"\d", cell)) and not _DATE.fullmatch(cell) and not re.fullmatch(r"[^\W\d]{2,}\d+", cell)


def names_an_edge(name: str) -> bool:
    """Whether it speaks of a start or an end, perhaps with a slip."""
    words = _words(name)
    if re.search(r"\bin (s|sec\w*|ms|frames)\b", words):
        words = words.replace(" in ", " ")
    rest = set(words.split()) - _WEAK_EDGES
    if len(rest) < len(set(words.split())) and (_TIME_WORDS.search(words) or rest <= {*_WEAK_TIMES, "s", "h", "hour"}):
        return True
    return bool(_EDGE_WORDS.search(words) or difflib.get_close_matches(words, ["start", "end"], cutoff=0.8))


def names_a_length(name: str) -> bool:
    return bool(_LENGTH_WORDS.search(_words(name)))


def may_be_start_and_end(names: Sequence[str], pairs: Sequence[tuple[str, str]]) -> bool:
    """Two columns of numbers side by side, the second nearly always the greater, whatever language names them."""
    words = " ".join(map(_words, names))
    if _OTHER_WORDS.search(words) or _CALENDAR_WORDS.search(words) or any(map(names_a_length, names)):
        return False
    steps = []
    for first, second in pairs:
        with suppress(ValueError):
            steps.append(parse_seconds(second, "") - parse_seconds(first, ""))
    return 2 * sum(step > 0 for step in steps) >= len(pairs) > 0 and 10 * sum(step < 0 for step in steps) < len(steps)


def _plain(cell: str) -> str:
    """A number without the exponent or the marks for thousands that a cell's format gave it."""
    if _EXPONENT.fullmatch(cell):
        return f"{float(cell.replace(',', '.')):f}"
    match = _THOUSANDS.fullmatch(cell)
    return cell.replace(match[1], "") if match and not _EITHER.fullmatch(cell) else cell


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", name))
