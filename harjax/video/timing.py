"""The one clock, which is a player's: timestamps as files really have them, and the change to another frame rate."""

import heapq
import itertools
import math
import statistics
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

Frame = TypeVar("Frame")

DEFAULT_FPS = 25.0  # for footage that states no rate
MAX_DEFAULT_FPS = 30.0
LONGEST_PAUSE = 60.0  # seconds for which a frame is held; a longer pause would fill a clip with it
LONGEST_STEP = 86_400.0  # seconds between two timestamps; a longer step is a clock being set
_REORDER_DEPTH = 16  # the most that H.264 and HEVC allow
_BURST_GAP, _BETWEEN_BURSTS = 1 / 250, 2.0  # seconds


def repair_times(
    stamped: Iterable[tuple[float | None, Frame]],
    rate: float,
    origin: float | None = None,
    longest_step: float = LONGEST_STEP,
    in_order: bool = False,
) -> Iterator[tuple[float, Frame]]:
    """Keeps the frames' order, and gives them times that never fall, in seconds from `origin` or the first frame.

    Timestamps that are known to be `in_order` need no frames held back to sort them.
    """
    time, shift, previous = 0.0, 0.0, None
    for stamp, frame in sort_stamps(stamped, rate, 0 if in_order else _REORDER_DEPTH):
        if previous is None:
            time = stamp - origin if origin is not None and 0 < stamp - origin <= longest_step else 0.0
            shift = time - stamp
        elif 0 < stamp - previous <= longest_step:
            time = max(time, stamp + shift)
        else:
            time += 1 / rate
            if stamp != previous:  # a repeated stamp must not delay all that follows
                shift = time - stamp
        previous = stamp
        yield time, frame


def sort_stamps(
    stamped: Iterable[tuple[float | None, Frame]], rate: float, depth: int = _REORDER_DEPTH
) -> Iterator[tuple[float, Frame]]:
    """Many AVIs give frames in the right order under timestamps in the order of decoding."""
    stamps: list[float] = []
    frames: deque[Frame] = deque()
    latest, released = -1 / rate, -math.inf
    for stamp, frame in stamped:
        latest = latest + 1 / rate if stamp is None else stamp
        clock_restarted = bool(stamps) and latest < max(released, stamps[0] - _REORDER_DEPTH / rate)
        while len(frames) > (0 if clock_restarted else depth):
            yield (released := heapq.heappop(stamps)), frames.popleft()
        if clock_restarted:
            released = -math.inf
        heapq.heappush(stamps, latest)
        frames.append(frame)
    yield from zip(sorted(stamps), frames, strict=True)


def measure_rate(gaps: Sequence[float] | np.ndarray, stated: Sequence[float] = (), precision: float = 0.0) -> float:
    """The frame rate that the usual gap between frames gives, so that pauses and dropped frames do not lower it.

    A `stated` rate that agrees is preferred, as timestamps are rounded to `precision`. All times are in seconds.
    """
    steps = np.array(gaps, float)
    steps = steps[(steps >= 0) & (steps <= LONGEST_PAUSE)]
    if len(steps):
        median = np.sort(steps)[(len(steps) - 1) // 2]
        # Frames that were stamped as they arrived come in bursts, and only their mean spacing tells the rate.
        steps = steps[steps <= _BETWEEN_BURSTS] if median < _BURST_GAP else steps[abs(steps / median - 1) < 0.6]
    if not steps.any() or not is_frame_rate(rate := round(1 / float(steps.mean()), 3)):
        return next(iter(stated), DEFAULT_FPS)
    error = 0.01 + min(0.04, precision / steps.sum()) + steps.std() / steps.mean() / math.sqrt(len(steps))
    return next((float(each) for each in (*stated, round(rate)) if abs(each / rate - 1) <= error), rate)


def resample(timed: Iterable[tuple[float, Frame]], rate: float | None, fps: float) -> Iterator[tuple[int, Frame]]:
    """Each tick of a clock of `fps` that has a frame on show, with that frame.

    The ticks before the first frame have none, nor have those of a pause of over `LONGEST_PAUSE`. `rate` is the
    source's usual frame rate. Frames that have no rate get a tick each.
    """
    frames = iter(timed)
    if rate is None:
        yield from enumerate(frame for _, frame in frames)
        return
    if (first := next(frames, None)) is None:
        return
    # Looking almost half a frame ahead picks the nearest frame, and forgives rounded timestamps.
    lead, start, tick = 0.49 / max(rate, fps), first[0], 0
    first_tick = tick_at(start, start, fps)
    for (time, frame), (following, _) in itertools.pairwise(itertools.chain([first], frames, [(math.inf, first[1])])):
        until = following if following - time <= LONGEST_PAUSE else min(following, time + 1 / rate)
        while tick / fps + lead < until - start:
            yield first_tick + tick, frame
            tick += 1
        if until < following < math.inf:
            tick = max(tick, math.ceil((following - start - lead) * fps))


def tick_at(seconds: float, start: float, fps: float) -> int:
    """The tick of `resample` that is nearest a time. Its ticks are in step with the first frame, shown at `start`."""
    return round(start * fps) + round((seconds - start) * fps)


def steady(frames: Iterable[Frame], rate: float | None) -> Iterator[tuple[float, Frame]]:
    """Evenly spaced frames, with their times."""
    return ((place / (rate or DEFAULT_FPS), frame) for place, frame in enumerate(frames))


def resample_steady(frames: Iterable[Frame], rate: float, fps: float) -> Iterator[Frame]:
    return (frame for _, frame in resample(steady(frames, rate), rate, fps))


def commonest_rate(rates: Sequence[float]) -> float:
    """Rates that round alike count together, as phones record 29.98, 30.01 and so on. A tie takes the higher."""
    rates = rates or [DEFAULT_FPS]
    commonest = max(statistics.multimode(round(rate) for rate in rates))
    return min(statistics.median_low(rate for rate in rates if round(rate) == commonest), MAX_DEFAULT_FPS)


def is_frame_rate(fps: float) -> bool:
    return math.isfinite(fps) and 0 < fps <= 1000
