"""Scaled dot-product attention."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from harjax.ops import forms
from harjax.ops.backend import cuda_capability, full_precision, local_devices

Implementation = Literal["cudnn", "xla"]


def attention(query: Array, key: Array, value: Array) -> Array:
    """`[N, Q, heads, D]` over `[N, K, heads, D]` gives `[N, Q, heads, D]`."""
    if forms.chosen("attention") == "cudnn" and _suits_cudnn(query):
        return lax.platform_dependent(query, key, value, cuda=cuda_attention, default=plain_attention)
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
    return fits and cuda_capability(local_devices()[0]) >= 8


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def cuda_attention(query: Array, key: Array, value: Array, implementation: Implementation = "cudnn") -> Array:
    """cuDNN's fused kernel. JAX's "xla" implementation takes the same call on any device."""
    return jax.nn.dot_product_attention(query, key, value, implementation=implementation)


def _at_even_lengths(query: Array, key: Array, value: Array, implementation: Implementation) -> Array:
    """JAX refuses the kernel's gradient at an odd length, as a ViT's is. So one token is added, and masked."""
    queries, keys = (jnp.full(len(each), each.shape[1], jnp.int32) for each in (query, key))
    even = [jnp.pad(each, ((0, 0), (0, each.shape[1] % 2), (0, 0), (0, 0))) for each in (query, key, value)]
    attended = jax.nn.dot_product_attention(
        even[0], even[1], even[2], query_seq_lengths=queries, key_value_seq_lengths=keys, implementation=implementation
    )
    return attended[:, : query.shape[1]]


cuda_attention.defvjp(
    lambda query, key, value, how: jax.vjp(functools.partial(_at_even_lengths, implementation=how), query, key, value),
    lambda _, pull_back, grad: pull_back(grad),
)
