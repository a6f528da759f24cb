"""MMAction2's lists: `video label`, `folder frame-count label` and `folder offset frame-count label`."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from harjax.data.sources import FrameRange, is_video
from harjax.data_builders.lists.finder import Finder
from harjax.data_builders.lists.rows import Row, reading
from harjax.errors import HarjaxError
from harjax.video.images import FrameImages

_SEVERAL_LABELS = "this is one of MMAction2's lists with several labels a video, and harjax takes one"


def read_mmaction2(path: Path, text: str, finder: Finder) -> Iterator[Row]:
    lines = {number: line.strip() for number, line in enumerate(text.split("\n"), start=1) if line.strip()}
    finder.start_from(name for line in lines.values() for name, _ in _readings(line))
    fields, offsets = None, list[float]()
    for number, line in lines.items():
        with reading(path, place := f"line {number}"):
            readings = _readings(line)
            found = [each for each in readings if is_video(Path(each[0])) or os.path.lexists(finder.at(each[0]))]
            # A missing folder is skipped later, and its line is taken to be like the others.
            likely = [each for each in readings if len(each[1]) == (fields or 2) and "".join(each[1]).isdecimal()]
            if not (found or likely):
                raise ValueError(
                    f"expected a header with the columns path and label, or lines of a path and one label, "
                    f"not {line[:60]!r}"
                )
            name, values = (found or likely)[0]
            footage, frames = finder.at(name), None
            if len(values) > (3 if footage.is_dir() or not found else 1):
                raise ValueError(_SEVERAL_LABELS)
            if footage.is_dir():
                if len(values) != (fields := fields or len(values)):
                    raise ValueError(_SEVERAL_LABELS)
                frames = _frames(images := len(FrameImages.in_folder(footage).images), [*map(int, values[:-1])])
                offsets += [int(values[0]) / max(images, 1)] * (fields == 3)
            row = Row(place, Path(name.replace("\\", "/")).as_posix(), footage, values[-1], frames=frames)
        yield row
    if offsets and min(offsets) >= 0.9:  # so they are frame counts
        raise HarjaxError(f"{path}: {_SEVERAL_LABELS}. If its lines hold offsets, all are at their folders' very ends.")


def _readings(line: str) -> list[tuple[str, list[str]]]:
    """A path may hold spaces and end in a number, so each run of numbers at the line's end may be its fields."""
    readings = []
    for gap in reversed(list(re.finditer(r"\s+", line))):
        values = line[gap.end() :].split()
        if len(values) > 1 and not "".join(values).isdecimal():
            break
        readings.append((line[: gap.start()], values))
    return readings


def _frames(images: int, numbers: list[int]) -> FrameRange | None:
    """Counts are often one short, as there is one image less of optical flow."""
    if len(numbers) < 2:
        return (0, numbers[0]) if numbers and 0 < numbers[0] < images - 1 else None
    offset, count = numbers
    if offset >= images - 1 > 0 or not count:
        raise ValueError(f"{_SEVERAL_LABELS}. If {offset} is an offset, the folder's {images} frames are too few")
    return offset, offset + count
