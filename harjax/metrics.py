"""Scores from true labels and probabilities."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np


@dataclass(frozen=True)
class ClassScores:
    precision: float
    recall: float
    f1: float
    videos: int


@dataclass(frozen=True)
class Scores:
    """Accuracies are fractions, by video. The rows of `confusion` are the truth."""

    accuracy: float
    correct: int
    videos: int
    interval: tuple[float, float]
    balanced_accuracy: float  # the mean recall of the classes that have videos
    majority_class: str  # the commonest among these videos
    majority_accuracy: float  # of always answering that
    top5: float
    classes: tuple[str, ...]
    confusion: list[list[int]]
    per_class: dict[str, ClassScores]
    macro: ClassScores
    weighted: ClassScores

    @property
    def has_top5(self) -> bool:
        """Whether it says anything: with five classes or fewer, every answer holds the truth."""
        return len(self.classes) > 5

    def commonest_mistakes(self, most: int) -> list[tuple[str, str, int]]:
        """The truth, the answer and the number of videos."""
        counts = np.array(self.confusion) * (1 - np.eye(len(self.classes), dtype=int))
        pairs = sorted(np.argwhere(counts).tolist(), key=lambda pair: -counts[*pair])[:most]
        return [(self.classes[truth], self.classes[guess], int(counts[truth, guess])) for truth, guess in pairs]


def score(truth: Sequence[int], probabilities: np.ndarray, classes: Sequence[str]) -> Scores:
    """A ratio of 0/0 is 0. The macro mean leaves out classes that are neither present nor predicted.

    A row of zeros is no answer: it counts as wrong, and stands in no column of the confusion matrix.
    """
    ranking, is_answered = np.argsort(-probabilities, axis=1, kind="stable"), probabilities.any(1)
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (np.array(truth), ranking[:, 0]), is_answered)
    right, present, predicted = confusion.diagonal(), np.bincount(truth, minlength=len(classes)), confusion.sum(0)
    table = np.stack([right, right, 2 * right], 1) / np.stack([predicted, present, predicted + present], 1).clip(1)
    is_possible = probabilities[np.arange(len(truth)), truth] > 0  # else its rank is only that of the alphabet
    correct, videos = int(right.sum()), len(truth)

    def row(values: np.ndarray, count: int) -> ClassScores:
        precision, recall, f1 = values.tolist()
        return ClassScores(precision, recall, f1, int(count))

    return Scores(
        accuracy=correct / videos,
        correct=correct,
        videos=videos,
        interval=wilson_interval(correct, videos),
        balanced_accuracy=float(table[present > 0, 1].mean()),
        majority_class=classes[int(present.argmax())],
        majority_accuracy=int(present.max()) / videos,
        top5=float(np.mean((ranking[:, :5] == np.array(truth)[:, None]).any(1) & is_possible)),
        classes=tuple(classes),
        confusion=confusion.tolist(),
        per_class={name: row(table[place], present[place]) for place, name in enumerate(classes)},
        macro=row(table[predicted + present > 0].mean(0), videos),
        weighted=row(np.average(table, axis=0, weights=present), videos),
    )


def wilson_interval(correct: int, total: int) -> tuple[float, float]:
    """The 95% interval of a proportion. Unlike the normal one, it holds for few videos and near 100%."""
    z = NormalDist().inv_cdf(0.975)
    centre = (correct + z**2 / 2) / (total + z**2)
    reach = z / (total + z**2) * math.sqrt(correct * (total - correct) / total + z**2 / 4)
    return max(0.0, centre - reach), min(1.0, centre + reach)
