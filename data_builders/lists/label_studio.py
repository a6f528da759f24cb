"""Label Studio's exports of videos with a choice or a labelled timeline: JSON, JSON-MIN and CSV."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from harjax.data.sources import is_video
from harjax.data_builders.grouping import kind_of
from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading, reading_json
from harjax.data_builders.lists.sheets import Sheet
from harjax.progress import note

_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "split"}
_RATES = ("fps", "framerate", "frame_rate")


def is_label_studio(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and ("annotation_id" in first or {"data", "annotations"} <= set(first))


def is_label_studio_csv(header: Sequence[str]) -> bool:
    """One with a path or times has been made into a user's own table."""
    return {"annotation_id", "annotator", "lead_time"} <= set(header) and {"path", "start", "end"}.isdisjoint(header)


def read_label_studio_csv(sheet: Sheet, finder: Finder) -> list[Row]:
    tasks = []
    for place, cells in sheet.records():
        with reading(sheet.path, place):
            tasks.append({name: json.loads(c) if re.match(r'\[?\{"', c) else c for name, c in cells.items() if c})
    with reading_json(sheet.path, "Label Studio"):
        return list(read_label_studio(sheet.path, tasks, finder))


def read_label_studio(path: Path, content: Any, finder: Finder) -> Iterator[Row]:
    unlabelled = in_frames = 0
    choices = _choice_fields([task for task in content if "data" not in task])
    for number, task in enumerate(content, start=1):
        with reading(path, place := f"task {task.get('id', number)}"):
            data, values = _of_full_task(task) if "data" in task else _of_flat_task(task, choices)
            rows = list(_rows(place, data, values, finder))
        unlabelled, in_frames = unlabelled + (not rows), in_frames + any(row.frames for row in rows)
        yield from rows
    if unlabelled:
        note(f"{path}: left out {unlabelled:,} task(s) with no label.")
    if in_frames:
        note(f"{path}: taking its frames for the videos' own, as they are if the Video tag's frameRate was theirs.")


def _of_full_task(task: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """Where annotators differ, only one that is marked as the ground truth settles it."""
    done = [each for each in task["annotations"] if each.get("result") and not each.get("was_cancelled")]
    results = [[region["value"] for region in each["result"] if "value" in region] for each in done]
    truths = [values for each, values in zip(done, results, strict=True) if each.get("ground_truth")] or results
    if any(values != truths[0] for values in truths):
        raise ValueError("its annotations differ. Mark one as the ground truth, or delete the others")
    return task["data"], truths[0] if truths else []


def _of_flat_task(task: dict[str, Any], choices: Sequence[str]) -> tuple[dict[str, Any], list[Any]]:
    """Its data and its results lie side by side, each under the name that the project gave it."""
    return task, _results(task) or [{"choices": [task[name]]} for name in choices if isinstance(task.get(name), str)]


def _results(task: dict[str, Any]) -> list[Any]:
    return [each for v in task.values() for each in (v if isinstance(v, list) else [v]) if isinstance(each, dict)]


def _choice_fields(tasks: Sequence[dict[str, Any]]) -> list[str]:
    """They are the same for all tasks, or one that has no label would be labelled with its data."""
    texts = {
        name.lower(): name
        for task in tasks
        for name, value in task.items()
        if isinstance(value, str) and not _video_name(value) and not kind_of(name.lower())
        if name.lower() not in (*_BOOKKEEPING, *_RATES)
    }
    usual = [texts[name] for name in ("choice", "label", "action") if name in texts]
    return usual[:1] or ([] if any(map(_results, tasks)) else list(texts.values()))


def _rows(place: str, data: dict[str, Any], values: list[Any], finder: Finder) -> Iterator[Row]:
    fields = {name.lower(): str(value) for name, value in data.items() if isinstance(value, str | int | float)}
    if not (video := next(filter(None, map(_video_name, fields.values())), None)):
        raise ValueError("its data names no video file")
    name, path = finder.anywhere(video, re.sub(r"(^|/)[0-9a-f]{8}-", r"\1", video))  # an upload gets a prefix
    people = {field: value for field, value in fields.items() if kind_of(field) and value}
    row = functools.partial(Row, place, name, path, split=fields.get("split", ""), identities=people)
    rate = next((float(fields[key]) for key in _RATES if key in fields), None)
    regions = [value for value in values if "ranges" in value or {"start", "end", "labels"} <= set(value)]
    for region in regions:
        label = _only(region.get("timelinelabels") or region.get("labels") or [])
        for each in region.get("ranges", ()):
            first, end = int(each["start"]) - 1, int(each["end"])  # they count from 1, and include the last
            yield row(label, span=(first / rate, end / rate)) if rate else row(label, frames=(first, end))
        if "ranges" not in region:
            yield row(label, span=(float(region["start"]), float(region["end"])))
    if not regions and any("sequence" in value for value in values):
        raise ValueError("it has boxes that follow objects. harjax takes choices, or labels on the timeline")
    if not regions and (choices := [choice for value in values for choice in value.get("choices", ())]):
        yield row(_only(choices))


def _only(labels: list[str]) -> str:
    if len(labels) != 1:
        raise ValueError(f"a video or a region has {len(labels)} labels ({', '.join(labels)}), and harjax takes one")
    return labels[0]


def _video_name(url: str) -> str | None:
    name = unquote(url.partition("?d=")[2] or url.partition("?")[0])
    return name if is_video(Path(name)) else None
