"""The simplest head: the mean over time, and a dense layer. It cannot see the order of the frames."""

from dataclasses import dataclass

import chex
from flax import linen as nn
from jax import Array

from harjax.errors import require_share
from harjax.models.layers import Standardise, dense


@dataclass(frozen=True)
class MeanSettings:
    standardise: bool = False
    dropout: float = 0.0

    def __post_init__(self) -> None:
        require_share(self, "dropout")


class MeanHead(nn.Module):
    """Features `[B, T, F]` give logits `[B, classes]` and the embedding that they were read from."""

    classes: int
    settings: MeanSettings = MeanSettings()

    @nn.compact
    def __call__(self, features: Array, *, train: bool = False) -> tuple[Array, Array]:
        chex.assert_rank(features, 3)
        if self.settings.standardise:
            features = Standardise(name="standardise")(features, train=train)
        embedding = nn.Dropout(self.settings.dropout)(features.mean(1), deterministic=not train)
        # Standardised features are a pretrained encoder's, on which random weights are only noise to unlearn.
        initial = nn.initializers.zeros if self.settings.standardise else nn.initializers.lecun_normal()
        return dense(self.classes, "classifier", kernel_init=initial)(embedding), embedding
