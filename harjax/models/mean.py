"""The simplest heads: the mean over time, with a dense layer or none. They cannot see the order of the frames."""

from dataclasses import dataclass
from typing import Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.errors import require_share
from harjax.models.layers import Standardise, dense


@dataclass(frozen=True)
class MeanSettings:
    kind: Literal["mean"] = "mean"
    standardise: bool = False
    dropout: float = 0.0

    def __post_init__(self) -> None:
        require_share(self, "dropout")

    @property
    def smallest_batch(self) -> int:
        return 1

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        return MeanHead(classes, self)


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


@dataclass(frozen=True)
class NoHeadSettings:
    """Nothing trains, and the classifier is fitted on each window's mean."""

    kind: Literal["none"] = "none"

    @property
    def smallest_batch(self) -> int:
        return 1

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        return NoHead(classes)


class NoHead(nn.Module):
    classes: int

    def __call__(self, features: Array, *, train: bool = False) -> tuple[Array, Array]:
        return jnp.zeros((len(features), self.classes)), features.mean(1)
