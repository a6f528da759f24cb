"""Nearest neighbours in a gallery of the training clips: the three matchers of Modelling 6(2):33 (2025)."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from harjax.errors import require_positive, require_share
from harjax.ops.distances import Distance, RowGallery, SequenceGallery
from harjax.pipeline.embeddings import Answer, Arrays, EmbeddedClip, TrainingSet
from harjax.pipeline.kinds import register_classifier
from harjax.pipeline.stages import Classifier, Spec

_GATE = 0.1  # the least posterior that passes
_LEAST_DEVIATION = 0.05  # body heights a second; about what the box of a person who stays in place drifts
_SHARPNESS = 8  # a class that is a tenth further away gets under half the weight


@register_classifier("knn")
class NearestNeighbours(Classifier):
    """The gallery holds any mirror images too."""

    matcher: Literal["vote", "histogram", "dtw"] = "vote"
    distance: Distance = "euclidean"
    neighbours: int = 5
    normalise: bool = True  # each row, to length 1
    velocity_gate: bool = False
    drop_share: float = 0.0  # of DTW's dimensions, the furthest

    def __post_init__(self) -> None:
        require_positive(self, "neighbours")
        require_share(self, "drop_share")

    def output_spec(self, given: Spec) -> Spec:
        if self.velocity_gate and not given.has_speed:
            raise ValueError("needs a silhouette's speed for velocity_gate: features.kind=motion_history or rectangles")
        return given

    def fit_clips(self, training: TrainingSet) -> Arrays:
        examples = training.examples
        labels, speeds = np.array([each.label for each in examples]), np.array([each.speed for each in examples])
        lengths = np.array([len(each.rows) for each in examples])
        return {"rows": self.scaled(training.stacked()[0]), "lengths": lengths, "labels": labels, "speeds": speeds}

    def load(self, arrays: Arrays, classes: int) -> Answer:
        return _Gallery(self, classes, **arrays)

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12) if self.normalise else rows


@dataclass(frozen=True)
class _Gallery:
    settings: NearestNeighbours
    classes: int
    rows: np.ndarray
    lengths: np.ndarray  # this and the rest are by clip
    labels: np.ndarray
    speeds: np.ndarray

    def __call__(self, clip: EmbeddedClip) -> np.ndarray:
        rows, is_allowed = self.settings.scaled(clip.rows), self._passes_gate(clip.speed)[self.labels]
        if self.settings.matcher == "vote":
            return self._vote(rows, is_allowed)
        distances = np.full(len(self.labels), np.inf)
        if self.settings.matcher == "histogram":
            whole = rows.mean(0, keepdims=True)  # (8), at the same sum for any length
            found, places = self._means.nearest(whole, len(self.labels), is_allowed)
            distances[places[0]] = found[0]
        else:
            by_dimension = np.sort(self._warped.distances(rows, is_allowed), axis=1)  # (10)
            kept = rows.shape[1] - int(self.settings.drop_share * rows.shape[1])
            distances[is_allowed] = by_dimension[:, :kept].sum(1)  # (11)
        return self._by_nearness(distances)[None]

    def _vote(self, rows: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        distances, places = self._windows.nearest(rows, self.settings.neighbours, is_allowed.repeat(self.lengths))
        ballots = np.eye(self.classes)[self.labels.repeat(self.lengths)[places]]
        # Near votes count for a hair more, so that a tie does not go to the first class in the alphabet.
        nearness = scipy.special.softmax(-distances / distances.mean().clip(1e-12), axis=None) * len(rows)
        shares = np.einsum("nk,nkc->nc", 1 / places.shape[1] + 1e-6 * nearness, ballots)
        return shares / shares.sum() * len(rows)

    def _by_nearness(self, distances: np.ndarray) -> np.ndarray:
        """The class whose nearest clips are nearest wins, by as much as it is nearer."""
        by_class = np.full(self.classes, np.inf)
        for label in np.unique(self.labels):
            by_class[label] = np.sort(distances[self.labels == label])[: self.settings.neighbours].mean()
        return scipy.special.softmax(-_SHARPNESS * np.log(by_class.clip(1e-12)))

    def _passes_gate(self, speed: float) -> np.ndarray:
        """By class. Each has a Gaussian over its clips' speeds, and the likeliest always passes."""
        if not self.settings.velocity_gate:
            return np.ones(self.classes, bool)
        likelihood = np.full(self.classes, -np.inf)
        for label in np.unique(self.labels):
            speeds = self.speeds[self.labels == label]
            deviation = max(speeds.std(), _LEAST_DEVIATION)
            likelihood[label] = -(((speed - speeds.mean()) / deviation) ** 2) / 2 - np.log(deviation)
        return (scipy.special.softmax(likelihood) > _GATE) | (likelihood == likelihood.max())

    @functools.cached_property
    def _sequences(self) -> list[np.ndarray]:
        return np.split(self.rows, self.lengths.cumsum()[:-1])

    @functools.cached_property
    def _means(self) -> RowGallery:
        return RowGallery(np.stack([sequence.mean(0) for sequence in self._sequences]), self.settings.distance)

    @functools.cached_property
    def _windows(self) -> RowGallery:
        return RowGallery(self.rows, self.settings.distance)

    @functools.cached_property
    def _warped(self) -> SequenceGallery:
        return SequenceGallery(self._sequences, self.settings.distance)
