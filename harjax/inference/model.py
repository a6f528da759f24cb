"""A trained run, ready to predict."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from harjax.buckets import PathLike, local
from harjax.data.index import StoredVideo, Stream
from harjax.data.records import Dataset, PreparedClip
from harjax.errors import HarjaxError, NoAnswerError, first_few, unless_no_answer
from harjax.inference.embedder import Embedder
from harjax.inference.parts import ClipLengths, read_parts
from harjax.inference.sources import Source, open_clip
from harjax.models.network import ActionNetwork
from harjax.parallel.mesh import DataMesh
from harjax.pipeline.absent import NoClassifier
from harjax.pipeline.cache import Encode
from harjax.pipeline.embeddings import Answer, EmbeddedClip, TrainingSet
from harjax.pipeline.fixed import Inputs
from harjax.pipeline.pipeline import Pipeline, part_of
from harjax.pipeline.stages import forget_traces
from harjax.progress import note
from harjax.runs.classifier_file import read_classifier
from harjax.runs.run import Run
from harjax.training.checkpoints import restore_latest_variables
from harjax.training.step import variable_shapes
from harjax.video.clips import Clip

Scored = np.ndarray | NoAnswerError  # a clip's probabilities, `[windows, classes]`, or why it has none

_PARTS_AT_ONCE = 4


@dataclass(frozen=True)
class Prediction:
    """A method that has nothing to go on gives no label, no probabilities, and the `reason`."""

    label: str | None
    probabilities: dict[str, float]  # in the order of the run's classes
    reason: str | None = None
    parts: int = 1  # that a long video was judged in
    caveat: str | None = None  # says so if their answers differ

    def top(self, count: int) -> list[tuple[str, float]]:
        return sorted(self.probabilities.items(), key=lambda item: -item[1])[:count]


class Model:
    """`module.apply(variables, windows)` gives logits over `classes` for uint8 `[B, T, H, W, 3]`."""

    def __init__(self, directory: Path, windows_per_device: int | None = None, portable: bool = False) -> None:
        """A `portable` one takes `train.dtype = "auto"` for float32, whatever this machine would choose."""
        forget_traces()
        self.directory, self.run = directory, Run.open(directory)
        self.classes, recipe = self.run.classes, self.run.recipe
        if edits := recipe.edits(recipe.current_code()):
            note(f"Warning: since {directory} was trained, {first_few(edits)}. Its answers may be wrong.")
        if portable and recipe.train.dtype == "auto":
            recipe = recipe.model_copy(update={"train": dataclasses.replace(recipe.train, dtype="float32")})
        self.pipeline = Pipeline(recipe, len(self.classes), self.run.fps, self.run.stream)
        self.lengths, self._windows_per_device = ClipLengths(self.run, directory), windows_per_device
        # Read first: it is written last, so if it is there, the checkpoint read below is the one that it fits.
        self._fitted = read_classifier(directory) or {}
        self.step, self.trained_variables = 0, dict[str, Any](params={})
        if recipe.trains:
            self.step, self.trained_variables = restore_latest_variables(directory, self.pipeline.stored_shapes())
        self.unfinished = f"this is step {self.step} of {self.run.steps}" if self.step < self.run.steps else None
        self.classifier = recipe.classifier
        if not self.classifier.is_absent and (self.unfinished or not self._fitted):
            self.unfinished = f"{self.unfinished or 'its classifier is not fitted'}, and its head's softmax answers"
            self.classifier, self._fitted = NoClassifier(), {}
        self.module = self.pipeline.whole_network.clone(classifier=self.classifier.build(len(self.classes)))

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        """Those of `module`, with any pretrained weights."""
        whole = self.pipeline.whole_variables(self.trained_variables)
        if self.module.classifier is not None:
            whole["params"] = whole["params"] | {"classifier": self._fitted}
        return jax.device_put(whole, _one_device())

    @property
    def size(self) -> int:
        """How many stored numbers it needs to answer."""
        encoder, window = self.run.recipe.encoder, self.run.recipe.window
        arrays = [part_of(self.trained_variables, "head"), self._fitted]
        if not encoder.is_absent:
            shape = (window.frames,) * (encoder.scope == "window") + (window.size or 16,) * 2 + (3,)
            arrays.append(variable_shapes(encoder.build(self.pipeline.dtype), shape))
        return sum(leaf.size for leaf in jax.tree.leaves(arrays))

    @functools.cached_property
    def embedder(self) -> Embedder:
        variables = self.variables if self.run.recipe.encoder.trains else self.trained_variables
        return Embedder(self.pipeline, variables, self._windows_per_device)

    @functools.cached_property
    def live_encoder(self) -> Encode:
        """The encoder alone, for windows that share frames. It has one batch size, so it compiles only once."""
        encoder, dtype = self.run.recipe.encoder, self.pipeline.dtype
        variables = part_of(self.variables, "encoder") if self.module.encoder else encoder.load(dtype)
        return encoder.runner(dtype, variables, live=True)

    @functools.cached_property
    def head_embedder(self) -> Embedder:
        """Takes what `live_encoder` and any clip features give."""
        head = {name: {"head": tree} for name, tree in part_of(self.trained_variables, "head").items()}
        return Embedder(self.pipeline, head, 4, ActionNetwork(None, self.module.head))

    @functools.cached_property
    def _answer(self) -> Answer:
        self.require_answers()
        return self.classifier.load(self._fitted, len(self.classes))

    def require_answers(self) -> None:
        if self.unfinished and not self.run.recipe.trains:
            raise HarjaxError(f"{self.directory} is unfinished. Run its `harjax train` command to go on.")

    def predict(self, video: Source, fps: float | None = None) -> Prediction:
        """Classifies one video.

        Args:
            video: A file, a folder of frames, or uint8 RGB `[T, H, W, 3]` of any size. A run on skeletons also takes
                keypoints: a file, an OpenPose folder, or floats `[T, people, joints, 3]`.
            fps: The frame rate of an array. The default is the run's.

        Returns:
            The `label` and the `probabilities` by class name, or no label and the `reason`.
        """
        return self.predict_clip(*open_clip(video, fps, self.run))

    def predict_clip(self, clip: Clip, stream: Stream) -> Prediction:
        return self.prediction(self.score_parts(clip, stream))

    def score_parts(self, clip: Clip, stream: Stream) -> list[Scored]:
        """Each of the clip's `lengths.parts`."""
        parts, scored = self.lengths.parts(len(clip)), list[Scored]()
        clips = read_parts(clip, parts, self.pipeline.fixed.frames_read) if len(parts) > 1 else [clip]
        inputs = (unless_no_answer(self.pipeline.fixed.of_clip, each, stream) for each in clips)
        while some := list(itertools.islice(inputs, _PARTS_AT_ONCE)):
            scored += self.score(some)
        return scored

    def score_prepared(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> Iterator[list[Scored]]:
        """The parts of each video."""
        parts = [[*map(clip.part, self.lengths.parts(len(clip)))] for clip in self._clips(dataset, videos)]
        scored = self.score(self.pipeline.fixed.of_records([part for each in parts for part in each]))
        return (list(itertools.islice(scored, len(each))) for each in parts)

    def score(self, inputs: Inputs, embedder: Embedder | None = None) -> Iterator[Scored]:
        """The one way to probabilities."""
        answer = self._answer
        return (
            answer(clip) if isinstance(clip, EmbeddedClip) else clip for clip in (embedder or self.embedder)(inputs)
        )

    def prediction(self, parts: Sequence[Scored]) -> Prediction:
        """A video's probabilities are the mean of the windows of all its parts that have an answer."""
        if not (answered := [part for part in parts if isinstance(part, np.ndarray)]):
            return Prediction(None, {}, str(parts[0]), len(parts))
        mean, caveat = np.concatenate(answered).mean(0, dtype=np.float64), None
        labels = Counter(self.classes[p.mean(0).argmax()] if isinstance(p, np.ndarray) else None for p in parts)
        if len(labels) > 1:
            counts = [f"{'no answer' if label is None else label} in {count}" for label, count in labels.most_common()]
            caveat = (
                f"Its {len(parts)} parts of {self.lengths.usual_seconds:.1f} s disagree: {first_few(counts)}. "
                "`harjax watch` says what happens when."
            )
        probabilities = dict(zip(self.classes, mean.tolist(), strict=True))
        return Prediction(self.classes[mean.argmax()], probabilities, None, len(parts), caveat)

    def training_set(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> TrainingSet:
        return self.embedder.training_set(self.inputs_of(dataset, videos), videos, self.classes)

    def inputs_of(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> Inputs:
        return self.pipeline.fixed.of_records(self._clips(dataset, videos))

    def _clips(self, dataset: Dataset, videos: Sequence[StoredVideo]) -> list[PreparedClip]:
        return [PreparedClip(dataset, video, self.run.streams, self.run.fps, self.run.short_side) for video in videos]


def load(run: PathLike) -> Model:
    """Opens a run directory at its latest checkpoint, and returns a `Model` on whatever devices are here."""
    model = Model(local(run))
    model.require_answers()
    if model.unfinished:
        note(f"{run} is unfinished: {model.unfinished}.")
    return model


def _one_device() -> jax.sharding.Sharding:
    """So that the variables mix with a user's own arrays."""
    return DataMesh(batch_size=1).replicated
