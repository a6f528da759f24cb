"""Motion history and energy images (Bobick and Davis, 2001)."""

import jax.numpy as jnp
from jax import Array, lax

DURATION = 16  # frames


def motion_history(masks: Array, before: tuple[Array, Array] | None = None) -> Array:
    """bool `[T, H, W]` gives int8: `DURATION` where the silhouette changed, and elsewhere one less than before.

    `before` is the mask and the history of the frame before the first.
    """

    def step(previous: tuple[Array, Array], mask: Array) -> tuple[tuple[Array, Array], Array]:
        history = jnp.where(mask != previous[0], DURATION, jnp.maximum(previous[1] - 1, 0))
        return (mask, history), history

    return lax.scan(step, before or (masks[0], jnp.zeros(masks.shape[1:], jnp.int8)), masks)[1]


def motion_energy(history: Array) -> Array:
    return history > 0
