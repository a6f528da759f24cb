"""Windows to probabilities, on all local devices."""

from collections.abc import Callable
from typing import Any

import jax
from flax import linen as nn

from harjax.ops.device_map import DeviceMap


def window_scorer(module: nn.Module, variables: Any, windows_per_device: int) -> DeviceMap:
    """Maps each window to its probabilities, `[classes]`."""
    logits: Callable[..., Any] = module.apply
    return DeviceMap(lambda weights, batch: nn.softmax(logits(weights, batch)), variables, windows_per_device)


def windows_at_once(frames_per_window: int) -> int:
    """A few frames' activations stay in a CPU's cache; an accelerator needs more to be busy."""
    return max(1, (8 if jax.default_backend() == "cpu" else 128) // frames_per_window)
