"""Finds the videos that show the same pictures, from their signatures.

Sorting all moments brings like ones together, under each of a few rotations of their bits. Only videos with such
neighbours are compared, at the shift that those suggest, so the work grows with the footage and not with its square.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from harjax.data.groups import components
from harjax.data.index import Index, VideoInfo
from harjax.data.signatures import RATE, SIGN_BITS, Signatures, differing_signs, levels

_ROTATIONS = range(0, 64, 8)
_NEIGHBOURS = (1, 2, 4)  # in the sorted order
_NEAR_BITS = 10  # that two moments may differ by, to suggest a shift
_LEAST_VOTES = 3  # for a shift; in much footage, lone moments are alike by chance
_LEAST_SECONDS = 0.5  # of movement in common
_LONG_OVERLAP = 2.0  # seconds of it, where neither video lies within the other
# The correlation that makes a copy, by the seconds of movement: a brief one repeats by chance.
_NEEDED_BY_SECONDS = ((0.5, 1.0, 2.0, 8.0), (0.94, 0.9, 0.85, 0.72))
# What is added to that, by the movement's level: compression disturbs a faint one more.
_ADDED_BY_LEVEL = ((3.0, 6.0, 7.0), (-0.1, 0.0, 0.04))


def with_copy_sets(index: Index, signatures: Signatures) -> Index:
    numbers = copy_sets(index.videos, signatures)
    videos = [
        video if number == video.copy_set else video.model_copy(update={"copy_set": number})
        for video, number in zip(index.videos, numbers, strict=True)
    ]
    return index.model_copy(update={"videos": tuple(videos), "knows_copies": True})


def copy_sets(videos: Sequence[VideoInfo], signatures: Signatures) -> list[int | None]:
    """A number for each video, which it shares with its copies and with theirs. None if it has none."""
    first_with: dict[str | int, int] = {}
    links, signed = [], {}
    for place, video in enumerate(videos):
        links.append((first_with.setdefault(key := video.content_key, place), place))
        if first_with[key] == place and (signature := signatures.get(key)):
            signed[place] = signature.moments
            if signature.digest:
                links.append((first_with.setdefault(signature.digest, place), place))
    places, moments = list(signed), list(signed.values())
    for first, second, shift in _candidates(moments).tolist():
        pair = places[first], places[second]
        # Segments of one recording are kept together as that, and may well repeat a movement.
        is_open = pair != links[-1] and videos[pair[0]].hashes != videos[pair[1]].hashes
        if is_open and margin(moments[first], moments[second], shift) >= 0:
            links.append(pair)
    numbers = components(len(videos), links)
    sizes = Counter(numbers)
    return [number if sizes[number] > 1 else None for number in numbers]


def margin(first: np.ndarray, second: np.ndarray, shift: int) -> float:
    """By how much the overlap's correlation exceeds what a copy needs, if `second` starts `shift` moments later."""
    shorter = min(len(first), len(second))
    first, second = first[max(0, shift) :], second[max(0, -shift) :]
    first, second = first[: len(second)], second[: len(first)]
    both = np.stack([levels(first), levels(second)])
    seconds = np.count_nonzero(both.min(0)) / RATE
    if seconds < (_LEAST_SECONDS if len(first) >= shorter - RATE // 10 else _LONG_OVERLAP):
        return -1.0
    # A moment weighs by the square of its change, but a hard cut no more than other lively ones.
    level = both.max(0)
    weights = 4.0 ** np.minimum(level, np.sort(level)[-max(len(level) // 5, RATE // 2)])
    # Two vectors differ in a random sign as often as their angle is a share of a half turn.
    correlation = np.cos(np.pi * np.average(differing_signs(first, second), weights=weights) / SIGN_BITS)
    weighed_seconds = weights.sum() / weights.max() / RATE
    added = np.interp(np.average(level, weights=weights), *_ADDED_BY_LEVEL) * min(1, weighed_seconds / _LONG_OVERLAP)
    return float(correlation - np.interp(weighed_seconds, *_NEEDED_BY_SECONDS) - added)


def _candidates(signatures: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of two places and a shift, in order."""
    starts = np.cumsum([0, *map(len, signatures)])
    moments = np.concatenate([np.zeros(0, np.uint64), *signatures])
    places = np.flatnonzero(levels(moments))
    moments, found = moments[places], []
    for bits in map(np.uint64, _ROTATIONS):
        order = np.argsort(moments << bits | moments >> (np.uint64(64) - bits), kind="stable")
        ordered = moments[order]
        for gap in _NEIGHBOURS:
            near = np.flatnonzero(differing_signs(ordered[:-gap], ordered[gap:]) <= _NEAR_BITS)
            pairs = np.sort(places[order[np.stack([near, near + gap])]], axis=0)
            owners = np.searchsorted(starts, pairs, side="right") - 1
            times = pairs - starts[owners]
            found.append(np.stack([*owners, times[0] - times[1]], axis=1)[owners[0] != owners[1]])
    rows, votes = np.unique(np.concatenate(found), axis=0, return_counts=True)
    return rows[votes >= _LEAST_VOTES]
