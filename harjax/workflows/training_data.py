"""A recipe's training inputs, loaded once for all the folds or trials that train on them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from harjax.data.index import StoredVideo
from harjax.data.pipeline import Examples, labelled_clips
from harjax.data.records import Dataset
from harjax.errors import NoAnswerError
from harjax.models.network import OUTPUT_LAYER
from harjax.stages import Inputs, Stages, require_learnable
from harjax.training.feed import Feed
from harjax.training.resident import DeviceTable
from harjax.training.settings import TrainSettings
from harjax.training.step import TrainState
from harjax.training.trainer import Trainer


class TrainingData:
    """`videos` are all that any of the runs trains on. Each run names its own, and is given no frame of another."""

    def __init__(self, stages: Stages, dataset: Dataset, videos: Sequence[StoredVideo]) -> None:
        self._stages, self._places = stages, {video.name: place for place, video in enumerate(videos)}
        self._clips, self._labels = labelled_clips(dataset, videos, stages.recipe.streams)

    def steps(self, videos: Sequence[StoredVideo], settings: TrainSettings) -> int:
        return settings.total_steps(self._stages.count_windows([self._clips[self._places[v.name]] for v in videos]))

    def require_learnable(self, videos: Sequence[StoredVideo]) -> None:
        require_learnable([self._inputs[self._places[video.name]] for video in videos], videos)

    def examples(self, videos: Sequence[StoredVideo]) -> Examples:
        """Of those that give the method something to go on."""
        places = (self._places[video.name] for video in videos)
        return self._examples.of_clips(self._usable[place] for place in places if place in self._usable)

    def with_priors(self, variables: dict[str, Any], videos: Sequence[StoredVideo]) -> dict[str, Any]:
        """Starts the output's bias at the classes' log frequencies, which a short run would never reach."""
        logs = np.log(1 + np.bincount(self.examples(videos).labels, minlength=self._stages.classes))
        return unflatten_dict(flatten_dict(variables) | {(*OUTPUT_LAYER, "bias"): np.float32(logs - logs.max())})

    def feed(self, videos: Sequence[StoredVideo], trainer: Trainer, state: TrainState, steps: range) -> Feed:
        return self._on_devices.feed(trainer, self.examples(videos), state, steps)

    @functools.cached_property
    def _inputs(self) -> Inputs:
        return self._stages.training_inputs(self._clips)

    @functools.cached_property
    def _usable(self) -> dict[int, int]:
        """For each video that has an input, its place among those that do."""
        places = (place for place, each in enumerate(self._inputs) if not isinstance(each, NoAnswerError))
        return {place: number for number, place in enumerate(places)}

    @functools.cached_property
    def _examples(self) -> Examples:
        clips = [each for each in self._inputs if not isinstance(each, NoAnswerError)]
        return self._stages.examples(clips, [self._labels[place] for place in self._usable])

    @functools.cached_property
    def _on_devices(self) -> DeviceTable:
        return DeviceTable(self._examples)
