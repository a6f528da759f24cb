"""A shallow network over embeddings."""

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from harjax.models.layers import dense


class ShallowNetwork(nn.Module):
    """Embeddings `[N, F]` are standardised, go through hidden layers with ReLU, and give logits `[N, classes]`."""

    classes: int
    widths: tuple[int, ...] = (100,)

    @nn.compact
    def __call__(self, embeddings: Array) -> Array:
        chex.assert_rank(embeddings, 2)
        mean = self.param("mean", nn.initializers.zeros, embeddings.shape[1:])
        deviation = self.param("deviation", nn.initializers.ones, embeddings.shape[1:])
        x = (embeddings.astype(jnp.float32) - mean) / deviation
        for depth, width in enumerate(self.widths, start=1):
            x = nn.relu(dense(width, f"layer{depth}")(x))
        return dense(self.classes, f"layer{len(self.widths) + 1}")(x)
