"""Whether videos to be scored have shaped a run: themselves, as copies, or through their recording or group."""

import operator
from collections.abc import Callable, Sequence
from pathlib import Path

from harjax.data.copies import copy_sets
from harjax.data.index import Index, StoredVideo, VideoInfo
from harjax.data.protocols import is_leaking, published_training
from harjax.data.records import Dataset
from harjax.data.signatures import Signatures, read_signatures, write_signatures
from harjax.errors import HarjaxError, first_few
from harjax.runs.own_data import find_own_data
from harjax.runs.run import Run

SIGNATURES = "signatures.npz"  # in a run, of the videos that it has seen


def find_leak(
    seen: Sequence[VideoInfo],
    videos: Sequence[StoredVideo],
    index: Index,
    protocol: str = "",
    fold: int = 1,
    as_spelt: bool = False,
) -> str | None:
    """Which of `videos` a run has `seen`, under any name. `protocol` and `fold` are those that test them, if any.

    Unless the protocol is labelled as leaking, that takes in the rest of each recording and of each group,
    by what the run knew and by what `index` has learnt since.
    """
    strict = _unpublished(seen, index, protocol, fold)
    contents = {video.content for video in strict}
    hashes = {sha256 for video in strict for sha256 in video.hashes}
    known = (*seen, *(video for video in index.videos if hashes.intersection(video.hashes)))
    groups_of = operator.attrgetter("groups_as_spelt" if as_spelt else "groups")
    groups = {group for video in known for group in groups_of(video)}
    leaks = {"were used to train it": [video.name for video in videos if video.content in contents]}
    if not is_leaking(protocol):
        leaks["come from recordings that it trained on"] = [v.name for v in videos if hashes.intersection(v.hashes)]
        leaks["share a group with its training videos"] = [v.name for v in videos if groups_of(v) & groups]
    for why, names in leaks.items():
        if names:
            is_by_name = not protocol and "group" in why
            advice = "; if an unrelated list only names its groups alike, prepare it with --group-prefix" * is_by_name
            return f"{len(names)} of the {len(videos)} videos {why} ({first_few(names)}){advice}"
    return None


def find_copied_leak(
    seen: Sequence[VideoInfo],
    signatures: Callable[[], Signatures],
    videos: Sequence[StoredVideo],
    dataset: Dataset,
    protocol: str = "",
    fold: int = 1,
) -> str | None:
    """As `find_leak`, for copies. `signatures` gives those of `seen`."""
    seen = _unpublished(seen, dataset.index, protocol, fold)
    if copies := find_copies(seen, signatures, videos, dataset):
        return f"{len(copies)} of the {len(videos)} videos are copies of ones that it trained on ({first_few(copies)})"
    return None


def find_copies(
    seen: Sequence[VideoInfo], signatures: Callable[[], Signatures], videos: Sequence[StoredVideo], dataset: Dataset
) -> list[str]:
    """Names each of `videos` that shows the pictures of one that was `seen`, and that one."""
    if not seen:
        return []
    sets = {video.content: video.copy_set for video in dataset.index_with_copies.videos}
    originals = {sets[video.content]: video.name for video in seen if sets.get(video.content) is not None}
    found = {video.name: originals[sets[video.content]] for video in videos if sets[video.content] in originals}
    if elsewhere := [video for video in seen if video.content not in sets]:
        numbers = copy_sets([*elsewhere, *videos], signatures() | dataset.signatures)
        originals = {
            number: video.name for video, number in zip(elsewhere, numbers, strict=False) if number is not None
        }
        pairs = zip(videos, numbers[len(elsewhere) :], strict=True)
        found |= {video.name: originals[number] for video, number in pairs if number in originals}
    return [f"{name} of {original}" for name, original in found.items()]


def keep_signatures(run: Run, directory: Path, signatures: Callable[[], Signatures]) -> None:
    """Stores those of the videos that a run has seen, so that it knows their copies wherever it is taken."""
    if read_signatures(directory / SIGNATURES) is None:
        known = signatures()
        write_signatures(directory / SIGNATURES, {key: known[key] for v in run.seen if (key := v.content_key) in known})


def seen_signatures(run: Run, directory: Path) -> Signatures:
    """A run that lacks its own, as one from before format version 3 does, takes them from its data if that is there."""
    if (stored := read_signatures(directory / SIGNATURES)) is not None:
        return stored
    try:
        return Dataset(find_own_data(run, directory)).signatures
    except HarjaxError:
        return {}


def _unpublished(seen: Sequence[VideoInfo], index: Index, protocol: str, fold: int) -> list[VideoInfo]:
    """Less those that a published fold gives for training, whatever they show."""
    listed = {(video.name, video.content) for video in published_training(index, protocol, fold)}
    return [video for video in seen if (video.name, video.content) not in listed]
