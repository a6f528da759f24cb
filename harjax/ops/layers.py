"""Flax layers on the tuned kernels. Each computes what its first line says, with the plain layers' parameters."""

import math

import jax.numpy as jnp
from flax import linen as nn
from jax import Array, lax
from jax.typing import DTypeLike

from harjax.ops.activation import biased_relu
from harjax.ops.backend import computed_once, full_precision
from harjax.ops.bottleneck import inverted_bottleneck
from harjax.ops.convolution import conv3x3
from harjax.ops.kernel_gradient import LAYOUT
from harjax.ops.normalisation import normalise_each_image, widen_and_normalise
from harjax.ops.pooling import max_pool2x2
from harjax.ops.strided_convolution import halving_conv3x3
from harjax.ops.volumes import convolve_and_pool

_HE, _LECUN = nn.initializers.he_normal(), nn.initializers.lecun_normal()
_ZEROS, _ONES = nn.initializers.zeros, nn.initializers.ones
_EPSILON = 1e-3  # TensorFlow's, for the norms of the light pose network


class Conv3x3(nn.Module):
    """A padded 3x3 convolution."""

    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", _LECUN, (3, 3, x.shape[-1], self.width))
        return conv3x3(x, kernel) + self.param("bias", _ZEROS, (self.width,))


class ConvReLU(nn.Module):
    """A padded 3x3 convolution, an optional batch norm, ReLU, and an optional 2x2 max-pool."""

    width: int
    batch_norm: bool
    pool: bool = False

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        kernel = self.param("kernel", _HE, (3, 3, x.shape[-1], self.width))
        bias = self.param("bias", _ZEROS, (self.width,))
        x = conv3x3(x, kernel.astype(x.dtype))
        if self.batch_norm:
            x = nn.BatchNorm(not train, momentum=0.9, dtype=x.dtype, use_bias=False, name="norm")(x)
        # The bias and the ReLU commute with a maximum, and after it they have a quarter of the work.
        return computed_once(biased_relu(max_pool2x2(x), bias)) if self.pool else biased_relu(x, bias)


class StridedConvReLU(nn.Module):
    """A padded 3x3 convolution at stride 2, batch norm and ReLU."""

    width: int

    @nn.compact
    def __call__(self, x: Array, *, train: bool) -> Array:
        kernel = self.param("kernel", _HE, (3, 3, x.shape[-1], self.width))
        bias = self.param("bias", _ZEROS, (self.width,))
        norm = nn.BatchNorm(not train, momentum=0.9, name="norm")
        return nn.relu(norm(halving_conv3x3(x, kernel.astype(x.dtype)) + bias)).astype(x.dtype)


class ParallelResiduals(nn.Module):
    """Its input plus `paths` paths, each of a 1x1 convolution, ReLU, a grouped 3x3 one, ReLU and a 1x1 one."""

    paths: int = 6
    expansion: int = 1
    groups: int = 8

    @nn.compact
    def __call__(self, x: Array, *, train: bool = False) -> Array:
        # The paths lie side by side along the hidden channels, which makes them one wide path with more groups.
        width = x.shape[-1]
        hidden, group = self.paths * self.expansion * width, self.expansion * width // self.groups
        expand = self.param("expand_kernel", _HE, (width, hidden)), self.param("expand_bias", _ZEROS, (hidden,))
        mix = self.param("mix_kernel", _HE, (3, 3, group, hidden)), self.param("mix_bias", _ZEROS, (hidden,))
        project = self.param("project_kernel", nn.initializers.normal(0.5 / math.sqrt(hidden)), (hidden, width))
        project_biases = self.param("project_bias", _ZEROS, (self.paths, width))
        kernels = [kernel.astype(x.dtype) for kernel in (expand[0], mix[0], project)]
        paths = inverted_bottleneck(x, kernels, (expand[1], mix[1]), train) + project_biases.sum(0)
        return (x + paths).astype(x.dtype)


class Conv3DPool(nn.Module):
    """An unpadded 3x3x3 convolution, ReLU, and a 3x3x3 max-pool at stride 2.

    `stack` counts this layer and those like it that follow. Frames and rows that reach no output of theirs are skipped.
    """

    width: int
    stack: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", _HE, (3, 3, 3, x.shape[-1], self.width))
        bias = self.param("bias", _ZEROS, (self.width,))
        frames, rows = (length - (length + 3) % 2**self.stack for length in x.shape[1:3])  # 13 of 16, and 61 of 64
        # The bias and the ReLU commute with a maximum, and after it they have a ninth of the work.
        return biased_relu(convolve_and_pool(x[:, :frames, :rows], kernel.astype(x.dtype)), bias)


class PatchProjection(nn.Module):
    """A dense layer on each `patch` x `patch` square of `[N, H, W, C]`, which gives `[N, patches, width]`."""

    width: int
    patch: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array) -> Array:
        # A product, as a convolution's gradient is dozens of times slower inside the loop that accumulates it.
        rows, columns = (side // self.patch for side in x.shape[1:3])
        patches = x.reshape(len(x), rows, self.patch, columns, -1).swapaxes(2, 3).reshape(len(x), rows * columns, -1)
        kernel = self.param("kernel", _LECUN, (patches.shape[-1], self.width)).astype(self.dtype)
        bias = self.param("bias", _ZEROS, (self.width,)).astype(self.dtype)
        return jnp.dot(patches.astype(self.dtype), kernel, precision=full_precision(self.dtype)) + bias


class ConvInstanceNorm(nn.Module):
    """A convolution, normalised by each image's own statistics."""

    width: int
    side: int = 1
    stride: int = 1
    depthwise: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", _HE, (self.side, self.side, 1 if self.depthwise else x.shape[-1], self.width))
        scale, bias = self.param("scale", _ONES, (self.width,)), self.param("bias", _ZEROS, (self.width,))
        if self.side == 1 and self.width > x.shape[-1]:
            return widen_and_normalise(x, kernel[0, 0], scale, bias, _EPSILON)
        return normalise_each_image(_convolve(x, kernel, self.stride), scale, bias, _EPSILON)


class SeparableConvNorm(nn.Module):
    """A depthwise and a pointwise convolution, and a batch norm with stored statistics and no scale."""

    width: int
    side: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        depthwise = self.param("depthwise", _LECUN, (self.side, self.side, 1, x.shape[-1]))
        pointwise = self.param("pointwise", _HE, (1, 1, x.shape[-1], self.width))
        mean, bias = (self.param(name, _ZEROS, (self.width,)) for name in ("mean", "bias"))
        gain = lax.rsqrt(self.param("variance", _ONES, (self.width,)) + _EPSILON)
        # The norm, and a depthwise kernel of one tap, go into the pointwise kernel, which is far smaller than `x`.
        if self.side == 1:
            pointwise = pointwise * depthwise.swapaxes(2, 3)
        else:
            x = _convolve(x, depthwise)
        return _convolve(x, pointwise * gain) + (bias - mean * gain)


def as_tokens(maps: Array) -> Array:
    """Reshapes `[N, H, W, C]` to float32 `[N, H * W, C]`."""
    return computed_once(maps).reshape(len(maps), -1, maps.shape[-1]).astype(jnp.float32)


def global_average_pool(maps: Array) -> Array:
    """Averages `[N, H, W, C]` to float32 `[N, C]`."""
    return computed_once(maps).mean((1, 2), dtype=jnp.float32)


def _convolve(x: Array, kernel: Array, stride: int = 1) -> Array:
    groups = x.shape[-1] // kernel.shape[2]
    return lax.conv_general_dilated(x, kernel, (stride,) * 2, "SAME", None, None, LAYOUT, groups, precision="highest")
