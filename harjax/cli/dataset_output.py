"""The summary that `prepare` ends with."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from harjax.cli.output import print_table
from harjax.data.groups import is_known, spelling_key
from harjax.data.index import Index, StoredVideo
from harjax.data.protocols import families
from harjax.errors import first_few
from harjax.reports.contact_sheet import CONTACT_SHEET

_MOST_LISTED = 50


def print_dataset(directory: str, index: Index) -> None:
    videos = index.videos
    print(f"Prepared {directory}: {len(videos):,} videos in {len(index.classes)} classes.")
    _print_classes(index)
    source_rates = Counter(video.source_fps and round(video.source_fps, 2) for video in videos).most_common()
    rates = [f"{count:,} {f'at {rate:g}' if rate else 'as images'}" for rate, count in source_rates]
    print(f"\nFrame rate     {index.fps:.4g} a second; the sources: {first_few(rates, 5)}")
    if set(streams := Counter(stream for video in videos for stream in video.lengths)) != {"frames"}:
        print(f"Streams        {', '.join(f'{count:,} with {stream}' for stream, count in streams.items())}")
    print(f"Protocol       {index.protocol}")
    print(f"Contact sheet  {directory}/{CONTACT_SHEET}")
    for caveat in index.caveats:
        print(f"Note           {caveat}")
    if not all(is_known(video.group) for video in videos):
        print("Note           Groups are not known. If clips share a scene or a person, give a CSV with groups.")
    for names in (same for same in _gather(index.classes, spelling_key).values() if len(same) > 1):
        print(f"Note           These count as different classes: {', '.join(names)}")
    unless = " but the official ones" * (index.is_published and any(video.official for video in index.videos))
    _print_list(
        f"Duplicates     {{}} set(s) of videos that show the same pictures, each kept on one side of any split{unless}",
        [
            " = ".join(video.name for video in same) + (" (the labels differ)" * (len({v.label for v in same}) > 1))
            for number, same in _gather(videos, lambda video: video.copy_set).items()
            if number is not None
        ],
    )
    _print_list("Skipped        {} video(s)", [f"{video.name}: {video.reason}" for video in index.skipped])
    if partial := [f"{video.name}: {video.problem}" for video in index.videos if video.problem]:
        _print_list("Incomplete     {} video(s) lack a stream or some frames", partial)


def _print_classes(index: Index) -> None:
    family = dict(zip((video.name for video in index.videos), families(index.videos), strict=True))

    def row(name: str, videos: Sequence[StoredVideo]) -> list[object]:
        seconds = [max(video.lengths.values()) / index.fps for video in videos]
        groups = len({family[video.name] for video in videos}) if all(video.group for video in videos) else "?"
        return [name, f"{len(videos):,}", groups, *(f"{of(seconds):.1f} s" for of in (min, statistics.median, max))]

    by_label = _gather(index.videos, lambda video: video.label)
    rows = [row(f"{number:>2} {label}", by_label[label]) for number, label in enumerate(index.classes, 1)]
    print_table(["Class", "Videos", "Groups", "Shortest", "Median", "Longest"], [*rows, row("(all)", index.videos)])


def _gather(items: Iterable[Any], key: Callable[[Any], Hashable]) -> dict[Hashable, list[Any]]:
    gathered: dict[Hashable, list[Any]] = {}
    for item in items:
        gathered.setdefault(key(item), []).append(item)
    return gathered


def _print_list(heading: str, lines: list[str]) -> None:
    print(heading.format(len(lines)) if lines else f"{heading.split()[0]:<15}none")
    for line in lines[:_MOST_LISTED]:
        print(f"  {line}")
    if len(lines) > _MOST_LISTED:
        print(f"  and {len(lines) - _MOST_LISTED} more; see {Index.FILE}")
