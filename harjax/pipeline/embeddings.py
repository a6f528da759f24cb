"""What every classifier is fitted on and asked about: a clip, as a row of numbers for each of its windows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Arrays = dict[str, Any]  # all that is stored of a fitted classifier


@dataclass(frozen=True)
class EmbeddedClip:
    rows: np.ndarray
    head_probabilities: np.ndarray
    mirrored: np.ndarray | None = None  # the rows of its mirror image, if the recipe uses them
    speed: float = 0.0  # in body heights a second, if the clip features know it


@dataclass(frozen=True)
class Example:
    """A training clip, or its mirror image."""

    rows: np.ndarray
    label: int
    group: Hashable
    speed: float = 0.0


# Gives probabilities `[rows, classes]`, or `[1, classes]` if it judges the clip whole.
Answer = Callable[[EmbeddedClip], np.ndarray]


@dataclass(frozen=True)
class TrainingSet:
    examples: Sequence[Example]
    classes: int
    seed: int = 0
    column_groups: Sequence[int] | None = None  # a number for each column, equal for those that are selected together

    def stacked(self) -> tuple[np.ndarray, np.ndarray]:
        """All rows, and the label of each."""
        labels = self._by_row([each.label for each in self.examples])
        return np.concatenate([each.rows for each in self.examples]), labels

    def groups(self) -> np.ndarray:
        """A number for each row."""
        numbers = {group: number for number, group in enumerate(dict.fromkeys(each.group for each in self.examples))}
        return self._by_row([numbers[each.group] for each in self.examples])

    def _by_row(self, values: list[int]) -> np.ndarray:
        return np.array(values, np.int32).repeat([len(each.rows) for each in self.examples])


def standardiser(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation. A constant column's deviation is infinite, so that it standardises to 0."""
    mean, deviation = rows.mean(0, dtype=np.float64), rows.std(0, dtype=np.float64)
    varies = deviation > 1e-6 * np.maximum(np.abs(mean), 1e-3)  # by more than float32's rounding
    return mean, np.where(varies, deviation, np.inf)
