"""Groups: when two names mean the same one, and the sets that shared groups join."""

import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_OF_A_RECORDING = re.compile(r"recording/[0-9a-f]{16}")


def recording_group(sha256: str) -> str:
    """For segments whose list gives no group. It says nothing of who or where they show."""
    return f"recording/{sha256[:16]}"


def is_known(group: str | None) -> bool:
    return bool(group) and not _OF_A_RECORDING.fullmatch(group or "")


@functools.lru_cache(1 << 16)
def spelling_key(name: str) -> str:
    """Equal for 01, 1 and 1.0, as spreadsheets respell a number, and for P01, p1 and P_1."""
    if _OF_A_RECORDING.fullmatch(name):
        return name
    name = unicodedata.normalize("NFKC", name).casefold()
    name = re.sub(r"(?<![^/])'(?=\d)", "", name)  # which keeps a number as text in Excel
    name = re.sub(r"(?<![^/])(\d+)[.,](\d*?)0*$", lambda number: f"{number[1]}.{number[2]}".rstrip("."), name)
    name = re.sub(r"(?<![\d.])0+(?=\d)", "", name)
    return re.sub(r"(?<=[^\W\d_])[-_ ]+(?=\d)", "", name)


def components(count: int, links: Sequence[tuple[int, int]]) -> list[int]:
    """Numbers `count` items, alike for those that a chain of `links` joins.

    SciPy does this too, but importing it would add a tenth to a small dataset's `prepare`.
    """
    roots, ends = np.arange(count), np.array(links, int).reshape(-1, 2)
    while (roots[ends[:, 0]] != roots[ends[:, 1]]).any():
        np.minimum.at(roots, roots[ends].max(axis=1), roots[ends].min(axis=1))
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1].tolist()
