"""What a prepared dataset holds, in figures."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harjax.data.groups import is_known, spelling_key
from harjax.data.index import Index, StoredVideo
from harjax.data.protocols import families

Item = TypeVar("Item")


@dataclass(frozen=True)
class Tally:
    videos: int
    groups: int | None  # None unless every video has a group
    seconds: tuple[float, float, float]  # shortest, median, longest


@dataclass(frozen=True)
class Summary:
    classes: dict[str, Tally]
    total: Tally
    source_rates: list[tuple[float | None, int]]  # commonest first; None for images
    streams: dict[str, int]
    duplicates: list[list[StoredVideo]]
    knows_groups: bool
    lookalike_classes: list[list[str]]  # names that differ only in case or in how a number is written


def summarise(index: Index) -> Summary:
    family = dict(zip((video.name for video in index.videos), families(index.videos), strict=True))

    def tally(videos: Sequence[StoredVideo]) -> Tally:
        seconds = [max(video.lengths.values()) / index.fps for video in videos]
        groups = len({family[video.name] for video in videos}) if all(video.group for video in videos) else None
        return Tally(len(videos), groups, (min(seconds), statistics.median(seconds), max(seconds)))

    by_label = _gather(index.videos, lambda video: video.label)
    return Summary(
        classes={label: tally(by_label[label]) for label in index.classes},
        total=tally(index.videos),
        source_rates=Counter(video.source_fps and round(video.source_fps, 2) for video in index.videos).most_common(),
        streams=dict(Counter(stream for video in index.videos for stream in video.lengths)),
        duplicates=[same for number, same in _gather(index.videos, lambda v: v.copy_set).items() if number is not None],
        knows_groups=all(is_known(video.group) for video in index.videos),
        lookalike_classes=[same for same in _gather(index.classes, spelling_key).values() if len(same) > 1],
    )


def _gather(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Hashable, list[Item]]:
    gathered: dict[Hashable, list[Item]] = {}
    for item in items:
        gathered.setdefault(key(item), []).append(item)
    return gathered
