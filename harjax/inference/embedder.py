"""What a recipe's stages make of clips, up to the classifier."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from harjax.data.index import StoredVideo
from harjax.data.protocols import families
from harjax.errors import NoAnswerError
from harjax.inference.scorer import window_batch_sizes, window_scorer
from harjax.models.network import ActionNetwork
from harjax.pipeline.embeddings import EmbeddedClip, Example, TrainingSet
from harjax.pipeline.fixed import Inputs
from harjax.pipeline.pipeline import Pipeline
from harjax.video.clips import Clip, DescribedClip


class Embedder:
    """Compiles once, for any variables of `network`, which is by default that of `pipeline`."""

    def __init__(
        self,
        pipeline: Pipeline,
        variables: Any,
        windows_per_device: int | None = None,
        network: ActionNetwork | None = None,
    ) -> None:
        self._pipeline = pipeline
        recipe, scored = pipeline.recipe, network or pipeline.network
        sizes = [windows_per_device] if windows_per_device else window_batch_sizes(scored, recipe.window.frames)
        key = recipe.encoder, recipe.head, recipe.current_code(), pipeline.classes, pipeline.dtype, not scored.encoder
        self._map = window_scorer(scored, variables, sizes, key)
        self.use = self._map.use

    def __call__(self, inputs: Inputs, fitting: bool = False) -> Iterator[EmbeddedClip | NoAnswerError]:
        recipe, sampler, classes = self._pipeline.recipe, self._pipeline.sampler, self._pipeline.classes
        mirrors = recipe.augment.flip and (fitting or recipe.classifier.averages_mirror)

        def views(clip: Clip | NoAnswerError) -> list[Clip]:
            if isinstance(clip, NoAnswerError):
                return []
            return [clip, clip.mirrored] if mirrors and isinstance(clip, DescribedClip) and clip.mirrored else [clip]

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
        seed, given = self._pipeline.recipe.train.seed, self._pipeline.fixed.specs["classifier"]
        return TrainingSet(examples, len(classes), seed, given.column_groups)
