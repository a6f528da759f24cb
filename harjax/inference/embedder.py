"""What a recipe's stages make of clips, up to the classifier."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from flax import linen as nn

from harjax.classifiers.clips import EmbeddedClip, Example, TrainingSet
from harjax.data.index import StoredVideo
from harjax.data.protocols import families
from harjax.errors import NoAnswerError
from harjax.inference.scorer import window_batch_sizes, window_scorer
from harjax.stages import Inputs, Stages
from harjax.video.clips import Clip, DescribedClip


class Embedder:
    """Compiles once, for any variables of `network`, which is by default that of `stages`."""

    def __init__(
        self, stages: Stages, variables: Any, windows_per_device: int | None = None, network: nn.Module | None = None
    ) -> None:
        self._stages = stages
        usual = window_batch_sizes(stages.network, stages.recipe.window.frames)
        self._map = window_scorer(
            network or stages.network, variables, [windows_per_device] if windows_per_device else usual
        )
        self.use = self._map.use

    def __call__(self, inputs: Inputs, fitting: bool = False) -> Iterator[EmbeddedClip | NoAnswerError]:
        recipe, sampler, classes = self._stages.recipe, self._stages.sampler, self._stages.classes
        mirrors = recipe.augment.flip and (fitting or recipe.classifier.averages_mirror)

        def views(clip: Clip | NoAnswerError) -> list[Clip]:
            if isinstance(clip, NoAnswerError):
                return []
            return [clip, clip.mirrored] if mirrors and isinstance(clip, DescribedClip) else [clip]

        outputs = self._map(window for clip in inputs for view in views(clip) for window in sampler.cut(view))
        for clip in inputs:
            if isinstance(clip, NoAnswerError):
                yield clip
                continue
            own, *other = (np.stack(list(itertools.islice(outputs, sampler.count(len(v))))) for v in views(clip))
            speed = clip.speed if isinstance(clip, DescribedClip) else 0.0
            yield EmbeddedClip(own[:, classes:], own[:, :classes], other[0][:, classes:] if other else None, speed)

    def training_set(self, inputs: Inputs, videos: Sequence[StoredVideo], classes: Sequence[str]) -> TrainingSet:
        """To fit a classifier on: each video that has an answer, and any mirror image."""
        examples = [
            Example(rows, classes.index(video.label), family, clip.speed)
            for clip, video, family in zip(self(inputs, fitting=True), videos, families(videos), strict=True)
            if isinstance(clip, EmbeddedClip)
            for rows in (clip.rows, clip.mirrored)
            if rows is not None
        ]
        recipe = self._stages.recipe
        return TrainingSet(examples, len(classes), recipe.train.seed, recipe.column_groups)
