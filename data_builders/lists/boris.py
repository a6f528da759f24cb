"""The events that BORIS exports (Friard and Gamba, 2016): aggregated, or with a line for each start and stop."""

from collections.abc import Iterator, Sequence

from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading
from harjax.data_builders.lists.sheets import Sheet
from harjax.data_builders.lists.times import seconds_in
from harjax.errors import HarjaxError
from harjax.progress import note

_MEDIA = ("media file name", "media file path", "media file")
_NOBODY = "No focal subject"


def is_boris(header: Sequence[str]) -> bool:
    names = set(header)
    has_times = {"start (s)", "stop (s)"} <= names or (
        "time" in names and not names.isdisjoint(("status", "behavior type"))
    )
    return {"behavior", "subject"} <= names and has_times and not names.isdisjoint(_MEDIA)


def read_boris(sheet: Sheet, finder: Finder) -> Iterator[Row]:
    media, points = next(name for name in _MEDIA if name in sheet.header), 0
    title = {cells[0].lower(): cells[1] for cells in sheet.title if len(cells) > 1}
    videos: dict[str, str] = {}
    begun: dict[tuple[str, ...], tuple[str, str]] = {}
    for place, cells in sheet.records():
        with reading(sheet.path, place):
            observation, video = cells.get("observation id") or cells[media], cells[media]
            # The times of an observation run on from one of its files to the next.
            if videos.setdefault(observation, video) != video or ";" in cells.get("source", video).split("|")[0]:
                raise ValueError("this observation plays several files in a row. Join them, or list each one's times")
            first, last = cells.get("start (s)", ""), cells.get("stop (s)", "")
            if "start (s)" not in cells:
                modifiers = (cell for name, cell in cells.items() if name.startswith("modifier"))
                event = (observation, cells["subject"], cells["behavior"], *modifiers)
                status = (cells.get("status") or cells.get("behavior type", "")).upper()
                if status == "START":
                    if event in begun:
                        raise ValueError(f"'{cells['behavior']}' starts again, and has not stopped")
                    begun[event] = place, cells["time"]
                    continue
                if status != "POINT" and event not in begun:
                    raise ValueError(f"'{cells['behavior']}' stops, and has not started")
                place, first = (place, cells["time"]) if status == "POINT" else begun.pop(event)
                last = cells["time"]
            offset = _seconds(cells.get("time offset (s)") or title.get("time offset (s)") or "0")
            start, end = (
                round(_seconds(cell) - offset, 6) for cell in (first, last if last not in ("", "NA") else first)
            )
            found = finder.anywhere(video)
        if start == end:
            points += 1
        else:
            people = {} if cells["subject"] in ("", _NOBODY) else {"subject": cells["subject"]}
            yield Row(place, *found, cells["behavior"], span=(start, end), identities=people)
    for event, (place, _) in begun.items():
        raise HarjaxError(f"{sheet.path}, {place}: '{event[2]}' starts, and never stops.")
    if points:
        note(f"{sheet.path}: left out {points:,} point event(s), which have no length.")


def _seconds(cell: str) -> float:
    return seconds_in(cell.removeprefix("-"), "time") * (-1 if cell.startswith("-") else 1)
