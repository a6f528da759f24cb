"""An encoder under a head over time."""

from typing import Any

import chex
import jax.numpy as jnp
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from harjax.ops.recomputation import encode_in_parts


class ActionNetwork(nn.Module):
    """Windows `[B, T, H, W, 3]` (RGB, 0 to 255, uint8 or float) give float32 logits `[B, classes]`.

    The encoder and the head are called as `module(x, train=train)`, on float32 inputs.

    Attributes:
        encoder: Maps frames `[N, H, W, 3]` to `[N, F]`. Without one, windows go to the head as they are.
        head: Maps `[B, T, F]` to logits, or to the logits and the embedding `[B, E]` that they were read from.
        accumulate: The encoder's gradient is summed over this many parts of a batch, to save memory.
        classifier: Answers from the embedding, in the head's place.
        encodes_windows: The encoder maps whole windows to `[B, F]` or `[B, steps, F]`.
    """

    encoder: nn.Module | None
    head: nn.Module
    accumulate: int = 1
    classifier: nn.Module | None = None
    encodes_windows: bool = False

    def __call__(self, windows: Array, train: bool = False) -> Array:
        logits, embedding = self.logits_and_embedding(windows, train)
        return logits if self.classifier is None else self.classifier(embedding)

    def logits_and_embedding(self, windows: Array, train: bool = False) -> tuple[Array, Array]:
        """The head's logits and embedding. If it gives only logits, they serve as both."""
        features = windows
        if self.encoder is not None:
            chex.assert_shape(windows, (None, None, None, None, 3))
            inputs = windows if self.encodes_windows else windows.reshape(-1, *windows.shape[2:])
            if train and self.accumulate > 1:
                features = encode_in_parts(self.encoder, inputs, self.accumulate)
            else:
                features = self.encoder(inputs.astype(jnp.float32), train=train)
            features = features.reshape(len(windows), -1, features.shape[-1])
        outputs = self.head(features.astype(jnp.float32), train=train)
        logits, embedding = outputs if isinstance(outputs, tuple) else (outputs, outputs)
        return logits.astype(jnp.float32), embedding.astype(jnp.float32)


def join_frozen(variables: dict[str, Any]) -> dict[str, Any]:
    """Puts the collection "frozen", parameters that do not train, back among the others for `apply`."""
    return without_frozen(variables) | {"params": merged(variables.get("frozen", {}), variables["params"])}


def merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    return unflatten_dict(flatten_dict(under) | flatten_dict(over))


def without_frozen(variables: dict[str, Any]) -> dict[str, Any]:
    return {name: tree for name, tree in variables.items() if name != "frozen"}
