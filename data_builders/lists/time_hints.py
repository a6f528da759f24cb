"""Signs that a column which is not understood may hold times, so that it is refused and never passed over."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress

from harjax.data_builders.lists.times import parse_seconds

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


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", name))
