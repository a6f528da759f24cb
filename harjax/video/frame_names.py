"""Which of a folder's images are a clip's frames, and in what order, going by their names."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".apng", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}

_FLOW_FOLDER = re.compile(r"(optical|opt|tvl1)?[-_ ]?flows?([-_ ]?[xyuv])?", re.IGNORECASE)
_FLOW = re.compile(r"(?<![a-z])(optical|opt)?flow")
_AXIS = re.compile(r"(?<![a-z])(?:flow)?[xyuv](?![a-z])")
_OTHER_AXIS = str.maketrans("xyuv", "yxvu")
_NUMBER = re.compile(r"(?:(?:^|(?<=[_ ]))-)?\d+")
_MINUS = re.compile(r"(^|[_ ])-\d")
_DECIMAL = re.compile(r"(\d+)[.,](\d+)(?![.,]?\d)")
_YEAR_LAST = re.compile(r"(?<!\d)(\d\d?)([-._])(\d\d?)\2((?:19|20)\d\d)(?!\d)")
_TWELVE_HOURS = re.compile(r"(?<!\d)(0?\d|1[0-2])(([-._:])\d\d(?:\3\d\d)?(?:[-._:,]\d{3,6})?)[-_\s]?([ap])m(?![a-z])")


def natural_order(name: str) -> str:
    """A key that sorts names as people number them: 9 before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def frames_among(images: Sequence[Path]) -> list[Path]:
    """One folder's images, in order, less optical flow and any cover picture beside numbered frames."""
    if not images or _FLOW_FOLDER.fullmatch(images[0].parent.name):
        return []
    series = {path: _series(path.stem) for path in images}
    counts = Counter(series.values())
    flow = {name for name in counts if _is_flow(name, counts)}
    others = [name for name in counts if name not in flow]
    flow |= {name for name in others if _FLOW.search(name) and not all(map(_FLOW.search, others))}
    numbered = [name for name in counts if "#" in name and counts[name] > 1]
    # `frame.png` is the first of `frame (1).png` and `frame (2).png`.
    covers = {name for name in counts if "#" not in name and numbered and not numbered[0].startswith(name)}
    return _in_order([path for path in images if series[path] not in flow and series[path] not in covers])


def second_series(frames: Sequence[Path]) -> tuple[Path, Path] | None:
    """Two images for one moment, if the folder holds two series that run side by side, as of colour and depth."""
    firsts: dict[tuple[str, ...], Path] = {}
    pairs = []
    for path in frames:
        if numbers := tuple(re.findall(r"\d+", path.stem)):
            first = firsts.setdefault(numbers, path)
            if (_series(first.stem), first.suffix) != (_series(path.stem), path.suffix):
                pairs.append((first, path))
    return pairs[0] if len(pairs) > 1 and len(pairs) >= len(firsts) / 2 > 0.5 else None


def _series(stem: str) -> str:
    return _NUMBER.sub("#", _TWELVE_HOURS.sub("#", stem.lower()))


def _is_flow(name: str, names: Iterable[str]) -> bool:
    """Flow comes as a pair of series, for x and y or for u and v."""
    twins = (
        f"{name[: axis.end() - 1]}{axis[0][-1].translate(_OTHER_AXIS)}{name[axis.end() :]}"
        for axis in _AXIS.finditer(name)
    )
    return "#" in name and (any(twin in names for twin in twins) or bool(re.match(r"flow_[xy]_", name)))


def _in_order(images: Sequence[Path]) -> list[Path]:
    stems = [path.stem.lower() for path in images]
    fractions = {match[2] for stem in stems for match in _DECIMAL.finditer(stem)}
    are_decimals = not _are_counted(fractions, stems)
    is_signed = not all(_MINUS.search(stem) for stem in stems)  # a dash in every name is no minus
    is_day_first = not any(int(match[3]) > 12 for stem in stems for match in _YEAR_LAST.finditer(stem))
    width = max(map(len, fractions), default=0)

    def number(text: str) -> Decimal:
        whole, _, fraction = text.lstrip("" if is_signed else "-").replace(",", ".").partition(".")
        return Decimal(f"{whole}.{fraction if are_decimals else fraction.zfill(width)}")

    def parts(stem: str) -> list[str | Decimal]:
        stem = _YEAR_LAST.sub(r"\4/\3/\1" if is_day_first else r"\4/\1/\3", stem)
        stem = _TWELVE_HOURS.sub(lambda match: f"{int(match[1]) % 12 + 12 * (match[4] == 'p')}{match[2]}", stem)
        pieces = re.split(rf"({_NUMBER.pattern}(?:[.,]\d+(?![.,]?\d))?)", stem)
        return [number(piece) if place % 2 else piece for place, piece in enumerate(pieces)]

    keys = [parts(stem) for stem in stems]
    # A word that changes along one run of numbers, as in walk_1 and fall_2, does not set the order.
    numbers = [key[1::2] for key in keys]
    if len(set(map(tuple, numbers))) == len(keys) and len(set(map(len, numbers))) == 1:
        keys = numbers
    return [path for _, path in sorted(zip(keys, images, strict=True))]


def _are_counted(fractions: set[str], stems: Sequence[str]) -> bool:
    """0.25 comes before 0.5, but nobody writes times as 1.9 and 1.10, or as 1.1, 1.6 and 1.11."""
    steps = {second - first for first, second in itertools.pairwise(sorted(map(int, fractions)))}
    are_even = len(fractions) > 2 and len(steps) == 1 and len({_DECIMAL.sub(r"\1", stem) for stem in stems}) == 1
    return are_even or any(len(digits) > 1 and digits.endswith("0") for digits in fractions)
