"""A recurrent cell, run over time."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from harjax.ops import forms
from harjax.ops.backend import platform

Carry = tuple[Array, ...]  # the state `[directions, B, width]`, then whatever else the cell remembers
Cell = Callable[[Carry, Array, Array], Carry]  # takes the input's and the state's shares of its gates

_MOST_UNROLLED = 32  # steps, as the time to compile grows with them


def recur(cell: Cell, start: Carry, inputs: Array, kernel: Array, bias: Array) -> Array:
    """The state after each step, for `inputs` `[T, directions, B, gates]`. `cell` may hold no weights of its own.

    The state's share of the gates is its product with `kernel` `[directions, width, gates]`, plus `bias`
    `[directions, 1, gates]`.
    """
    is_tuned = platform() == "gpu" and forms.chosen("recurrence") == "unrolled"
    return (cuda_recur if is_tuned else plain_recur)(cell, start, inputs, kernel, bias)


def plain_recur(cell: Cell, start: Carry, inputs: Array, kernel: Array, bias: Array) -> Array:
    return _forward(cell, start, inputs, kernel, bias, unroll=1)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def cuda_recur(cell: Cell, start: Carry, inputs: Array, kernel: Array, bias: Array) -> Array:
    """Two launches a step, each way. A loop would add more, to count, slice and store, and to sum the gradients."""
    return _forward(cell, start, inputs, kernel, bias)[0]


def _forward(
    cell: Cell, start: Carry, inputs: Array, kernel: Array, bias: Array, unroll: int = _MOST_UNROLLED
) -> tuple[Array, Any]:
    def step(carry: Carry, from_input: Array) -> tuple[Carry, Any]:
        product = jnp.matmul(carry[0], kernel, precision="highest")
        after = cell(carry, from_input, product + bias)
        return after, (after[0], carry, product)

    states, carries, products = lax.scan(step, start, inputs, unroll=unroll)[1]
    return states, (carries, inputs, products, kernel, bias)


def _backward(cell: Cell, saved: Any, grad: Array) -> tuple[Carry, Array, Array, Array]:
    """The weights' gradients are left until the end, where each is one sum over all steps."""
    carries, inputs, products, kernel, bias = saved

    def step(of_later: Carry, here: Any) -> tuple[Carry, Any]:
        of_output, carry, from_input, product = here
        pull_back = jax.vjp(cell, carry, from_input, product + bias)[1]
        (of_state, *of_rest), of_input, of_product = pull_back((of_later[0] + of_output, *of_later[1:]))
        of_state += jnp.einsum("dbg,dwg->dbw", of_product, kernel, precision="highest")
        return (of_state, *of_rest), (of_input, of_product)

    zeros, steps = tuple(jnp.zeros_like(each[0]) for each in carries), (grad, carries, inputs, products)
    of_start, (of_inputs, of_products) = lax.scan(step, zeros, steps, reverse=True, unroll=_MOST_UNROLLED)
    of_kernel = jnp.einsum("tdbw,tdbg->dwg", carries[0], of_products, precision="highest")
    return of_start, of_inputs, of_kernel, of_products.sum((0, 2))[:, None]


cuda_recur.defvjp(_forward, _backward)
