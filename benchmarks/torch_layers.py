"""PyTorch layers that hold harjax's weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

PIXEL_MEAN, PIXEL_DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)

Weights = Mapping[str, Any]


def parameter(array: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.ascontiguousarray(array)))


def convolution(weights: Weights, stride: int = 1) -> nn.Conv2d:
    side, _, inputs, outputs = weights["kernel"].shape
    layer = nn.Conv2d(inputs, outputs, side, stride, padding=side // 2)
    layer.weight, layer.bias = parameter(weights["kernel"].transpose(3, 2, 0, 1)), parameter(weights["bias"])
    return layer


def dense(weights: Weights) -> nn.Linear:
    layer = nn.Linear(*weights["kernel"].shape)
    layer.weight, layer.bias = parameter(weights["kernel"].T), parameter(weights["bias"])
    return layer


class Pixels(nn.Module):
    """uint8 `[N, H, W, 3]` gives normalised `[N, 3, H, W]`, laid out channels last."""

    def __init__(self, mean: tuple[float, ...] = PIXEL_MEAN, deviation: tuple[float, ...] = PIXEL_DEVIATION) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(mean))
        self.deviation = nn.Buffer(torch.tensor(deviation))

    def forward(self, frames: Tensor) -> Tensor:
        return ((frames - self.mean) / self.deviation).permute(0, 3, 1, 2)
