"""A recipe's stages, built and joined. The trainer, the evaluator and the predictor know a method only by this."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from flax import linen as nn

from harjax.data.pipeline import Examples
from harjax.data.records import PreparedClip
from harjax.data.windows import Sampler
from harjax.features.inputs import FrozenInputs, PixelInputs
from harjax.models import ActionNetwork
from harjax.models.network import without_frozen
from harjax.ops.backend import resolve_dtype
from harjax.recipe import Recipe
from harjax.training.step import init_variables, variable_shapes
from harjax.training.trainer import Trainer
from harjax.video.framing import Framing
from harjax.video.timing import DEFAULT_FPS
from harjax.weights.pretrained import PretrainedEncoder, PretrainedSettings


class Stages:
    """`inputs` turn a clip into what `network` takes. That is all of `whole_network` but a frozen encoder."""

    def __init__(self, recipe: Recipe, classes: int, fps: float = DEFAULT_FPS) -> None:
        self.recipe, self.classes, self.dtype = recipe, classes, resolve_dtype(recipe.train.dtype)
        self.sampler = Sampler(recipe.window, fps)
        self._pretrained: PretrainedEncoder | None = None
        if isinstance(recipe.encoder, PretrainedSettings):
            assert recipe.backbone, "the recipe must be pinned"
            self._pretrained = PretrainedEncoder(recipe.encoder, recipe.backbone, self.dtype)
            encoder, framing = self._pretrained.module, recipe.backbone.framing.at_size(recipe.window.size)
        else:
            encoder, framing = recipe.encoder.build(self.dtype), Framing(recipe.window.size)
        self.whole_network = self.network = ActionNetwork(encoder, recipe.head.build(classes), recipe.train.accumulate)

        self.inputs: PixelInputs | FrozenInputs = PixelInputs(framing)
        self.training_window = dataclasses.replace(recipe.window, size=recipe.augment.source_size(recipe.window.size))
        self._training_inputs: PixelInputs | FrozenInputs = PixelInputs(framing.at_size(self.training_window.size))
        self.training_shape: tuple[int, ...] = self.training_window.shape
        if self._pretrained and recipe.is_frozen:
            self.network = ActionNetwork(None, self.whole_network.head)
            self.inputs = self._training_inputs = FrozenInputs(self._pretrained, framing, self.sampler)
            self.training_shape = (recipe.window.frames, self._pretrained.width)

    def examples(self, clips: Sequence[PreparedClip], labels: Sequence[int]) -> Examples:
        inputs = self._training_inputs.of_records(clips)
        return Examples(
            inputs, labels, Sampler(self.training_window, self.sampler.fps), jitter=not self.recipe.is_frozen
        )

    def trainer(self, steps: int, adjustable: bool = False) -> Trainer:
        recipe = self.recipe
        augment = None if recipe.is_frozen else functools.partial(recipe.augment, size=recipe.window.size)
        encoder_share = self._pretrained.settings.rate_share if self._pretrained else 1.0
        build = recipe.train.build_adjustable_optimizer if adjustable else recipe.train.build_optimizer
        return Trainer(self.network, recipe.train, steps, recipe.window.frames, build(steps, encoder_share), augment)

    def first_variables(self) -> dict[str, Any]:
        """Those of `network`, before any training."""
        return self._variables(functools.partial(init_variables, seed=self.recipe.train.seed))

    def _variables(self, initialise: Callable[[nn.Module, tuple[int, ...]], dict[str, Any]]) -> dict[str, Any]:
        if self._pretrained is None:
            return initialise(self.network, self.recipe.window.shape)
        variables = initialise(ActionNetwork(None, self.network.head), (1, self._pretrained.width))
        if not self.recipe.is_frozen:
            variables["params"]["encoder"], frozen = self._pretrained.load()
            variables["frozen"] = {"encoder": frozen}
        return variables

    def stored_shapes(self) -> dict[str, Any]:
        """Of the variables in a checkpoint."""
        return without_frozen(self._variables(variable_shapes))

    def frozen_variables(self) -> dict[str, Any]:
        """Those that `whole_network` needs, and a checkpoint leaves out."""
        return {"frozen": {"encoder": self._pretrained.load()[1]}} if self._pretrained else {}
