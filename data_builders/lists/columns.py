"""Which of a table's columns holds what. One that was passed over would cut the wrong frames, or split a group."""

import difflib
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from harjax.data.sources import side_named
from harjax.data_builders.grouping import kind_of
from harjax.data_builders.lists import time_hints
from harjax.data_builders.lists.times import TimeColumn, time_column

# Each from the best name to the last resort, without spaces or punctuation.
_PATHS = (
    *(
        f"{what}{kind}"
        for kind in ("path", "filepath", "filename", "file")
        for what in ("", "video", "clip", "media", "relative")
    ),
    *("video", "clip", "videoname", "clipname", "fname", "framedir", "folder", "videoid", "clipid", "name", "id"),
)
_KINDS = ("label", "class", "action", "activity", "behavior", "behaviour", "gesture", "category", "annotation", "event")
_LABELS = (
    *(f"{kind}{what}" for kind in _KINDS for what in ("", "name", "label", "class")),
    *("labels", "tag", "target"),
    *(f"{kind}{what}" for kind in _KINDS[:4] for what in ("id", "index", "idx")),
)
_SAMPLED_CELLS = 1000
_IGNORE = "If it holds no times within the video, put # before its name"


@dataclass(frozen=True)
class Columns:
    path: int
    label: int
    split: int | None
    identities: dict[str, int]
    times: list[TimeColumn]
    spare: list[int]  # further columns that speak of a start or an end
    unused: list[int]


def is_header(cells: Sequence[str]) -> bool:
    return _best(cells, _PATHS) is not None and _best(cells, _LABELS) is not None


def read_header(header: list[str], lines: Sequence[list[str]]) -> Columns:
    """`header` is in lower case and passes `is_header`. Whatever it leaves in doubt is a `ValueError`."""
    path, label = _best(header, _PATHS), _best(header, _LABELS)
    assert path is not None
    assert label is not None
    free = {place: name for place, name in enumerate(header) if place not in (path, label) and name[:1] != "#"}
    cells = {
        place: list(itertools.islice(filter(None, (line[place] for line in lines)), _SAMPLED_CELLS)) for place in free
    }
    identities = {
        name: place for place, name in free.items() if name == "group" or kind_of(name) not in (None, "group")
    }
    splits = [place for place, name in free.items() if name in ("split", "subset")]
    splits += [place for place in free if len(sides := set(map(side_named, cells[place]))) > 1 and all(sides)]
    free = {place: name for place, name in free.items() if name not in identities and place not in splits[:1]}
    found = _time_columns(free, cells)
    others = {place: name for place, name in free.items() if place not in {column.place for column in found}}
    used = [name for place, name in enumerate(header) if place not in others and name[:1] != "#"]
    if twice := [name for name in used if name and header.count(name) > 1]:
        raise ValueError(f"there are two '{twice[0]}' columns")
    _refuse_near_names(others, ["group"] * ("group" not in header) + ["split"] * (not splits))
    _refuse_other_times(found, {place: name for place, name in others.items() if cells[place]}, cells, lines)
    spare = [place for place, name in others.items() if time_hints.names_an_edge(name)]
    return Columns(path, label, next(iter(splits), None), identities, found, spare, list(others))


def _best(header: Sequence[str], names: Sequence[str]) -> int | None:
    keys = [
        "" if cell.startswith("#") and place else re.sub(r"[\W_]", "", cell.lower())
        for place, cell in enumerate(header)
    ]
    return next((keys.index(name) for name in names if name in keys), None)


def _time_columns(free: dict[int, str], cells: dict[int, list[str]]) -> list[TimeColumn]:
    """For each role, the columns that state a unit, or else those that do not."""
    named = [
        column
        for place, name in free.items()
        if (column := time_column(place, name))
        and (name in ("start", "end") or re.search(r"\d", "".join(cells[place])))
    ]
    stated = {column.role for column in named if column.unit != "unstated"}
    roles = {column.role for column in named}
    needs_duration = "start" in roles and "end" not in roles
    found = [
        column
        for column in named
        if (column.unit != "unstated" or column.role not in stated)
        and (column.role != "duration" or needs_duration)
        and ("offset" not in column.name or "start" in roles)  # without a start, an offset is where a clip begins
    ]
    for plain in (column for column in found if column.name in ("start", "end")):
        units = {column.unit for column in found if column.role != plain.role}
        if units and units <= {"milliseconds", "frames"}:
            raise ValueError(f"the column '{plain.name}' is in seconds, and its partner is not. Give both one unit")
    if len({column.role for column in found}) > 1 and len({c.role for c in found if c.unit == "frames"}) == 1:
        found = [column for column in found if column.unit != "frames"]
    return found


def _refuse_near_names(others: dict[int, str], wanted: Sequence[str]) -> None:
    for name, word in itertools.product(others.values(), wanted):
        if word in re.split(r"[\W_]+|(?=id$)", name) or difflib.get_close_matches(name, [word], cutoff=0.8):
            raise ValueError(f"call the column '{name}' just '{word}', or else something unlike it")


def _refuse_other_times(
    found: list[TimeColumn], others: dict[int, str], cells: dict[int, list[str]], lines: Sequence[list[str]]
) -> None:
    roles = {column.role for column in found}
    for place, name in others.items():
        is_part = time_hints.names_an_edge(name) and re.search(r"(?<![a-z])(h|hours?|min|mins|minutes?)\b", name)
        if is_part or (len(roles) < 2 and time_hints.may_hold_times(name, cells[place])):
            raise ValueError(
                f"the column '{name or place + 1}' may hold times. Give each segment's 'start' and 'end', in seconds "
                f"or h:mm:ss, or as 'start (ms)' or 'start frame'. {_IGNORE}"
            )
        if roles == {"start"} and time_hints.names_a_length(name):
            raise ValueError(f"give each segment's 'end' in place of its '{name}'. {_IGNORE}")
    for first, second in itertools.pairwise(others) if not roles else ():
        pairs = [(line[first], line[second]) for line in lines if line[first] and line[second]][:_SAMPLED_CELLS]
        if second == first + 1 and time_hints.may_be_start_and_end([others[first], others[second]], pairs):
            raise ValueError(
                f"the columns '{others[first]}' and '{others[second]}' may hold times. Call them 'start' and 'end'. "
                "If they do not, put # before their names"
            )
