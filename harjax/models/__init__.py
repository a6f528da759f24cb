"""Flax modules. They need only JAX, Flax and chex."""

from harjax.models.da_cnn import DualAttentionCNN, DualAttentionSettings
from harjax.models.mean import MeanHead, MeanSettings
from harjax.models.network import ActionNetwork
from harjax.models.recurrent import RecurrentHead, RecurrentSettings
from harjax.models.vit import VisionTransformer, ViTArchitecture

__all__ = [
    "ActionNetwork",
    "DualAttentionCNN",
    "DualAttentionSettings",
    "MeanHead",
    "MeanSettings",
    "RecurrentHead",
    "RecurrentSettings",
    "ViTArchitecture",
    "VisionTransformer",
]
