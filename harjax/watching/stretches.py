"""A recording, as stretches of unbroken footage and the gaps between them."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from harjax.watching.feed import Ticks

# As `Ticks`, with None for a frame that cannot be decoded.
SourceTicks = Iterator[tuple[int, Callable[[], np.ndarray] | None]]

NOT_STARTED = "the pictures have not started"
PAUSED = "the recording is paused"
DAMAGED = "the recording is damaged here"


class Stretch(NamedTuple):
    start: int
    ticks: Ticks  # counted from `start`, and to be used up before the next is asked for


class Gap(NamedTuple):
    start: int
    end: int
    reason: str


def split_at_gaps(ticks: SourceTicks) -> Iterator[Stretch | Gap]:
    """No window spans a gap, so what happens on either side of one is never mixed."""
    end = 0

    def from_start(run: SourceTicks, start: int) -> SourceTicks:
        nonlocal end
        for tick, picture in run:
            end = tick + 1
            yield tick - start, picture

    # Within a run, ticks rise as fast as their count does.
    count = itertools.count()
    for (_, is_damaged), run in itertools.groupby(ticks, lambda each: (each[0] - next(count), each[1] is None)):
        start, _ = first = next(run)
        if start > end:
            yield Gap(end, start, PAUSED if end else NOT_STARTED)
        rest = from_start(itertools.chain([first], run), start)  # noqa: B031  it goes on where `next` left it
        yield Gap(start, start + sum(1 for _ in rest), DAMAGED) if is_damaged else Stretch(start, cast(Ticks, rest))
