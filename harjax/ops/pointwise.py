"""The 1x1 convolution between a narrow layer and a wide one."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from harjax.ops import forms
from harjax.ops.backend import full_precision
from harjax.ops.kernel_gradient import LAYOUT

_FEW_PIXELS = 1024  # for these, oneDNN spends longer arranging the kernel than it saves


def conv1x1(x: Array, kernel: Array) -> Array:
    """`[N, H, W, C]` with `[C, F]` gives `[N, H, W, F]`."""
    on_cuda = as_convolution if forms.chosen("pointwise") == "convolution" else plain_conv1x1
    return lax.platform_dependent(x, kernel, cpu=_cpu_conv1x1, cuda=on_cuda, default=plain_conv1x1)


def plain_conv1x1(x: Array, kernel: Array) -> Array:
    return jnp.matmul(x, kernel, precision=full_precision(x.dtype))


def as_convolution(x: Array, kernel: Array) -> Array:
    precision = full_precision(x.dtype)
    return lax.conv_general_dilated(x, kernel[None, None], (1, 1), "VALID", None, None, LAYOUT, precision=precision)


@jax.custom_vjp
def _cpu_conv1x1(x: Array, kernel: Array) -> Array:
    """As a convolution, into which oneDNN takes the bias and any ReLU that follows."""
    if x.size // x.shape[-1] <= _FEW_PIXELS:
        return x @ kernel
    return as_convolution(x, kernel)


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return _cpu_conv1x1(x, kernel), (x, kernel)


def _backward(saved: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    """The kernel's gradient needs one side transposed, and that should be the narrow one."""
    x, kernel = saved
    narrow, wide = sorted((each.reshape(-1, each.shape[-1]) for each in (x, grad)), key=lambda each: each.shape[1])
    product = lax.optimization_barrier(lax.optimization_barrier(narrow.T) @ wide)
    return _cpu_conv1x1(grad, kernel.T), product if x.shape[-1] <= grad.shape[-1] else product.T


_cpu_conv1x1.defvjp(_forward, _backward)
