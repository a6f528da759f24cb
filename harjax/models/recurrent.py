"""Stacked GRU or LSTM layers over time. Equation numbers are those of Ullah and Munir (2022).

A layer runs its directions in one scan, so every parameter has a leading axis of directions.
The head is a tiny share of the work, and always computes in float32.
"""

from dataclasses import dataclass
from typing import Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from harjax.errors import require_positive, require_share
from harjax.models.layers import Standardise, dense
from harjax.ops.recurrence import Carry, recur


@dataclass(frozen=True)
class RecurrentSettings:
    cell: Literal["gru", "lstm"] = "gru"
    widths: tuple[int, ...] = (32, 32, 32)
    bidirectional: bool = True
    readout: Literal["last", "attention"] = "last"
    standardise: bool = False
    dropout: float = 0.0
    dense: int = 0  # the width of a hidden layer before the classifier; 0 is none

    def __post_init__(self) -> None:
        require_positive(self, "widths")
        require_share(self, "dropout")
        if self.dense < 0:
            raise ValueError(f"dense must be at least 0, not {self.dense}")


class RecurrentHead(nn.Module):
    """Features `[B, T, F]` give logits `[B, classes]` and the embedding that they were read from."""

    classes: int
    settings: RecurrentSettings = RecurrentSettings()

    @nn.compact
    def __call__(self, features: Array, *, train: bool = False) -> tuple[Array, Array]:
        chex.assert_rank(features, 3)
        if self.settings.standardise:
            features = Standardise(name="standardise")(features, train=train)
        layer = GRU if self.settings.cell == "gru" else LSTM
        x = features.swapaxes(0, 1)
        for depth, width in enumerate(self.settings.widths, start=1):
            readings = jnp.stack([x, x[::-1]], axis=1) if self.settings.bidirectional else x[:, None]
            states = layer(width, name=f"layer{depth}")(readings)
            forward, *backward = states.swapaxes(0, 1)
            x = jnp.concatenate([forward, *(state[::-1] for state in backward)], axis=-1)
        if self.settings.readout == "last":
            # Each direction's state once it has read the whole window.
            embedding = jnp.concatenate(list(states[-1]), axis=-1)
        else:
            embedding = AttentionOverTime(name="readout")(x)
        embedding = nn.Dropout(self.settings.dropout)(embedding, deterministic=not train)
        if self.settings.dense:  # Table 3 of Hussain and others (2022)
            embedding = nn.relu(nn.BatchNorm(not train, momentum=0.9, name="norm")(embedding))
            embedding = nn.relu(dense(self.settings.dense, "dense")(embedding))
        return dense(self.classes, "classifier")(embedding), embedding


class GRU(nn.Module):
    """`[T, directions, B, F]` gives the states `[T, directions, B, width]`."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        inputs, recurrent_kernel = _gate_weights(self, x, self.width, gates=3)
        candidate_bias = self.param("candidate_bias", nn.initializers.zeros, (x.shape[1], 1, self.width))

        def cell(carry: Carry, from_input: Array, from_state: Array) -> Carry:
            x_reset, x_update, x_candidate = jnp.split(from_input, 3, axis=-1)
            h_reset, h_update, h_candidate = jnp.split(from_state, 3, axis=-1)
            reset = nn.sigmoid(x_reset + h_reset)  # (12)
            update = nn.sigmoid(x_update + h_update)  # (13)
            candidate = jnp.tanh(x_candidate + reset * h_candidate)  # (14)
            return ((1 - update) * carry[0] + update * candidate,)  # (15)

        bias = jnp.pad(candidate_bias, ((0, 0), (0, 0), (2 * self.width, 0)))
        return recur(cell, (jnp.zeros_like(inputs[0, ..., : self.width]),), inputs, recurrent_kernel, bias)


class LSTM(nn.Module):
    """`[T, directions, B, F]` gives the states `[T, directions, B, width]`."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        inputs, recurrent_kernel = _gate_weights(self, x, self.width, gates=4)

        def cell(carry: Carry, from_input: Array, from_state: Array) -> Carry:
            admit, forget, candidate, emit = jnp.split(from_input + from_state, 4, axis=-1)
            # The 1 starts the forget gate open.
            memory = nn.sigmoid(forget + 1) * carry[1] + nn.sigmoid(admit) * jnp.tanh(candidate)
            return nn.sigmoid(emit) * jnp.tanh(memory), memory

        zeros = jnp.zeros_like(inputs[0, ..., : self.width])
        return recur(cell, (zeros, zeros), inputs, recurrent_kernel, jnp.zeros_like(recurrent_kernel[:, :1]))


def _gate_weights(layer: nn.Module, x: Array, width: int, gates: int) -> tuple[Array, Array]:
    """Declares a layer's weights. Gives the input's share of every gate at every step, as one product
    outside the scan, and the kernel for the state's share."""
    _, directions, _, features = x.shape
    initial = nn.initializers.lecun_normal(batch_axis=0)
    kernel = layer.param("kernel", initial, (directions, features, gates * width))
    bias = layer.param("bias", nn.initializers.zeros, (directions, 1, gates * width))
    recurrent_kernel = layer.param("recurrent_kernel", initial, (directions, width, gates * width))
    return jnp.einsum("tdbf,dfg->tdbg", x, kernel, precision="highest") + bias, recurrent_kernel


class AttentionOverTime(nn.Module):
    """`[T, B, F]` gives a learnt weighted mean over time, `[B, F]`."""

    @nn.compact
    def __call__(self, states: Array) -> Array:
        hidden = jnp.tanh(dense(states.shape[-1], "hidden")(states))
        scores = dense(1, "score", use_bias=False)(hidden)
        return (nn.softmax(scores, axis=0) * states).sum(0)
