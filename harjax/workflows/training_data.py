"""A recipe's training inputs, loaded once for all the folds or trials that train on them."""

import functools
from collections.abc import Sequence

from harjax.data.index import StoredVideo
from harjax.data.pipeline import Examples, labelled_clips
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, NoAnswerError, first_few
from harjax.pipeline.fixed import Inputs
from harjax.pipeline.pipeline import Pipeline
from harjax.progress import note
from harjax.training.feed import Feed
from harjax.training.resident import DeviceTable
from harjax.training.settings import TrainSettings
from harjax.training.step import TrainState
from harjax.training.trainer import Trainer


class TrainingData:
    """`videos` are all that any of the runs trains on. Each run names its own, and is given no frame of another."""

    def __init__(self, pipeline: Pipeline, dataset: Dataset, videos: Sequence[StoredVideo]) -> None:
        self._pipeline, self._places = pipeline, {video.name: place for place, video in enumerate(videos)}
        self._clips, self._labels = labelled_clips(dataset, videos, pipeline.recipe.streams)

    def steps(self, videos: Sequence[StoredVideo], settings: TrainSettings) -> int:
        lengths = (len(self._clips[self._places[video.name]]) for video in videos)
        return settings.total_steps(sum(map(self._pipeline.fixed.count_windows, lengths)))

    def require_learnable(self, videos: Sequence[StoredVideo]) -> None:
        """Names the videos that give the method nothing to go on. They must leave two classes."""
        pairs = [(self._inputs[self._places[video.name]], video) for video in videos]
        if not (lost := [f"{video.name} ({each})" for each, video in pairs if isinstance(each, NoAnswerError)]):
            return
        problem = (
            f"{len(lost)} of the {len(pairs)} training videos give this method nothing to go on: {first_few(lost)}."
        )
        left = {video.label for each, video in pairs if not isinstance(each, NoAnswerError)}
        if len(left) < 2:
            raise HarjaxError(f"{problem} That leaves fewer than two classes. Try another recipe, as dinov2_linear.")
        gone = sorted({video.label for video in videos} - left)
        note(f"{problem} They are left out" + (f", and with them all of: {first_few(gone)}." if gone else "."))

    def examples(self, videos: Sequence[StoredVideo]) -> Examples:
        """Of those that give the method something to go on."""
        places = (self._places[video.name] for video in videos)
        return self._examples.of_clips(self._usable[place] for place in places if place in self._usable)

    def feed(self, videos: Sequence[StoredVideo], trainer: Trainer, state: TrainState, steps: range) -> Feed:
        return self._on_devices.feed(trainer, self.examples(videos), state, steps)

    @functools.cached_property
    def _inputs(self) -> Inputs:
        return self._pipeline.training_inputs(self._clips)

    @functools.cached_property
    def _usable(self) -> dict[int, int]:
        """For each video that has an input, its place among those that do."""
        places = (place for place, each in enumerate(self._inputs) if not isinstance(each, NoAnswerError))
        return {place: number for number, place in enumerate(places)}

    @functools.cached_property
    def _examples(self) -> Examples:
        clips = [each for each in self._inputs if not isinstance(each, NoAnswerError)]
        return self._pipeline.examples(clips, [self._labels[place] for place in self._usable])

    @functools.cached_property
    def _on_devices(self) -> DeviceTable:
        return DeviceTable(self._examples)
