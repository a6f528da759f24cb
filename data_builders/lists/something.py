"""Something-Something's JSON lists (Goyal and others, 2017). The class is the template, not the caption."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading


def is_something(content: Any) -> bool:
    return isinstance(content, list) and any(isinstance(e, dict) and {"id", "template"} <= set(e) for e in content[:1])


def read_something(path: Path, content: Any, finder: Finder) -> Iterator[Row]:
    for entry in content:
        with reading(path, place := f"video {entry['id']}"):
            row = Row(place, *finder.anywhere(str(entry["id"])), re.sub(r"[\[\]]", "", entry["template"]))
        yield row
