"""Windows to probabilities, on all local devices."""

from collections.abc import Callable
from typing import Any

import jax
from flax import linen as nn

from harjax.ops.device_map import DeviceMap


def window_scorer(module: nn.Module, variables: Any, windows_per_device: int | None = None) -> DeviceMap:
    """Maps each window to its probabilities, `[classes]`."""
    if windows_per_device is None:
        # One window's activations stay in a CPU's cache; an accelerator needs more to be busy.
        windows_per_device = 1 if jax.default_backend() == "cpu" else 8
    logits: Callable[..., Any] = module.apply
    return DeviceMap(lambda weights, batch: nn.softmax(logits(weights, batch)), variables, windows_per_device)
