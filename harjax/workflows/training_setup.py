"""The one way that `train`, `crossval` and `tune` train a network."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from harjax.data.index import StoredVideo
from harjax.data.records import Dataset
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe import Recipe
from harjax.training.loop import Checkpointing, fit
from harjax.training.settings import TrainSettings
from harjax.training.trainer import Trainer
from harjax.workflows.training_data import TrainingData

Variables = dict[str, Any]


class TrainingSetup:
    """What all folds or trials of one recipe have in common, so that it is compiled and loaded once."""

    def __init__(self, recipe: Recipe, dataset: Dataset) -> None:
        self.pipeline = Pipeline(recipe, len(dataset.index.classes), dataset.index.fps, dataset.index.main_stream)

    @functools.cached_property
    def trainer(self) -> Trainer:
        return self.pipeline.trainer()

    def train(
        self,
        data: TrainingData,
        videos: Sequence[StoredVideo],
        settings: TrainSettings,
        checkpointing: Checkpointing | None = None,
        warm_start: Callable[[Variables], Variables] | None = None,
    ) -> Variables | None:
        """Trains on some of `data`'s videos. `settings` may differ from the recipe's in the rate and the momentum.

        It gives the trained variables, unless the `checkpointing` was finished already.
        """

        def first_variables(resuming: bool) -> Variables:
            variables = self._with_priors(data.examples(videos).labels)
            return warm_start(variables) if warm_start and not resuming else variables

        open_feed, steps = functools.partial(data.feed, videos, self.trainer), data.steps(videos, settings)
        return fit(self.trainer, settings, steps, first_variables, open_feed, checkpointing, self.pipeline.takes_pixels)

    def _with_priors(self, labels: np.ndarray) -> Variables:
        """Starts the output's bias at the classes' log frequencies, which a short run would never reach."""
        logs, layer = np.log(1 + np.bincount(labels, minlength=self.pipeline.classes)), self.pipeline.output_layer
        priors = {(*layer, "bias"): np.float32(logs - logs.max())} if layer else {}
        known = flatten_dict(self._first_variables, keep_empty_nodes=True)
        return unflatten_dict({place: priors.get(place, value) for place, value in known.items()})

    @functools.cached_property
    def _first_variables(self) -> Variables:
        return jax.device_get(self.pipeline.first_variables())
