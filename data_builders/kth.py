"""KTH (Schüldt, Laptev and Caputo, 2004). A group is a subject, and the samples are the listed frame ranges."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harjax.data.index import Side
from harjax.data.sources import Listing, Sample
from harjax.data_builders.published import Identity, PublishedBuilder, beside, listed_but_absent
from harjax.errors import HarjaxError
from harjax.storage import read_text

_CLASSES = ("boxing", "handclapping", "handwaving", "jogging", "running", "walking")
_CLIP = re.compile(rf"person(?P<subject>\d\d)_(?P<label>{'|'.join(_CLASSES)})_d[1-4]")
_RANGES_LINE = re.compile(rf"(?P<clip>{_CLIP.pattern})\s+frames(?P<ranges>(\s*\d+\s*-\s*\d+\b\s*,?)+)")
_RANGES = "00sequences.txt"
_FPS = 25
_TRAIN, _VALIDATION = range(11, 19), (1, 4, 19, 20, 21, 23, 24, 25)


class HarjaxKth(PublishedBuilder):
    """KTH, with its official split by subject."""

    TITLE, CLASSES, PROTOCOL = "KTH", _CLASSES, "official"
    HOMEPAGE = "https://www.csc.kth.se/cvap/actions/"
    LAYOUT = f"person<NN>_<class>_d<N>_uncomp.avi, in class folders or not\n{_RANGES}"

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        if not (match := _CLIP.match(path.stem)):
            return None
        subject = int(match["subject"])
        side: Side = "train" if subject in _TRAIN else "validation" if subject in _VALIDATION else "test"
        return Identity(match["label"], f"kth/person{match['subject']}", (side,))

    @classmethod
    def files_beside(cls, sources: Sequence[Path]) -> list[Path]:
        return beside(sources, _RANGES)

    @classmethod
    def arrange(cls, clips: list[Sample], files: Sequence[Path]) -> Listing:
        if not (path := next((path for path in files if path.name == _RANGES), None)):
            return Listing(clips, caveats=[f"without {_RANGES}, whole videos stand in for its frame ranges"])
        ranges = read_ranges(path)
        keys = [clip.path.stem.removesuffix("_uncomp") for clip in clips]
        samples = [
            replace(clip, name=f"{clip.name} frames {first}-{last}", span=((first - 1) / _FPS, last / _FPS))
            for clip, key in zip(clips, keys, strict=True)
            for first, last in ranges.get(key, [])
        ]
        return Listing(samples, caveats=listed_but_absent(ranges, keys))


def read_ranges(path: Path) -> dict[str, list[tuple[int, int]]]:
    """Each clip's frame ranges, counted from 1 and inclusive. Lines of prose, and "*missing*" ones, are passed over."""
    ranges = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if "*missing*" in line or not (_CLIP.match(line.strip()) or re.match(r"\s*\S+\s+frames\s+\d+\s*-", line)):
            continue
        match = _RANGES_LINE.fullmatch(line.strip())
        found = [(int(a), int(b)) for a, b in re.findall(r"(\d+)\s*-\s*(\d+)", match["ranges"] if match else "")]
        if not match or any(not 0 < first <= last for first, last in found):
            expected = "person01_boxing_d1 frames 1-95, 96-185"
            raise HarjaxError(f"{path}, line {number}: expected a line like '{expected}', not {line[:80]!r}.")
        ranges[match["clip"]] = found
    return ranges
