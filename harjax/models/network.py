"""An encoder of frames under a head over time."""

import math
from typing import Any

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array, lax

OUTPUT_LAYER = ("params", "head", "classifier")  # its place among the variables
FROZEN_OUTPUT = "frozen_output"  # names the last value in an encoder that needs no gradient


class ActionNetwork(nn.Module):
    """Windows `[B, T, H, W, 3]` (RGB, 0 to 255, uint8 or float) give float32 logits `[B, classes]`.

    Without an encoder, windows go to the head as they are. With `train=True` batch norm uses the batch's statistics,
    taken over the devices of `axis_name`, and dropout uses `dropout_keys`, one for each window.
    """

    encoder: nn.Module | None
    head: nn.Module
    accumulate: int = 1  # the encoder's gradient is summed over this many parts of a batch
    classifier: nn.Module | None = None  # answers from the embedding, in the head's place

    def __call__(
        self, windows: Array, train: bool = False, axis_name: str | None = None, dropout_keys: Array | None = None
    ) -> Array:
        logits, embedding = self.logits_and_embedding(windows, train, axis_name, dropout_keys)
        return logits if self.classifier is None else self.classifier(embedding)

    def logits_and_embedding(
        self, windows: Array, train: bool = False, axis_name: str | None = None, dropout_keys: Array | None = None
    ) -> tuple[Array, Array]:
        """The head's."""
        features = windows
        if self.encoder is not None:
            chex.assert_shape(windows, (None, None, None, None, 3))
            frames = windows.reshape(-1, *windows.shape[2:])
            if train and self.accumulate > 1:
                features = _encode_in_parts(self.encoder, frames, self.accumulate)
            else:
                features = self.encoder(frames, train, axis_name)
            features = features.reshape(*windows.shape[:2], -1)
        return self.head(features.astype(jnp.float32), train, axis_name, dropout_keys)


def _encode_in_parts(encoder: nn.Module, frames: Array, parts: int) -> Array:
    """Holds one part's activations at a time. The head still sees the whole batch, so its statistics do not change."""
    module, variables = encoder.unbind()
    encode = jax.checkpoint(
        lambda frame: module.apply(variables, frame, True),
        policy=jax.checkpoint_policies.save_only_these_names(FROZEN_OUTPUT),
    )
    size = math.ceil(len(frames) / parts)
    padded = jnp.pad(frames, [(0, -len(frames) % size), (0, 0), (0, 0), (0, 0)])
    features = lax.map(encode, padded.reshape(-1, size, *frames.shape[1:]))
    return features.reshape(len(padded), -1)[: len(frames)]


def join_frozen(variables: dict[str, Any]) -> dict[str, Any]:
    """Puts the collection "frozen", parameters that do not train, back among the others for `apply`."""
    params = unflatten_dict(flatten_dict(variables.get("frozen", {})) | flatten_dict(variables["params"]))
    return without_frozen(variables) | {"params": params}


def without_frozen(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: tree for name, tree in variables.items() if name != "frozen"}
