"""A recipe's stages, built and joined. The trainer, the evaluator and the predictor know a method only by this."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from flax import linen as nn

from harjax.data.index import Stream, VideoInfo
from harjax.data.pipeline import Examples, decoding_processes
from harjax.data.records import PreparedClip
from harjax.data.windows import Sampler
from harjax.errors import HarjaxError, NoAnswerError, first_few
from harjax.features.inputs import FrozenInputs, PixelInputs
from harjax.features.poses import PoseInputs
from harjax.features.silhouettes import SilhouetteInputs
from harjax.models import ActionNetwork, DualAttentionSettings, InBRwSASettings
from harjax.models.network import without_frozen
from harjax.ops.backend import resolve_dtype
from harjax.parallel import hosts
from harjax.pose.descriptor import PoseFeatures
from harjax.pose.estimator import PoseSettings
from harjax.progress import note
from harjax.runs.recipe import Recipe
from harjax.silhouettes.settings import SilhouetteSettings
from harjax.training.resident import host_budget
from harjax.training.step import init_variables, variable_shapes
from harjax.training.trainer import Trainer
from harjax.video.clips import Clip
from harjax.video.framing import Framing
from harjax.video.timing import DEFAULT_FPS
from harjax.weights.pretrained import PretrainedEncoder, PretrainedSettings

Inputs = Sequence[Clip | NoAnswerError]


class InputStage(Protocol):
    """All that comes before the first weight that trains."""

    def of_clip(self, clip: Clip, stream: Stream = "frames") -> Clip:
        """Raises `NoAnswerError` if the clip gives it nothing to go on."""

    def of_records(self, clips: Sequence[PreparedClip]) -> Inputs: ...


class Stages:
    """`inputs` turn a clip into what `network` takes. That is all of `whole_network` but a frozen encoder.

    `fps` and `stream` are those of the data that it learns from.
    """

    def __init__(self, recipe: Recipe, classes: int, fps: float = DEFAULT_FPS, stream: Stream = "frames") -> None:
        self.recipe, self.classes, self.fps, self.dtype = recipe, classes, fps, resolve_dtype(recipe.train.dtype)
        window, features = recipe.window, recipe.features
        self.sampler, self._stream = Sampler(window, fps), stream
        self._pretrained: PretrainedEncoder | None = None
        self.framing, encoder = Framing(window.size), None
        if isinstance(recipe.encoder, PretrainedSettings):
            assert recipe.backbone, "the recipe must be pinned"
            self._pretrained = PretrainedEncoder(recipe.encoder, recipe.backbone, self.dtype)
            encoder, self.framing = self._pretrained.module, recipe.backbone.framing.at_size(window.size)
        elif isinstance(recipe.encoder, DualAttentionSettings | InBRwSASettings):
            encoder = recipe.encoder.build(self.dtype)
        head = recipe.head.build(classes, self.dtype)
        self.whole_network = self.network = ActionNetwork(encoder, head, recipe.train.accumulate)

        self.inputs: InputStage
        self._training_inputs: InputStage
        self._training_window = dataclasses.replace(window, size=recipe.augment.source_size(window.size))
        self.input_shape: tuple[int, ...] = window.shape  # of a window, as `network` takes it
        if isinstance(features, SilhouetteSettings):
            self.inputs = SilhouetteInputs(features, window.size, fps)
            self.input_shape = (window.frames, *features.row_shape(window.size))
        elif isinstance(recipe.encoder, PoseSettings) and isinstance(features, PoseFeatures):
            self.inputs = PoseInputs(recipe.encoder, features, self.dtype, fps)
            self.sampler = Sampler(window, self.inputs.rate)
            self.input_shape = (window.frames, *features.row_shape(window.size))
        elif self._pretrained and recipe.is_frozen:
            self.network = ActionNetwork(None, head)
            self.inputs = FrozenInputs(self._pretrained, self.framing, self.sampler, stream)
            self.input_shape = (window.frames, self._pretrained.width)
        else:
            self.inputs = PixelInputs(self.framing, fps, stream)
        self._training_inputs, self.training_shape = self.inputs, self.input_shape
        if self.takes_pixels:
            self._training_inputs = PixelInputs(self.framing.at_size(self._training_window.size), fps, stream)
            self.training_shape = self._training_window.shape

    @property
    def takes_pixels(self) -> bool:
        return isinstance(self.inputs, PixelInputs)

    @property
    def input_dtype(self) -> np.dtype:
        """Of a window, as `network` takes it."""
        return np.dtype(np.uint8 if self.takes_pixels else np.int8 if len(self.input_shape) > 2 else np.float32)

    def input_or_reason(self, clip: Clip, stream: Stream) -> Clip | NoAnswerError:
        """What `network` takes of a clip, or why the clip gives it nothing to go on."""
        try:
            return self.inputs.of_clip(clip, stream)
        except NoAnswerError as reason:
            return reason.with_traceback(None)  # which would keep the clip's frames

    def frames_read(self, length: int) -> Sequence[int]:
        """Those of a clip of that length that an answer depends on."""
        if isinstance(self.inputs, PoseInputs):
            return self.inputs.sampled(length)
        if isinstance(self.inputs, SilhouetteInputs) or self._stream != "frames":  # subtraction takes them all
            return range(length)
        return self.sampler.sampled(length)

    def count_windows(self, clips: Sequence[Clip]) -> int:
        """In an epoch, before clip features have dropped any frames."""
        return sum(self.sampler.count(round(len(clip) * self.sampler.fps / self.fps)) for clip in clips)

    def training_inputs(self, clips: Sequence[PreparedClip]) -> Inputs:
        """Each host first fills the cache for its own share of the clips."""
        if jax.process_count() > 1:
            self._training_inputs.of_records(hosts.own_share(clips))
            hosts.wait_for_all()
        return self._training_inputs.of_records(clips)

    def examples(self, inputs: Sequence[Clip], labels: Sequence[int]) -> Examples:
        return Examples(
            inputs,
            labels,
            Sampler(self._training_window, self.sampler.fps),
            jitter=not self.recipe.is_frozen,
            shift=self.recipe.augment.shift,
            flip=bool(self.recipe.augment.flip),
            memory=host_budget(),
            processes=decoding_processes() if self.takes_pixels else 0,
        )

    def trainer(self) -> Trainer:
        recipe = self.recipe
        augment = functools.partial(recipe.augment, size=recipe.window.size) if self.takes_pixels else None
        encoder_share = self._pretrained.settings.rate_share if self._pretrained else 1.0
        return Trainer(self.network, recipe.train, self.training_shape, augment, encoder_share)

    def first_variables(self) -> dict[str, Any]:
        """Those of `network`, before any training."""
        return self._variables(functools.partial(init_variables, seed=self.recipe.train.seed))

    def _variables(self, initialise: Callable[[nn.Module, tuple[int, ...]], dict[str, Any]]) -> dict[str, Any]:
        if not self.recipe.trains:
            return {"params": {}}
        if self._pretrained is None:
            return initialise(self.network, self.input_shape)
        variables = initialise(ActionNetwork(None, self.network.head), (1, self._pretrained.width))
        if not self.recipe.is_frozen:
            variables["params"]["encoder"], frozen = self._pretrained.load()
            variables["frozen"] = {"encoder": frozen}
        return variables

    def variable_shapes(self) -> dict[str, Any]:
        return self._variables(variable_shapes)

    def stored_shapes(self) -> dict[str, Any]:
        """Of the variables in a checkpoint."""
        return without_frozen(self.variable_shapes())

    def frozen_variables(self) -> dict[str, Any]:
        """Those that `whole_network` needs, and a checkpoint leaves out."""
        return {"frozen": {"encoder": self._pretrained.load()[1]}} if self._pretrained else {}


def require_learnable(inputs: Inputs, videos: Sequence[VideoInfo]) -> None:
    """Names the training videos that give the method nothing to go on. They must leave two classes."""
    pairs = list(zip(inputs, videos, strict=True))
    if not (lost := [f"{video.name} ({each})" for each, video in pairs if isinstance(each, NoAnswerError)]):
        return
    problem = f"{len(lost)} of the {len(pairs)} training videos give this method nothing to go on: {first_few(lost)}."
    left = {video.label for each, video in pairs if not isinstance(each, NoAnswerError)}
    if len(left) < 2:
        raise HarjaxError(f"{problem} That leaves fewer than two classes. Try another recipe, as dinov2_linear.")
    gone = sorted({video.label for _, video in pairs} - left)
    note(f"{problem} They are left out" + (f", and with them all of: {first_few(gone)}." if gone else "."))
