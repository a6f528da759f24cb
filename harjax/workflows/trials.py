"""Short runs in memory, scored on validation videos."""

import functools
import math
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import jax
import numpy as np

from harjax.classifiers import ShallowSettings
from harjax.data.pipeline import labelled_clips
from harjax.data.protocols import Split
from harjax.data.records import Dataset
from harjax.errors import HarjaxError
from harjax.inference.embedder import Embedded, Embedder
from harjax.models.network import join_frozen
from harjax.recipe import Recipe
from harjax.recipe_files import changed
from harjax.stages import Stages
from harjax.training.feed import DeviceFeed
from harjax.training.settings import ADJUSTABLE

_RIGS_KEPT = 4


class TrialFailedError(Exception):
    """The trial's settings are at fault, and the search can go on."""


class TrialRunner:
    """Trains on `split.train`, and scores on `split.test`."""

    def __init__(self, dataset: Dataset, split: Split) -> None:
        self._rig_for = functools.lru_cache(_RIGS_KEPT)(lambda recipe: _Rig(recipe, dataset, split))

    def run(self, base: Recipe, settings: Mapping[str, Any]) -> tuple[float, float]:
        """The share of videos that are wrong, and their mean negative log probability."""
        try:
            recipe = changed(base, settings).pinned(base)
        except HarjaxError as error:
            raise TrialFailedError(f"its settings do not go together ({error})") from error
        in_common = {f"train.{name}": 0.5 for name in ADJUSTABLE} | {"classifier.kind": "softmax"}
        try:
            return self._rig_for(changed(recipe, in_common).pinned(recipe)).score(recipe)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise TrialFailedError("it ran out of device memory") from error


class _Rig:
    """What is compiled and loaded for all trials that differ only in rate, momentum or classifier."""

    def __init__(self, recipe: Recipe, dataset: Dataset, split: Split) -> None:
        self._stages = stages = Stages(recipe, len(dataset.index.classes), dataset.index.fps)
        self._sides = [labelled_clips(dataset, videos) for videos in (split.train, split.test)]
        self._examples = stages.examples(*self._sides[0])
        self._trainer = stages.trainer(recipe.train.total_steps(len(self._examples)), adjustable=True)
        self._first_state = jax.device_get(self._trainer.start(stages.first_variables()))
        self._embedder = Embedder(stages)
        # Trials that differ only in the classifier share one network, and its embeddings.
        self._trained = functools.lru_cache(1)(self._train)
        self._embedded = functools.lru_cache(2)(self._embed)

    def score(self, recipe: Recipe) -> tuple[float, float]:
        values, classes = tuple(getattr(recipe.train, name) for name in ADJUSTABLE), self._stages.classes
        validation = self._embedded(values, 1)
        probabilities = validation.head_probabilities
        if isinstance(classifier := recipe.classifier, ShallowSettings):
            training = self._embedded(values, 0)
            params = classifier.fit(training.embeddings, training.labels, classes, recipe.train.seed)
            probabilities = classifier.probabilities(params, validation.embeddings, classes)
        by_video, labels = _finite(validation.by_clip(probabilities)), validation.clip_labels
        of_truth = by_video[np.arange(len(labels)), labels].clip(1e-12)
        return float(np.mean(by_video.argmax(1) != labels)), float(-np.log(of_truth).mean())

    def _embed(self, values: tuple[float, ...], side: int) -> Embedded:
        embedded = self._embedder(self._trained(values), *self._sides[side])
        _finite(embedded.embeddings)
        return embedded

    def _train(self, values: tuple[float, ...]) -> dict[str, Any]:
        trainer, first = self._trainer, self._first_state
        optimizer = first.optimizer._replace(hyperparams=dict(zip(ADJUSTABLE, map(np.float32, values), strict=True)))
        state = jax.device_put(first._replace(optimizer=optimizer), trainer.mesh.replicated, may_alias=False)
        batches, loss = self._examples.batches(trainer.settings.batch_size, trainer.settings.seed), 0.0
        with closing(batches), closing(DeviceFeed(batches, trainer.mesh.split)) as feed:
            for step in range(trainer.steps):
                state, metrics = trainer.step(state, feed.next(running=state.step)[0])
                if not math.isfinite(loss):  # that of the step before, so that the devices never wait
                    raise TrialFailedError(f"it diverged at step {step}")
                loss = metrics["loss"]
        return join_frozen(state.variables)


def _finite(outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise TrialFailedError("it diverged, and its outputs are not finite")
    return outputs
