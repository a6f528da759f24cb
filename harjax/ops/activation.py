"""A bias and an activation, in forms that a library takes into the product before them."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from harjax.ops import forms


def biased_relu(x: Array, bias: Array) -> Array:
    """`[N, ..., C]` with a float32 `[C]` gives the shape and type of `x`."""
    on_cuda = cuda_biased_relu if forms.chosen("relu") == "output_mask" else plain_biased_relu
    return lax.platform_dependent(x, bias, cpu=_cpu_biased_relu, cuda=on_cuda, default=plain_biased_relu)


def plain_biased_relu(x: Array, bias: Array) -> Array:
    return jax.nn.relu(x + bias).astype(x.dtype)


def _with_bias_gradient(passed: Array) -> tuple[Array, Array]:
    return passed, passed.reshape(-1, passed.shape[-1]).sum(0, dtype=jnp.float32)


_cpu_biased_relu = jax.custom_vjp(plain_biased_relu)
_cpu_biased_relu.defvjp(
    lambda x, bias: (plain_biased_relu(x, bias),) * 2,
    # A product, as XLA turns a `where` into a branch for each value.
    lambda y, grad: _with_bias_gradient(lax.optimization_barrier(grad * jnp.sign(y))),
)


@jax.custom_vjp
def cuda_biased_relu(x: Array, bias: Array) -> Array:
    """cuDNN and cuBLAS fuse only a bias of the product's own type. The gradient is masked by the output, which the
    next layer keeps anyway."""
    return jnp.maximum(x + bias.astype(x.dtype), 0)


cuda_biased_relu.defvjp(
    lambda x, bias: (cuda_biased_relu(x, bias),) * 2,
    # XLA would turn `y > 0` into a test of the sum, and then have to store that.
    lambda y, grad: _with_bias_gradient(jnp.where(y != 0, grad, 0)),
)


def gelu(x: Array) -> Array:
    """Keeps the shape and type of `x`."""
    if x.dtype == jnp.bfloat16 and forms.chosen("gelu") == "tanh":
        return lax.platform_dependent(x, cuda=cuda_gelu, default=plain_gelu)
    return plain_gelu(x)


def plain_gelu(x: Array) -> Array:
    wide = x.astype(jnp.float32)
    return (0.5 * wide * (1 + lax.erf(wide * 0.5**0.5))).astype(x.dtype)  # `nn.gelu` takes the slower erfc


def cuda_gelu(x: Array) -> Array:
    """cuBLAS applies this form to a product before it is rounded and stored. It is within 0.0005 of the exact one."""
    return jax.nn.gelu(x, approximate=True)
