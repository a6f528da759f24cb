"""Heads that work with any encoder: recurrent layers, and the mean over time."""

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from harjax.models.mean import MeanHead, MeanSettings
from harjax.models.recurrent import RecurrentHead, RecurrentSettings
from harjax.pipeline.kinds import register_head
from harjax.pipeline.stages import Head, Spec


@register_head("recurrent")
class Recurrent(RecurrentSettings, Head):
    uses_tuned_kernels = True

    @property
    def smallest_batch(self) -> int:
        """Batch norm turns a lone example into zeros."""
        return 2 if self.dense else 1

    def output_spec(self, given: Spec) -> Spec:
        given.require("a vector")
        return given.features(self.dense or self.widths[-1] * (2 if self.bidirectional else 1), steps=1)

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        return RecurrentHead(classes, self)


@register_head("mean")
class Mean(MeanSettings, Head):
    uses_tuned_kernels, learns_embedding = True, False

    def output_spec(self, given: Spec) -> Spec:
        given.require("a vector")
        return given.features(*given.shape, steps=1)

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        return MeanHead(classes, self)
