"""Windows to probabilities and embeddings, on all local devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from harjax.models.network import ActionNetwork
from harjax.parallel.device_map import DeviceMap, batch_sizes, frames_at_once


def window_scorer(network: nn.Module, variables: Any, sizes: Sequence[int]) -> DeviceMap:
    """Maps each window to its head's probabilities, followed by its embedding."""
    return DeviceMap(_scoring(network), variables, sizes)


@functools.lru_cache(8)
def _scoring(network: nn.Module) -> Callable[[Any, Array], Array]:
    def score(weights: Any, windows: Array) -> Array:
        logits, embedding = network.apply(weights, windows, method="logits_and_embedding")
        return jnp.concatenate([nn.softmax(logits), jnp.asarray(embedding)], axis=-1)

    return score


def window_batch_sizes(network: ActionNetwork, frames: int) -> list[int]:
    """For each device, largest first. A head alone takes as many windows as an encoder takes frames, up to 32."""
    most = frames_at_once(pretrained=False)
    return batch_sizes(max(1, most // frames) if network.encoder else min(32, most))
