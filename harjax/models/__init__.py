"""Flax modules. They need only JAX, Flax and chex."""

from harjax.models.da_cnn import DualAttentionCNN, DualAttentionSettings
from harjax.models.network import ActionNetwork
from harjax.models.recurrent import RecurrentHead, RecurrentSettings

__all__ = ["ActionNetwork", "DualAttentionCNN", "DualAttentionSettings", "RecurrentHead", "RecurrentSettings"]
