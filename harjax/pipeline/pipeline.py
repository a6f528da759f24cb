"""A recipe's stages, built and joined. The trainer, the evaluator and the predictor know a method only by this."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from flax import linen as nn

from harjax.data.index import Stream
from harjax.data.pipeline import Examples, decoding_processes
from harjax.data.records import PreparedClip
from harjax.data.windows import Sampler
from harjax.models.network import ActionNetwork, merged, without_frozen
from harjax.parallel import hosts
from harjax.pipeline.config import PipelineConfig
from harjax.pipeline.fixed import FixedStages, Inputs
from harjax.training.resident import host_budget
from harjax.training.step import init_variables, variable_shapes
from harjax.training.trainer import Trainer
from harjax.video.clips import Clip
from harjax.video.timing import DEFAULT_FPS


class Pipeline:
    """Cuts the stages at the first that trains. The `fixed` ones before the cut turn a clip into what `network` takes.

    `whole_network` also holds a frozen encoder, if that leads straight to the head.
    `fps` and `stream` are those of the data that it learns from.
    """

    def __init__(
        self, recipe: PipelineConfig, classes: int, fps: float = DEFAULT_FPS, stream: Stream = "frames"
    ) -> None:
        self.recipe, self.classes, self.fixed = recipe, classes, FixedStages(recipe, fps, stream)
        self.dtype, self.sampler, self.takes_pixels = self.fixed.dtype, self.fixed.sampler, self.fixed.gives_pixels
        encoder, head = recipe.encoder, recipe.head.build(classes, self.dtype)
        self.whole_network = self.network = ActionNetwork(None, head)
        if not encoder.is_absent and recipe.features.is_absent:
            module, takes_windows = encoder.build(self.dtype), encoder.scope == "window"
            self.whole_network = ActionNetwork(module, head, recipe.train.accumulate, encodes_windows=takes_windows)
            self.network = self.whole_network if encoder.trains else self.network

        # The shapes of a window as `network` takes it. In training, pixels come larger, to be cropped.
        self.input_dtype, self._training_window = self.fixed.output.dtype, self.sampler.window
        self.input_shape = self.training_shape = (self.fixed.output.steps, *self.fixed.output.shape)
        if self.takes_pixels:
            size = recipe.augment.source_size(recipe.window.size)
            self._training_window = dataclasses.replace(recipe.window, size=size)
            self.training_shape = self._training_window.shape

    @property
    def output_layer(self) -> tuple[str, ...] | None:
        """Its place among the variables, if the head names it."""
        return ("params", "head", name) if (name := self.recipe.head.output_layer) else None

    @property
    def stock_conv_groups(self) -> frozenset[int]:
        """The group counts of any convolutions that do not come from `harjax.ops`."""
        stages = [
            stage for stage in (self.recipe.encoder, self.recipe.head) if stage.trains and not stage.uses_tuned_kernels
        ]
        return frozenset().union(*(stage.traced(self.fixed.specs[stage.table]).conv_groups for stage in stages))

    def training_inputs(self, clips: Sequence[PreparedClip]) -> Inputs:
        """Each host first fills the cache for its own share of the clips."""
        if jax.process_count() > 1:
            self.fixed.of_records(hosts.own_share(clips))
            hosts.wait_for_all()
        return self.fixed.of_records(clips, self._training_window.size)

    def examples(self, inputs: Sequence[Clip], labels: Sequence[int]) -> Examples:
        recipe = self.recipe
        return Examples(
            inputs,
            labels,
            Sampler(self._training_window, self.sampler.fps),
            jitter=self.takes_pixels or not recipe.features.is_absent,  # a frozen encoder sees only the scored frames
            shift=recipe.augment.shift,
            flip=bool(recipe.augment.flip),
            memory=host_budget(),
            processes=decoding_processes() if self.takes_pixels else 0,
        )

    def trainer(self) -> Trainer:
        recipe, rate_share = self.recipe, self.recipe.encoder.rate_share
        is_tuned = recipe.encoder.uses_tuned_kernels and recipe.head.uses_tuned_kernels
        augment = functools.partial(recipe.augment, size=recipe.window.size) if self.takes_pixels else None
        return Trainer(
            self.network, recipe.train, self.training_shape, augment, rate_share, self.stock_conv_groups, is_tuned
        )

    def first_variables(self) -> dict[str, Any]:
        """Those of `network`, before any training. Parameters that fine-tuning leaves alone are under "frozen"."""
        return self._variables(functools.partial(init_variables, seed=self.recipe.train.seed))

    def variable_shapes(self) -> dict[str, Any]:
        return self._variables(variable_shapes)

    def stored_shapes(self) -> dict[str, Any]:
        """Of the variables in a checkpoint."""
        return without_frozen(self.variable_shapes())

    def whole_variables(self, stored: dict[str, Any]) -> dict[str, Any]:
        """Those of `whole_network`: a checkpoint's, over any pretrained ones."""
        has_pretrained = self.whole_network.encoder is not None and self.recipe.encoder.pretrained
        return {"params": {}} | merged(self._pretrained() if has_pretrained else {}, stored)

    def _pretrained(self) -> dict[str, Any]:
        return {name: {"encoder": tree} for name, tree in self.recipe.encoder.load(self.dtype).items()}

    def _variables(self, initialise: Callable[[nn.Module, tuple[int, ...]], dict[str, Any]]) -> dict[str, Any]:
        encoder, to_head = self.recipe.encoder, self.fixed.specs["head"]
        if not self.recipe.trains:
            return {"params": {}}
        if not (encoder.trains and encoder.pretrained):
            return initialise(self.network, self.input_shape)
        head = initialise(ActionNetwork(None, self.network.head), (to_head.steps, *to_head.shape))
        variables = merged(self._pretrained(), head)
        layers = variables["params"]["encoder"]
        return variables | {"frozen": {"encoder": {n: layers.pop(n) for n in list(layers) if encoder.is_frozen(n)}}}


def part_of(variables: dict[str, Any], part: str) -> dict[str, Any]:
    """The variables of a network's "encoder" or "head"."""
    return {name: tree[part] for name, tree in variables.items() if part in tree}
