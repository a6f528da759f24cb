"""Windows' probabilities, smoothed over time and merged into segments."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from harjax.errors import NoAnswerError
from harjax.inference.model import Scored
from harjax.watching.grid import Grid

UNSURE = "no class reaches the threshold"
UNWATCHED = "it was not watched: the model was too slow, or the connection was lost"
_SURENESS = 4  # a window that straddles two actions is less sure than one that fits either, and must not blur them


@dataclass(frozen=True)
class Segment:
    """`probabilities` are the mean over the time in which its label led, and `confidence` is the greatest."""

    start: float
    end: float
    label: str | None
    confidence: float
    reason: str | None  # why there is no label
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Cell:
    """The frames from `start` to `end`, one hop, with the probabilities of the windows that cover them."""

    start: int
    end: int
    probabilities: np.ndarray
    reason: str | None  # why most of those windows had no answer


class Smoother:
    """A cell is the mean of the windows that cover it, each weighing more the nearer and the surer it is."""

    def __init__(self, grid: Grid, classes: int, start: int = 0) -> None:
        """The first window begins at the tick `start`."""
        self._grid, self._classes, self._next = grid, classes, start
        self._recent: deque[tuple[int, Scored | None]] = deque(maxlen=-(-grid.length // grid.hop))

    def add(self, scored: Scored | None) -> Cell:
        """The next window, or None if it was passed over. No later one covers the cell at its start."""
        start = self._next
        self._recent.append((start, scored.mean(0, dtype=np.float64) if isinstance(scored, np.ndarray) else scored))
        self._next += self._grid.hop
        return self._cell(start, start + self._grid.hop)

    def rest(self, end: int) -> Iterator[Cell]:
        """Once the video has ended. The last cell takes in any frames after the last window."""
        hop = self._grid.hop
        starts = range(self._next, self._next - hop + self._grid.length, hop)
        for start, stop in zip(starts, [*starts[1:], end], strict=False):
            yield self._cell(start, stop)

    def _cell(self, start: int, end: int) -> Cell:
        half, middle = self._grid.length / 2, start + self._grid.hop / 2
        covering = [
            (max(1 - abs(middle - first - half) / half, 0.05) ** 2, scored)
            for first, scored in self._recent
            if scored is not None and first + self._grid.length > start
        ]
        votes: dict[str | None, float] = {}
        for weight, scored in covering:
            reason = str(scored) if isinstance(scored, NoAnswerError) else None
            votes[reason] = votes.get(reason, 0) + weight
        if (reason := max(votes, key=votes.__getitem__, default=UNWATCHED)) is not None:
            return Cell(start, end, np.zeros(self._classes), reason)
        answers = [
            (weight * each.max() ** _SURENESS, each) for weight, each in covering if isinstance(each, np.ndarray)
        ]
        return Cell(start, end, np.average([each for _, each in answers], 0, [weight for weight, _ in answers]), None)


@dataclass
class _Open:
    label: int | None
    start: int
    end: int = 0
    total: np.ndarray | float = 0.0  # the probabilities, summed over the cells that have its label
    reasons: Counter[str] = field(default_factory=Counter)  # one for each of those


class Segmenter:
    """A new label opens a segment once it has lasted `shortest` frames. Briefer ones go to a neighbour."""

    def __init__(self, classes: Sequence[str], fps: float, threshold: float, shortest: int) -> None:
        self._classes, self._fps, self._threshold, self._shortest = classes, fps, threshold, shortest
        self._open: _Open | None = None
        self._pending: list[Cell] = []

    @property
    def settled(self) -> tuple[int, str | None]:
        """The tick up to which no label will change, and the label of the open segment, which ends there."""
        return (self._open.end, self._name(self._open.label)) if self._open else (0, None)

    def add(self, cell: Cell) -> Segment | None:
        """Gives the segment that this closes, if any."""
        self._pending.append(cell)
        label = self._label(cell)
        if self._open and label == self._open.label:
            return self._settle(label)
        run = next(
            (n for n, each in enumerate(reversed(self._pending)) if self._label(each) != label), len(self._pending)
        )
        if cell.end - self._pending[-run].start >= self._shortest:
            return self._settle(label)
        # Labels that keep changing settle on the one with most support, which may be none.
        return self._settle(self._likeliest()) if cell.end - self._pending[0].start >= 3 * self._shortest else None

    def finish(self, end: int) -> Iterator[Segment]:
        if self._pending:
            is_brief = self._open and end - self._pending[0].start < self._shortest
            if closed := self._settle(self._open.label if self._open and is_brief else self._likeliest()):
                yield closed
        if self._open:
            yield self._closed(self._open, max(end, self._open.end))

    def _settle(self, label: int | None) -> Segment | None:
        cells, self._pending, closed = self._pending, [], None
        if self._open and self._open.label != label:
            # The border goes where the old label's lead over the new one, added up, is greatest.
            leads = np.cumsum([0, *(self._support(c, self._open.label) - self._support(c, label) for c in cells[:-1])])
            border = int(leads.argmax())
            self._extend(self._open, cells[:border])
            closed, cells, self._open = self._closed(self._open, self._open.end), cells[border:], None
        self._open = self._open or _Open(label, cells[0].start)
        self._extend(self._open, cells)
        return closed

    def _extend(self, segment: _Open, cells: list[Cell]) -> None:
        for cell in cells:
            segment.end = cell.end
            if self._label(cell) == segment.label:
                segment.total = segment.total + cell.probabilities
                segment.reasons[cell.reason or UNSURE] += 1

    def _closed(self, segment: _Open, end: int) -> Segment:
        mean = np.broadcast_to(segment.total / max(1, segment.reasons.total()), len(self._classes))
        reason = max(segment.reasons or [UNSURE], key=segment.reasons.__getitem__) if segment.label is None else None
        probabilities = dict(zip(self._classes, mean.tolist(), strict=True)) if mean.any() else {}
        start, label = round(segment.start / self._fps, 3), self._name(segment.label)
        return Segment(start, round(end / self._fps, 3), label, float(mean.max()), reason, probabilities)

    def _label(self, cell: Cell) -> int | None:
        return None if cell.reason or cell.probabilities.max() < self._threshold else int(cell.probabilities.argmax())

    def _support(self, cell: Cell, label: int | None) -> float:
        if label is None:
            return 1.0 if cell.reason else self._threshold
        return float(cell.probabilities[label])

    def _likeliest(self) -> int | None:
        labels = dict.fromkeys([*map(self._label, self._pending), None])
        return max(labels, key=lambda label: sum(self._support(cell, label) for cell in self._pending))

    def _name(self, label: int | None) -> str | None:
        return None if label is None else self._classes[label]
