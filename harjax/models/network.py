"""An encoder of frames under a head over time."""

import chex
from flax import linen as nn
from jax import Array


class ActionNetwork(nn.Module):
    """Windows `[B, T, H, W, 3]` (RGB, 0 to 255, uint8 or float) give float32 logits `[B, classes]`.

    With `train=True` batch norm uses the batch's statistics, taken over the devices of `axis_name`.
    """

    encoder: nn.Module
    head: nn.Module

    def __call__(self, windows: Array, train: bool = False, axis_name: str | None = None) -> Array:
        return self.logits_and_embedding(windows, train, axis_name)[0]

    def logits_and_embedding(
        self, windows: Array, train: bool = False, axis_name: str | None = None
    ) -> tuple[Array, Array]:
        chex.assert_shape(windows, (None, None, None, None, 3))
        features = self.encoder(windows.reshape(-1, *windows.shape[2:]), train, axis_name)
        return self.head(features.reshape(*windows.shape[:2], -1))
