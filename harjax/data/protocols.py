"""Folds as lists over the index. A group, a recording or a set of copies stays on one side, except where noted."""

import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from harjax.data.groups import components
from harjax.data.index import Index, SkippedVideo, StoredVideo, VideoInfo
from harjax.errors import HarjaxError, first_few, unknown_name
from harjax.video.frame_names import natural_order

PROTOCOLS = ("official", "grouped", "leave-one-group-out", "by-video", "random")
ALL_DATA = "all-data"
_DEFAULT_FOLDS = 5
_DEFAULT_TEST_SHARE = 0.3

Videos = tuple[StoredVideo, ...]


@dataclass(frozen=True)
class Split:
    protocol: str
    fold: int
    train: Videos
    test: Videos
    unreadable: tuple[SkippedVideo, ...]  # what the test side would or might have held too
    withheld: Videos = ()  # listed for training, but with a test video's pictures or group

    @property
    def problem(self) -> str | None:
        """Why this fold cannot be trained and scored."""
        if not self.train and self.withheld:
            names = first_few([video.name for video in self.withheld])
            return f"has no training video that shares neither pictures nor group with its test side ({names})"
        if not self.train or not (self.test or self.protocol == ALL_DATA):
            return f"has no {'test' if self.train else 'training'} videos in this data"
        return None


def is_leaking(protocol: str) -> bool:
    return protocol.startswith("random")


def best_protocol(videos: Sequence[VideoInfo]) -> str:
    if any(video.official for video in videos):
        return "official"
    return "grouped" if all(video.group for video in videos) else "by-video"


def make_split(index: Index, protocol: str | None = None, fold: int = 1) -> Split:
    """One fold, counted from 1."""
    splits = make_splits(index, protocol)
    if not 1 <= fold <= len(splits):
        folds = f"folds 1 to {len(splits)}" if len(splits) > 1 else "one fold"
        raise HarjaxError(f"There is no fold {fold}: protocol {splits[0].protocol} has {folds}.")
    split = splits[fold - 1]
    if split.problem:
        raise HarjaxError(
            f"Fold {fold} of protocol {split.protocol} {split.problem}. Choose another --fold or --protocol."
        )
    return split


def make_splits(index: Index, protocol: str | None = None) -> list[Split]:
    """Every fold of a protocol, by default the dataset's own. Its name comes back with its number filled in."""
    protocol = protocol or index.protocol
    name, number = _parse(protocol)
    videos = index.videos
    if name == ALL_DATA:
        return [Split(ALL_DATA, 1, videos, (), ())]
    if name == "official":
        return list(_official(index))
    if name in ("grouped", "leave-one-group-out") and (unknown := [v.name for v in videos if not v.group]):
        raise HarjaxError(f"Protocol {name} needs groups, and {first_few(unknown)} have none. Use --protocol by-video.")
    if name == "leave-one-group-out":
        tests, title = _each_family(videos, _families_in(index)), name
    elif name == "random":
        number = number or _DEFAULT_TEST_SHARE
        units = _content_units(videos)
        tests = [_random_share(videos, units, number)] if number < 1 else _stratified(videos, units, int(number))
        title = f"random:{number:g} (leaking)"
    else:  # by-video too keeps together whatever is known to belong together
        tests = _stratified(videos, _family_hashes(videos, _families_in(index)), int(number))
        title = f"{name}:{len(tests)}"
    return [
        Split(
            title,
            fold,
            train=tuple(video for place, video in enumerate(videos) if place not in test),
            test=tuple(video for place, video in enumerate(videos) if place in test),
            unreadable=index.skipped,
        )
        for fold, test in enumerate(tests, start=1)
    ]


def _parse(protocol: str) -> tuple[str, float]:
    """The name and the number, which is 0 if there is none."""
    name, colon, number = protocol.removesuffix(" (leaking)").partition(":")
    if name not in (*PROTOCOLS, ALL_DATA):
        raise unknown_name("protocol", name, PROTOCOLS)
    is_folds = name in ("grouped", "by-video", "random") and number.isdecimal() and int(number) >= 2
    is_share = name == "random" and re.fullmatch(r"0?\.\d*[1-9]\d*", number)
    if colon and not (is_folds or is_share):
        raise HarjaxError(
            f"Protocol '{protocol}': grouped, by-video and random take a number of folds from 2, as grouped:5, "
            "and random also a test share, as random:0.3."
        )
    return name, float(number or 0)


def _official(index: Index) -> Iterator[Split]:
    folds = max(len(video.official) for video in index.videos)
    if not folds:
        raise HarjaxError(f"This dataset has no official folds. Its usual protocol is {index.protocol}.")
    placed = list(zip(index.videos, _families_in(index, is_official=True), strict=True))
    for fold in range(folds):
        test = [(video, family) for video, family in placed if video.official[fold] == "test"]
        listed = [(video, family) for video, family in placed if video.official[fold] == "train"]
        tested = {family for _, family in test}
        # The test list is what makes scores comparable, so it is the training side that gives way.
        yield Split(
            "official",
            fold + 1,
            train=tuple(video for video, family in listed if family not in tested),
            test=tuple(video for video, _ in test),
            unreadable=tuple(video for video in index.skipped if video.official[fold] == "test"),
            withheld=tuple(video for video, family in listed if family in tested),
        )


def published_training(index: Index, protocol: str, fold: int) -> list[StoredVideo]:
    """The videos that a published fold lets a run learn from, even if they are copies of its test videos."""
    if protocol != "official" or not index.is_published:
        return []
    return [video for video in index.videos if video.official[fold - 1 : fold] in (("train",), ("validation",))]


def _families_in(index: Index, is_official: bool = False) -> list[int]:
    if not index.knows_copies:  # work from before format version 3 must find the folds that it had
        return families(index.videos, as_spelt=True)
    return families(index.videos, by_content=not (is_official and index.is_published))


def _content_units(videos: Videos) -> list[str]:
    """Equal only for copies, and in no order that their names would give."""
    least: dict[int | None, str] = {}
    for video in videos:
        least[video.copy_set] = min(least.get(video.copy_set, "~"), _scrambled(video.content))
    return [_scrambled(video.content) if video.copy_set is None else least[video.copy_set] for video in videos]


def _each_family(videos: Videos, numbers: Sequence[int]) -> list[set[int]]:
    """In the order of their groups' names, with 9 before 10."""
    members: dict[int, set[int]] = {}
    for place, family in enumerate(numbers):
        members.setdefault(family, set()).add(place)
    _require_units(len(members), 2)
    return sorted(members.values(), key=lambda test: min(natural_order(videos[place].group or "") for place in test))


def _stratified(videos: Videos, units: Sequence[str], folds: int) -> list[set[int]]:
    from sklearn.model_selection import StratifiedGroupKFold  # a second to import, and not always needed

    labels = [video.label for video in videos]
    available = min(len(set(units)), max(Counter(labels).values()))
    folds = folds or max(2, min(_DEFAULT_FOLDS, available))
    _require_units(available, folds)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about classes with few videos
        return [set(test.tolist()) for _, test in StratifiedGroupKFold(folds).split(labels, labels, units)]


def _random_share(videos: Videos, units: Sequence[str], share: float) -> set[int]:
    """That share of each class, leaving it at least one video to train on."""
    by_class: dict[str, set[str]] = {}
    for video, unit in zip(videos, units, strict=True):
        by_class.setdefault(video.label, set()).add(unit)
    tested = {u for found in by_class.values() for u in sorted(found)[: min(round(share * len(found)), len(found) - 1)]}
    return {place for place, unit in enumerate(units) if unit in tested}


def _require_units(available: int, folds: int) -> None:
    if available < folds:
        raise HarjaxError(
            f"This data is too small for {folds} folds: it has only {available} independent group(s) or video(s) to "
            "a class. Add recordings, use fewer folds, or train with --all-data."
        )


def families(videos: Sequence[StoredVideo], by_content: bool = True, as_spelt: bool = False) -> list[int]:
    """Numbers each video's family: all that a chain of shared groups, shared recordings or copies links it to."""

    def marks(video: StoredVideo) -> Iterator[Hashable]:
        yield from (("group", group) for group in (video.groups_as_spelt if as_spelt else video.groups))
        if by_content:
            yield from video.hashes
            yield from () if video.copy_set is None else (video.copy_set,)

    first_with: dict[Hashable, int] = {}
    links = [(place, first_with.setdefault(mark, place)) for place, video in enumerate(videos) for mark in marks(video)]
    return components(len(videos), links)


def _family_hashes(videos: Videos, numbers: Sequence[int]) -> list[str]:
    """Each video's family by its least content hash, so that folds do not depend on file names."""
    least: dict[int, str] = {}
    for video, family in zip(videos, numbers, strict=True):
        least[family] = min(least.get(family, "~"), *video.hashes)
    return [least[family] for family in numbers]


def _scrambled(key: Hashable) -> str:
    """Sorting by this is a shuffle that needs no seed."""
    return hashlib.sha256(repr(key).encode()).hexdigest()
