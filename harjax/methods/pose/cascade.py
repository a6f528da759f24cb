"""The SVM cascade of Ahmed, Yousaf and Yasin (2021). scikit-learn fits it, and plain arrays answer."""

from typing import Any, Literal

import numpy as np
import scipy

from harjax.errors import require_positive
from harjax.pipeline.embeddings import Answer, Arrays, EmbeddedClip, TrainingSet, standardiser
from harjax.pipeline.kinds import register_classifier
from harjax.pipeline.stages import Classifier, Spec
from harjax.progress import note

_INNER_FOLDS = 3


@register_classifier("svm")
class SVMCascade(Classifier):
    """Stage k tells class k from all later ones. The last class takes what is left."""

    averages_mirror = True

    kernel: Literal["rbf", "sigmoid"] = "rbf"
    scales: tuple[float, ...] = (1.0,)  # gamma times the number of features; inner folds choose among several
    cost: float = 10.0
    select: bool = False  # whether each stage picks its features, by forward selection

    def __post_init__(self) -> None:
        require_positive(self, "scales", "cost")

    def output_spec(self, given: Spec) -> Spec:
        if self.select and given.column_groups is None:
            raise ValueError("chooses among joints, so select needs features.kind=pose_descriptor and head.kind=none")
        return given

    def fit_clips(self, training: TrainingSet) -> Arrays:
        rows, labels = training.stacked()
        mean, deviation = standardiser(rows)
        rows, groups, order = (rows - mean) / deviation, training.groups(), np.unique(labels)
        stages = [
            _BinarySVM(self, rows[labels >= k], labels[labels >= k] == k, groups[labels >= k]) for k in order[:-1]
        ]
        columns = [np.arange(rows.shape[1])] * len(stages)
        scale = self.scales[0]
        if len(self.scales) > 1:
            losses = [float(np.mean([stage.loss(columns[0], each) for stage in stages])) for each in self.scales]
            scale = self.scales[np.argmin(losses)]
            swept = ", ".join(f"{each:g}: {loss:.3f}" for each, loss in zip(self.scales, losses, strict=True))
            note(f"The kernel's scale is {scale:g}. Hinge loss on inner folds of the training side: {swept}.")
        if self.select:
            assert training.column_groups is not None
            columns = [stage.selected(np.array(training.column_groups), scale) for stage in stages]
        fitted = {
            str(n): stage.fitted(kept, scale) for n, (stage, kept) in enumerate(zip(stages, columns, strict=True))
        }
        return {"mean": mean, "gain": 1 / deviation, "order": order, "scale": np.array(scale), "stages": fitted}

    def load(self, arrays: Arrays, classes: int) -> Answer:
        def probabilities(rows: np.ndarray) -> np.ndarray:
            slopes, offsets = np.array([stage["platt"] for stage in _in_order(arrays)]).T
            stops = scipy.special.expit(slopes * self.decisions(arrays, rows) + offsets)
            stops = np.pad(stops, ((0, 0), (0, 1)), constant_values=1)
            reaches = np.cumprod(np.pad(1 - stops[:, :-1], ((0, 0), (1, 0)), constant_values=1), axis=1)
            return stops * reaches @ np.eye(classes)[arrays["order"]]

        def answer(clip: EmbeddedClip) -> np.ndarray:
            return np.mean([probabilities(rows) for rows in (clip.rows, clip.mirrored) if rows is not None], axis=0)

        return answer

    def decisions(self, arrays: Arrays, rows: np.ndarray) -> np.ndarray:
        """`[rows, stages]`."""
        standard, found = (rows - arrays["mean"]) * arrays["gain"], []
        for stage in _in_order(arrays):
            x, support, gamma = standard[:, stage["columns"]], stage["support"], arrays["scale"] / len(stage["columns"])
            if self.kernel == "rbf":
                kernel = np.exp(-gamma * scipy.spatial.distance.cdist(x, support, "sqeuclidean"))
            else:
                kernel = np.tanh(gamma * x @ support.T)
            found.append(kernel @ stage["weights"] + stage["intercept"])
        return np.stack(found, axis=1)


def _in_order(arrays: Arrays) -> list[Arrays]:
    return [arrays["stages"][str(number)] for number in range(len(arrays["stages"]))]


class _BinarySVM:
    """One binary SVM. A group, and so a clip and its mirror image, stays on one side of each inner fold."""

    def __init__(self, settings: SVMCascade, rows: np.ndarray, is_class: np.ndarray, groups: np.ndarray) -> None:
        self._settings, self._rows, self._is_class = settings, rows, is_class
        # Groups are dealt out in turn, those that hold the class first, so that each fold has some.
        dealt = sorted(np.unique(groups), key=lambda group: -is_class[groups == group].mean())
        folds = np.array([dealt.index(group) % _INNER_FOLDS for group in groups])
        held = (folds == fold for fold in range(_INNER_FOLDS))
        self._held_out = [each for each in held if each.any() and len(np.unique(is_class[~each])) == 2]

    def fitted(self, columns: np.ndarray, scale: float) -> Arrays:
        svm = self._fit(np.ones(len(self._rows), bool), columns, scale)
        return {
            "columns": columns,
            "support": svm.support_vectors_,
            "weights": svm.dual_coef_[0],
            "intercept": svm.intercept_[0],
            "platt": _platt(*self._unseen_decisions(columns, scale)),
        }

    def selected(self, column_groups: np.ndarray, scale: float) -> np.ndarray:
        """Adds whichever group of features helps most, until none does."""
        chosen, best = list[int](), np.inf
        while left := sorted(set(column_groups.tolist()) - set(chosen)):
            loss, group = min((self.loss(np.flatnonzero(np.isin(column_groups, [*chosen, g])), scale), g) for g in left)
            if loss >= best:
                break
            chosen, best = [*chosen, group], loss
        return np.flatnonzero(np.isin(column_groups, chosen))

    def loss(self, columns: np.ndarray, scale: float) -> float:
        """The hinge loss, with both sides weighing alike. On few clips it is steadier than a count of mistakes."""
        decisions, is_class = self._unseen_decisions(columns, scale)
        return float(np.mean([np.clip(1 - side, 0, 2).mean() for side in (decisions[is_class], -decisions[~is_class])]))

    def _unseen_decisions(self, columns: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """With too few groups to hold out both sides, those of the rows that were fitted."""
        everything = np.ones(len(self._rows), bool)
        sides = [(~held, held) for held in self._held_out]
        if len({value for _, held in sides for value in self._is_class[held]}) < 2:
            sides = [(everything, everything)]
        decisions = [
            self._fit(fit, columns, scale).decision_function(self._rows[np.ix_(held, columns)]) for fit, held in sides
        ]
        return np.concatenate(decisions), np.concatenate([self._is_class[held] for _, held in sides])

    def _fit(self, chosen: np.ndarray, columns: np.ndarray, scale: float) -> Any:
        from sklearn.svm import SVC  # slow to import, and needed only to fit

        cost, kernel = self._settings.cost, self._settings.kernel
        svm = SVC(C=cost, kernel=kernel, gamma=scale / len(columns), class_weight="balanced")
        return svm.fit(self._rows[np.ix_(chosen, columns)], self._is_class[chosen])


def _platt(decisions: np.ndarray, is_class: np.ndarray) -> np.ndarray:
    """The slope and the offset of Platt's sigmoid (1999). The slope stays positive, to turn no stage round."""
    targets = np.where(is_class, 1 - 1 / (is_class.sum() + 2), 1 / ((~is_class).sum() + 2))

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line[0] * decisions + line[1]
        errors = scipy.special.expit(logits) - targets
        return np.sum(np.logaddexp(0, logits) - targets * logits), np.array([errors @ decisions, errors.sum()])

    return scipy.optimize.minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.1, None), (None, None)]).x
