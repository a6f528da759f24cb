"""Decoded frames, kept in the host's memory as far as they fit."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from harjax.data.decoders import Decoders
from harjax.data.table import FrameTable
from harjax.errors import HarjaxError

VARIABLE = "HARJAX_FRAME_MEMORY_GB"
_SHARE = 0.25  # of the machine's memory, by default


class FrameCache:
    """Keeps the table's first rows, up to `budget` bytes, each from the time that it is first asked for.

    Two threads that read the same frame write the same bytes, so there is no lock.
    """

    def __init__(self, table: FrameTable, decoders: Decoders, budget: int) -> None:
        self._decoders, example = decoders, table.example
        self._frames = np.empty((min(len(table), budget // example.nbytes), *example.shape), example.dtype)
        self._is_held = np.zeros(len(table), bool)

    def gather(self, rows: np.ndarray) -> np.ndarray:
        """`rows` of any shape give that many frames."""
        is_held = self._is_held[rows]
        if is_held.all():
            return self._frames.take(rows, axis=0)
        missing, places = np.unique(rows[~is_held], return_inverse=True)
        decoded, fitting = self._decoders.read(missing), np.searchsorted(missing, len(self._frames))
        self._frames[missing[:fitting]] = decoded[:fitting]
        self._is_held[missing[:fitting]] = True
        if not is_held.any():
            return decoded.take(places.reshape(rows.shape), axis=0)
        found = self._frames.take(np.where(is_held, rows, 0), axis=0)
        found[~is_held] = decoded[places]
        return found


def budget() -> int:
    """In bytes, for the whole machine."""
    if (given := gigabytes_in(VARIABLE)) is not None:
        return given
    return int(_SHARE * min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_job_limits(), math.inf))


def gigabytes_in(variable: str) -> int | None:
    """An environment variable's amount in bytes, if it is set."""
    if not (given := os.environ.get(variable)):
        return None
    try:
        return max(0, int(float(given) * 1e9))
    except (ValueError, OverflowError):
        raise HarjaxError(f"{variable} must be a number of gigabytes, not '{given}'.") from None


def _job_limits(root: Path = Path("/")) -> Iterator[int]:
    """A container or Slurm sets one on this process's control group, or on any above it."""
    listed = root / "proc/self/cgroup"
    for line in listed.read_text().splitlines() if listed.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for limit in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / limit).read_text())
