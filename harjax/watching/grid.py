"""Where the sliding windows lie, and which frames they take."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Grid:
    """Window number k covers `length` frames from k x `hop`, and takes those at `offsets` from its start."""

    length: int
    hop: int
    offsets: tuple[int, ...]

    @classmethod
    def near(cls, length: float, hop: float, unit: float, sampled: Callable[[int], Sequence[int]]) -> Self:
        """The nearest on which overlapping windows take the same frames. `unit` is a length that samples evenly."""
        share = hop / length
        length = -int(-max(1, round(length / unit)) * unit // 1)
        offsets = sampled(length)
        taken = set(offsets)

        def wastes(step: int) -> bool:
            fresh = sum(offset + step not in taken for offset in offsets)
            return fresh > 1.05 * step * len(offsets) / length

        steps = sorted(range(1, length + 1), key=lambda step: abs(step - share * length))
        return cls(length, next(step for step in steps if not wastes(step)), tuple(offsets))

    def frames(self, window: int) -> list[int]:
        return [window * self.hop + offset for offset in self.offsets]

    def complete(self, ticks: int) -> int:
        """How many windows lie within that many frames."""
        return max(0, (ticks - self.length) // self.hop + 1)

    def takes(self, tick: int) -> bool:
        return tick >= self._first.get(tick % self.hop, tick + 1)

    @functools.cached_property
    def _first(self) -> dict[int, int]:
        return {offset % self.hop: offset for offset in reversed(self.offsets)}
