"""What becomes of a clip when some of its frames cannot be decoded."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from harjax.progress import note
from harjax.video.footage import VideoError

Frame = TypeVar("Frame")

_MOST_LOST = 0.1  # of a clip that is still used


def is_ruined(lost: int, kept: int) -> bool:
    return lost > _MOST_LOST * (lost + kept)


def describe_damage(lost: int, kept: int) -> str:
    return f"it is damaged, and {lost:,} of its {lost + kept:,} frames cannot be decoded"


def intact(path: Path, frames: Iterable[Frame | None]) -> Iterator[Frame]:
    """The frames that could be decoded. After the last, it reports any others, or fails if they are too many."""
    lost = kept = 0
    for frame in frames:
        if frame is None:
            lost += 1
        else:
            kept += 1
            yield frame
    if is_ruined(lost, kept):
        raise VideoError(path, describe_damage(lost, kept))
    if lost:
        note(f"{path}: {describe_damage(lost, kept)}. They are left out.")
