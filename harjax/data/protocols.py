"""Folds as lists over the index. A group, or a file's content, never stands on both sides."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.cluster.hierarchy import DisjointSet

from harjax.data.index import Index, SkippedVideo, StoredVideo, VideoInfo
from harjax.errors import HarjaxError, first_few, unknown_name
from harjax.progress import note

PROTOCOLS = ("official", "grouped", "by-video")
_DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Split:
    protocol: str
    fold: int
    train: tuple[StoredVideo, ...]
    test: tuple[StoredVideo, ...]
    unreadable: tuple[SkippedVideo, ...]  # what the test side would or might have held too


def default_protocol(index: Index) -> str:
    if any(video.official for video in index.videos):
        return "official"
    return "grouped" if all(video.group for video in index.videos) else "by-video"


def make_split(index: Index, protocol: str | None = None, fold: int = 1) -> Split:
    protocol = protocol or default_protocol(index)
    name, colon, number = protocol.partition(":")
    if name not in PROTOCOLS:
        raise unknown_name("protocol", name, PROTOCOLS)
    if colon and (name == "official" or not number.isdecimal() or int(number) < 2):
        raise HarjaxError(f"Protocol '{protocol}': only grouped and by-video take a number, of 2 folds or more.")
    split = _official(index, fold) if name == "official" else _k_fold(index, name, int(number or 0), fold)
    for side, videos in (("training", split.train), ("test", split.test)):
        if not videos:
            hint = " Try --protocol grouped." if name == "official" else ""
            raise HarjaxError(f"Fold {fold} of protocol {split.protocol} has no {side} videos here.{hint}")
    return split


def _official(index: Index, fold: int) -> Split:
    folds = max(len(video.official) for video in index.videos)
    if not folds:
        raise HarjaxError(f"This dataset has no official folds. Use --protocol {default_protocol(index)}.")
    _check_fold(fold, folds, "official")

    def is_on(side: str, video: VideoInfo) -> bool:
        return video.official[fold - 1 : fold] == (side,)

    families = dict(zip(index.videos, _families(index.videos), strict=True))
    test = tuple(video for video in index.videos if is_on("test", video))
    tested = {families[video] for video in test}
    listed = [video for video in index.videos if is_on("train", video)]
    # The test list is what makes scores comparable, so it is the training side that gives way.
    if leaks := [video.name for video in listed if families[video] in tested]:
        note(f"Not training on {len(leaks)} video(s) with a test video's content or group: {first_few(leaks)}")
    train = tuple(video for video in listed if families[video] not in tested)
    return Split("official", fold, train, test, tuple(video for video in index.skipped if is_on("test", video)))


def _k_fold(index: Index, name: str, folds: int, fold: int) -> Split:
    """Stratified folds. `by-video` differs only in its name: it too keeps together whatever is known to be."""
    from sklearn.model_selection import StratifiedGroupKFold  # a second to import, and rarely needed

    if name == "grouped" and not all(video.group for video in index.videos):
        raise HarjaxError("Not all of these videos have a known group. Use --protocol by-video.")
    families, labels = _families(index.videos), [video.label for video in index.videos]
    most = max(Counter(label for label, _ in set(zip(labels, families, strict=True))).values())
    folds = folds or max(2, min(_DEFAULT_FOLDS, most))
    if folds > most:
        unit = "groups" if name == "grouped" else "different videos"
        raise HarjaxError(f"{folds} folds need {folds} {unit} of a class, and no class has more than {most}.")
    _check_fold(fold, folds, f"{name}:{folds}")
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about classes with few videos
        train, test = list(StratifiedGroupKFold(folds).split(labels, labels, families))[fold - 1]
    sides = (tuple(index.videos[place] for place in places) for places in (train, test))
    return Split(f"{name}:{folds}", fold, next(sides), next(sides), index.skipped)


def _check_fold(fold: int, folds: int, protocol: str) -> None:
    if not 1 <= fold <= folds:
        raise HarjaxError(f"There is no fold {fold}: protocol {protocol} has folds 1 to {folds}.")


def _families(videos: Sequence[VideoInfo]) -> list[str]:
    """Names each video's family: all that a chain of shared groups or identical files links it to.

    The name is the family's least content hash, so that folds are shuffled and yet ignore file names.
    """
    links: DisjointSet = DisjointSet(video.sha256 for video in videos)
    first_of_group: dict[str, str] = {}
    for video in videos:
        if video.group:
            links.merge(video.sha256, first_of_group.setdefault(video.group, video.sha256))
    names = {member: least for family in links.subsets() for least in [min(family)] for member in family}
    return [names[video.sha256] for video in videos]
