"""Short runs in memory, scored on validation videos."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import jax
import numpy as np

from harjax.classifiers import SoftmaxSettings
from harjax.classifiers.clips import EmbeddedClip, TrainingSet
from harjax.data.pipeline import labelled_clips
from harjax.data.protocols import Split
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, NoAnswerError
from harjax.inference.embedder import Embedder
from harjax.metrics import score
from harjax.models.network import join_frozen
from harjax.runs.recipe import Recipe
from harjax.runs.recipe_files import changed
from harjax.stages import Stages
from harjax.training.dispatch import Dispatcher, NotFiniteError
from harjax.training.settings import ADJUSTABLE
from harjax.training.step import TrainState
from harjax.training.trainer import Trainer, schedule_of
from harjax.workflows.training_data import TrainingData

_NETWORKS_KEPT = 4


class TrialFailedError(Exception):
    """The trial's settings are at fault, and the search can go on."""


class TrialRunner:
    """Trains on `split.train`, and scores on `split.test`."""

    def __init__(self, dataset: Dataset, split: Split) -> None:
        self._dataset, self._split = dataset, split
        self._data: dict[object, TrainingData] = {}
        self._network_for = functools.lru_cache(_NETWORKS_KEPT)(
            lambda recipe: _TrialNetwork(recipe, dataset, split, self._data_for)
        )

    def _data_for(self, stages: Stages) -> TrainingData:
        """Trials with the same inputs share them. Only the latest are kept, so they have all the memory."""
        recipe = stages.recipe
        encoder = (stages.framing,) if stages.takes_pixels else (recipe.encoder, stages.dtype)
        if (key := (recipe.window, recipe.augment, recipe.features, *encoder)) not in self._data:
            self._data = {key: TrainingData(stages, self._dataset, self._split.train)}
            self._data[key].require_learnable(self._split.train)
        return self._data[key]

    def run(self, base: Recipe, settings: Mapping[str, Any]) -> tuple[float, float]:
        """The share of videos that are wrong, and their mean negative log probability."""
        try:
            recipe = changed(base, settings).pinned(base)
        except HarjaxError as error:
            raise TrialFailedError(f"its settings do not go together ({error})") from error
        # The rate, the momentum and the classifier are left out of the cache key.
        in_common = changed(recipe, {f"train.{name}": 0.5 for name in ADJUSTABLE}).pinned(recipe)
        try:
            return self._network_for(in_common.model_copy(update={"classifier": SoftmaxSettings()})).score(recipe)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise TrialFailedError("it ran out of device memory") from error


class _TrialNetwork:
    """What is compiled and loaded for all trials that differ only in rate, momentum or classifier."""

    def __init__(
        self, recipe: Recipe, dataset: Dataset, split: Split, data_for: Callable[[Stages], TrainingData]
    ) -> None:
        index, self._split, self._data_for = dataset.index, split, data_for
        self._classes, self._stages = index.classes, Stages(recipe, len(index.classes), index.fps, index.main_stream)
        self._training, self._validation = (
            labelled_clips(dataset, videos, recipe.streams) for videos in (split.train, split.test)
        )
        data_for(self._stages)  # which refuses videos that leave too little to learn
        self._embedder = Embedder(self._stages, {})
        # Trials that differ only in the classifier share one network, and its embeddings.
        self._trained = functools.lru_cache(1)(self._train if recipe.trains else lambda _: {"params": {}})
        self._fitting = functools.lru_cache(1)(self._embed_training)
        self._embedded = functools.lru_cache(1)(self._embed_validation)

    def score(self, recipe: Recipe) -> tuple[float, float]:
        values, classes = tuple(getattr(recipe.train, name) for name in ADJUSTABLE), len(self._classes)
        validation, classifier, labels = self._embedded(values), recipe.classifier, self._validation[1]
        fitted = {} if isinstance(classifier, SoftmaxSettings) else classifier.fit_clips(self._fitting(values))
        answer = classifier.load(fitted, classes)
        by_video = np.array(
            [answer(clip).mean(0) if isinstance(clip, EmbeddedClip) else np.zeros(classes) for clip in validation]
        )
        of_truth = _finite(by_video)[np.arange(len(labels)), labels].clip(1e-12)
        return 1 - score(labels, by_video, self._classes).accuracy, float(-np.log(of_truth).mean())

    def _embed_training(self, values: tuple[float, ...]) -> TrainingSet:
        self._embedder.use(self._trained(values))
        inputs = self._stages.inputs.of_records(self._training[0])
        training = self._embedder.training_set(inputs, self._split.train, self._classes)
        _finite(training.stacked()[0])
        return training

    def _embed_validation(self, values: tuple[float, ...]) -> list[EmbeddedClip | NoAnswerError]:
        self._embedder.use(self._trained(values))
        return list(self._embedder(self._stages.inputs.of_records(self._validation[0]), fitting=True))

    @functools.cached_property
    def _trainer(self) -> Trainer:
        return self._stages.trainer()

    @functools.cached_property
    def _first_state(self) -> TrainState:
        variables = self._data_for(self._stages).with_priors(self._stages.first_variables(), self._split.train)
        return jax.device_get(self._trainer.first_state(variables))

    def _train(self, values: tuple[float, ...]) -> dict[str, Any]:
        trainer, data, videos = self._trainer, self._data_for(self._stages), self._split.train
        adjusted: dict[str, Any] = dict(zip(ADJUSTABLE, values, strict=True))
        settings = dataclasses.replace(trainer.settings, **adjusted)
        state, steps = trainer.mesh.replicate(self._first_state), data.steps(videos, settings)
        with closing(data.feed(videos, trainer, state, range(steps))) as feed:
            dispatcher = Dispatcher(trainer, feed, state, schedule_of(settings, steps))
            try:
                dispatcher.run_to(steps)
            except NotFiniteError as error:
                raise TrialFailedError(str(error)) from None
        return join_frozen(dispatcher.state.variables)


def _finite(outputs: np.ndarray) -> np.ndarray:
    if not np.isfinite(outputs).all():
        raise TrialFailedError("it diverged, and its outputs are not finite")
    return outputs
