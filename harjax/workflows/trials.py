"""Short runs in memory, scored on validation videos."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from harjax.data.pipeline import labelled_clips
from harjax.data.protocols import Split
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, NoAnswerError
from harjax.inference.embedder import Embedder
from harjax.metrics import score
from harjax.models.network import join_frozen
from harjax.pipeline.absent import NoClassifier
from harjax.pipeline.embeddings import EmbeddedClip, TrainingSet
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe import Recipe
from harjax.runs.recipe_files import changed
from harjax.training.dispatch import NotFiniteError
from harjax.training.settings import ADJUSTABLE, TrainSettings
from harjax.workflows.training_data import TrainingData
from harjax.workflows.training_setup import TrainingSetup

_NETWORKS_KEPT = 4


class TrialFailedError(Exception):
    """The trial's settings are at fault, and the search can go on."""


class TrialRunner:
    """Trains on `split.train`, and scores on `split.test`."""

    def __init__(self, dataset: Dataset, split: Split) -> None:
        self.dataset, self.split = dataset, split
        self._data: dict[object, TrainingData] = {}
        self._network_for = functools.lru_cache(_NETWORKS_KEPT)(lambda recipe: _TrialNetwork(recipe, self))

    def data_for(self, pipeline: Pipeline) -> TrainingData:
        """Trials with the same inputs share them. Only the latest are kept, so they have all the memory."""
        recipe = pipeline.recipe
        encoder = (pipeline.fixed.framing,) if pipeline.takes_pixels else (recipe.encoder, pipeline.dtype)
        if (key := (recipe.window, recipe.augment, recipe.features, *encoder)) not in self._data:
            self._data = {key: TrainingData(pipeline, self.dataset, self.split.train)}
            self._data[key].require_learnable(self.split.train)
        return self._data[key]

    def run(self, base: Recipe, settings: Mapping[str, Any]) -> tuple[float, float]:
        """The share of videos that are wrong, and their mean negative log probability."""
        try:
            recipe = changed(base, settings).pinned(base)
        except HarjaxError as error:
            raise TrialFailedError(f"its settings do not go together ({error})") from error
        # The rate, the momentum and the classifier are left out of the cache key.
        neutral: dict[str, Any] = dict.fromkeys(ADJUSTABLE, 0.5)
        train = dataclasses.replace(recipe.train, **neutral)
        shared_recipe = recipe.model_copy(update={"train": train, "classifier": NoClassifier()})
        try:
            return self._network_for(shared_recipe).score(recipe)
        except NotFiniteError as error:
            raise TrialFailedError(str(error)) from None
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise TrialFailedError("it ran out of device memory") from error


class _TrialNetwork:
    """What is compiled and loaded for all trials that differ only in rate, momentum or classifier."""

    def __init__(self, recipe: Recipe, runner: TrialRunner) -> None:
        self._runner, self._setup = runner, TrainingSetup(recipe, runner.dataset)
        self._pipeline, self._classes = self._setup.pipeline, runner.dataset.index.classes
        self._training, self._validation = (
            labelled_clips(runner.dataset, videos, recipe.streams) for videos in (runner.split.train, runner.split.test)
        )
        runner.data_for(self._pipeline)  # which refuses videos that leave too little to learn
        self._embedder = Embedder(self._pipeline, {})
        # Trials that differ only in the classifier share one network, and its embeddings.
        self._trained = functools.lru_cache(1)(self._train if recipe.trains else lambda _: {"params": {}})
        self._fitting = functools.lru_cache(1)(self._embed_training)
        self._embedded = functools.lru_cache(1)(self._embed_validation)

    def score(self, recipe: Recipe) -> tuple[float, float]:
        classifier, classes, labels = recipe.classifier, len(self._classes), self._validation[1]
        validation = self._embedded(recipe.train)
        fitted = {} if classifier.is_absent else classifier.fit_clips(self._fitting(recipe.train))
        answer = classifier.load(fitted, classes)
        by_video = np.array(
            [answer(clip).mean(0) if isinstance(clip, EmbeddedClip) else np.zeros(classes) for clip in validation]
        )
        of_truth = _finite(by_video)[np.arange(len(labels)), labels].clip(1e-12)
        return 1 - score(labels, by_video, self._classes).accuracy, float(-np.log(of_truth).mean())

    def _embed_training(self, settings: TrainSettings) -> TrainingSet:
        self._embedder.use(self._trained(settings))
        inputs = self._pipeline.fixed.of_records(self._training[0])
        training = self._embedder.training_set(inputs, self._runner.split.train, self._classes)
        _finite(training.stacked()[0])
        return training

    def _embed_validation(self, settings: TrainSettings) -> list[EmbeddedClip | NoAnswerError]:
        self._embedder.use(self._trained(settings))
        return list(self._embedder(self._pipeline.fixed.of_records(self._validation[0]), fitting=True))

    def _train(self, settings: TrainSettings) -> dict[str, Any]:
        variables = self._setup.train(self._runner.data_for(self._pipeline), self._runner.split.train, settings)
        assert variables is not None
        return join_frozen(variables)


def _finite(outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise TrialFailedError("it diverged, and its outputs are not finite")
    return outputs
