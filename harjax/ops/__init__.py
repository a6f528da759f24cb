"""Tuned primitives. Each stands beside the plain formula that a test holds it to."""

from harjax.ops.convolution import conv3x3
from harjax.ops.pooling import max_pool2x2

__all__ = ["conv3x3", "max_pool2x2"]
