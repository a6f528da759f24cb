"""Scaled dot-product attention."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from harjax.ops.backend import cuda_capability, full_precision


def attention(query: Array, key: Array, value: Array) -> Array:
    """`[N, Q, heads, D]` over `[N, K, heads, D]` gives `[N, Q, heads, D]`."""
    if _suits_cudnn(query):
        return lax.platform_dependent(query, key, value, cuda=_cudnn_attention, default=plain_attention)
    return plain_attention(query, key, value)


def plain_attention(query: Array, key: Array, value: Array) -> Array:
    precision = full_precision(query.dtype)
    scores = jnp.einsum("nqhd,nkhd->nhqk", query, key, precision=precision, preferred_element_type=jnp.float32)
    weights = jax.nn.softmax(scores * query.shape[-1] ** -0.5).astype(value.dtype)
    return jnp.einsum("nhqk,nkhd->nqhd", weights, value, precision=precision)


def _suits_cudnn(query: Array) -> bool:
    """cuDNN's fused kernel needs Ampere or later, 16-bit numbers, and heads of up to 128 in steps of 8."""
    depth = query.shape[-1]
    fits = query.dtype == jnp.bfloat16 and depth <= 128 and depth % 8 == 0 and query.shape[1] > 1
    return fits and cuda_capability(jax.local_devices()[0]) >= 8


def _cudnn_attention(query: Array, key: Array, value: Array) -> Array:
    return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")
