"""Saves memory in training, by computing activations again in the backward pass."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

_FROZEN_OUTPUT = "frozen_output"  # names the last value in an encoder that needs no gradient


def apply_blocks(x: Array, block: Any, fields: list[tuple[Any, ...]], trained: int, remat: bool) -> Array:
    """Applies `block(*each)` for each of `fields` in turn, under the names block1, block2 and so on.

    The last `trained` blocks are fine-tuned, and with `remat` their activations are not kept.
    """
    for number, each in enumerate(fields, start=1):
        if number == len(fields) - trained + 1:
            x, block = checkpoint_name(x, _FROZEN_OUTPUT), nn.remat(block) if remat else block
        x = block(*each, name=f"block{number}")(x)
    return x


def encode_in_parts(encoder: nn.Module, inputs: Array, parts: int) -> Array:
    """`encoder(inputs, train=True)`, holding the activations of one part of the inputs at a time."""
    key = encoder.make_rng("dropout") if encoder.has_rng("dropout") else jax.random.key(0)
    module, variables = encoder.unbind()

    def encode(part: tuple[Array, Array]) -> Any:
        rngs = {"params": part[1], "dropout": jax.random.fold_in(part[1], 1)}
        return module.apply(variables, part[0].astype(jnp.float32), train=True, rngs=rngs)

    size = math.ceil(len(inputs) / parts)
    padded = jnp.pad(inputs, [(0, -len(inputs) % size)] + [(0, 0)] * (inputs.ndim - 1))
    split = padded.reshape(-1, size, *inputs.shape[1:])
    recomputed = jax.checkpoint(encode, policy=jax.checkpoint_policies.save_only_these_names(_FROZEN_OUTPUT))
    features = lax.map(recomputed, (split, jax.random.split(key, len(split))))
    return features.reshape(len(padded), *features.shape[2:])[: len(inputs)]
