"""The 3D CNN, as a head over pictures."""

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from harjax.models.cnn3d import CNN3D, CNN3DSettings
from harjax.pipeline.kinds import register_head
from harjax.pipeline.stages import Head, Spec


@register_head("cnn3d")
class CNN3DHead(CNN3DSettings, Head):
    uses_tuned_kernels = True

    def output_spec(self, given: Spec) -> Spec:
        given.require("a picture")
        if min(given.steps, *given.shape[:2]) < (shortest := 2 ** (len(self.filters) + 2) - 3):
            raise ValueError(f"needs a window.frames and a window.size of at least {shortest}")
        return given.features(self.widths[-1], steps=1)

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        return CNN3D(classes, self, dtype)
