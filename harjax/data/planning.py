"""Turns a builder's listing into a plan, and tells two plans apart."""

import functools
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from harjax.data.cutting import Recording
from harjax.data.index import Plan, VideoInfo
from harjax.data.protocols import best_protocol
from harjax.data.sources import Listing, Sample, as_text
from harjax.errors import HarjaxError, changed_values, first_few
from harjax.process import usable_cores
from harjax.progress import progress_bar
from harjax.video.footage import Footage, VideoError
from harjax.video.pairing import FrameTimes, frame_times
from harjax.video.timing import commonest_rate


@dataclass(frozen=True)
class _Inspection:
    sha256: str | None
    rate: float | None = None
    error: VideoError | None = None


def make_plan(dataset: str, listing: Listing, fps: float | None, short_side: int) -> tuple[Plan, list[Recording]]:
    """Reads every source once, to hash it and learn its frame rate. The order of the listing does not matter."""
    samples = _named_apart(listing.samples)
    found = _inspect_all(list(dict.fromkeys(footage for sample in samples for footage in sample.streams.values())))
    fps = fps or commonest_rate([inspection.rate for inspection in found.values() if inspection.rate])
    samples = _in_seconds(samples, found, fps)
    videos: list[VideoInfo] = []
    cuts: dict[tuple[Footage, ...], list[tuple[Sample, VideoInfo]]] = {}
    for sample in samples:
        footages = tuple(sample.streams.values())
        videos.append(sample.describe([sha256 for footage in footages if (sha256 := found[footage].sha256)]))
        cuts.setdefault(footages, []).append((sample, videos[-1]))
    plan = Plan(
        dataset=dataset,
        fps=fps,
        short_side=short_side,
        protocol=listing.protocol or best_protocol(videos),
        caveats=tuple(listing.caveats),
        videos=tuple(videos),
    )
    recordings = [
        Recording(cut[0][0].streams, [video for _, video in cut], [sample.origin for sample, _ in cut])
        for cut in cuts.values()
    ]
    return plan, recordings


def _named_apart(samples: Sequence[Sample]) -> list[Sample]:
    """Sorted by name. Two sources may each hold a walk/1.mp4, and then the second is walk/1.mp4 (2)."""
    uses: Counter[str] = Counter()
    named = []
    for sample in sorted(samples, key=lambda sample: (as_text(sample.name), sample.path)):
        name = as_text(sample.name)
        uses[name] += 1
        named.append(replace(sample, name=name if uses[name] == 1 else f"{name} ({uses[name]})"))
    return sorted(named, key=lambda sample: sample.name)


def _in_seconds(samples: Sequence[Sample], found: dict[Footage, _Inspection], fps: float) -> list[Sample]:
    """Gives each sample that is cut by frame numbers the span in which those frames are shown."""

    @functools.cache
    def times_of(footage: Footage) -> FrameTimes:
        if rate := found[footage].rate:
            with suppress(VideoError):  # which is reported when the footage is decoded
                return frame_times(footage)
        return FrameTimes((), rate)

    def with_span(sample: Sample) -> Sample:
        if not sample.frames:
            return sample
        times, (first, end) = times_of(next(iter(sample.streams.values()))), sample.frames
        return replace(sample, span=(round(times.of(first, fps), 6), end and round(times.of(end, fps), 6)))

    return [*map(with_span, samples)]


def _inspect_all(footages: Sequence[Footage]) -> dict[Footage, _Inspection]:
    found = {}
    with progress_bar("Reading", len(footages)) as advance, ThreadPoolExecutor(usable_cores()) as pool:
        for footage, inspection in zip(footages, pool.map(_inspect, footages), strict=True):
            found[footage] = inspection
            advance()
    if all(inspection.error for inspection in found.values()):
        errors = [str(inspection.error) for inspection in found.values()]
        raise HarjaxError("\n".join([f"None of the {len(errors)} video(s) can be used.", *errors[:5]]))
    return found


def _inspect(footage: Footage) -> _Inspection:
    sha256 = None
    try:
        sha256 = footage.sha256()
        with footage.open() as reader:
            return _Inspection(sha256, reader.rate)
    except VideoError as error:
        return _Inspection(sha256, error=error)


def changes(old: Plan, new: Plan) -> list[str]:
    before, after = ({video.name: video for video in plan.videos} for plan in (old, new))
    kept = [(before[name], video) for name, video in after.items() if name in before]
    names = {
        "new": [name for name in after if name not in before],
        "gone": [name for name in before if name not in after],
        "changed": [was.name for was, now in kept if was.content != now.content],
        "with another label, group or split": [a.name for a, b in kept if a != b and a.content == b.content],
    }
    options = ({"--dataset": plan.dataset, "--fps": plan.fps, "--short-side": plan.short_side} for plan in (old, new))
    return [
        *changed_values(*options),
        *(["its notes on the scores differ"] if old.caveats != new.caveats and not any(names.values()) else []),
        *(f"{len(found)} video(s) {kind}: {first_few(found)}" for kind, found in names.items() if found),
    ]
