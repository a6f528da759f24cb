"""ActivityNet's JSON (Caba Heilbron and others, 2015), which many datasets of long videos share."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading
from harjax.progress import note


def is_activitynet(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("database"), dict)


def read_activitynet(path: Path, content: Any, finder: Finder) -> Iterator[Row]:
    unlabelled = empty = 0
    for key, entry in content["database"].items():
        unlabelled += not entry.get("annotations")
        for each in entry.get("annotations") or ():
            with reading(path, place := f"video {key}"):
                start, end = map(float, each["segment"])
                found = finder.anywhere(f"v_{key}", key)
            label = "" if each["label"] is None else str(each["label"])
            if end <= (start := max(start, 0.0)) < math.inf:
                empty += 1
            else:
                yield Row(place, *found, label, split=entry.get("subset", ""), span=(start, end))
    if unlabelled or empty:
        note(f"{path}: left out {unlabelled:,} video(s) with no annotations, and {empty:,} segment(s) of no length.")
