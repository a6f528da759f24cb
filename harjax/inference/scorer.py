"""Windows to probabilities and embeddings, on all local devices."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from harjax.models.network import ActionNetwork
from harjax.parallel.device_map import DeviceMap, batch_sizes, frames_at_once


def window_scorer(network: nn.Module, variables: Any, sizes: Sequence[int], key: Hashable = None) -> DeviceMap:
    """Maps each window to its head's probabilities, followed by its embedding. Equal keys share compilations."""
    return DeviceMap(_Scoring(key or network, network), variables, sizes)


@dataclass(frozen=True)
class _Scoring:
    __name__ = "score"  # as profiles show it
    key: Hashable
    network: nn.Module = field(compare=False)

    def __call__(self, weights: Any, windows: Array) -> Array:
        logits, embedding = self.network.apply(weights, windows, method="logits_and_embedding")
        return jnp.concatenate([nn.softmax(logits), jnp.asarray(embedding)], axis=-1)


def window_batch_sizes(network: ActionNetwork, frames: int) -> list[int]:
    """For each device, largest first. A head alone takes as many windows as an encoder takes frames, up to 32."""
    most = frames_at_once(pretrained=False)
    return batch_sizes(max(1, most // frames) if network.encoder else min(32, most))
