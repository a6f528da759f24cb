"""L-BFGS (Nocedal and Wright, algorithm 7.5) as one device loop.

Its line search bisects to the weak Wolfe conditions, which suits the kinks of ReLU (Lewis and Overton, 2013).
`optax.lbfgs` reaches the same accuracy, but a shallow network's first fit takes twice as long with it, and later ones
1.2 to 2 times as long. Here the function is traced at one place only, so the loop compiles quickly.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

_MEMORY = 10
_DECREASE, _CURVATURE = 1e-4, 0.9
_TRIES = 25  # of a step length, before float32 is taken to allow no more progress


class _Point(NamedTuple):
    x: Array
    value: Array
    gradient: Array


class _State(NamedTuple):
    at: _Point
    moves: Array  # rings of the latest changes in x and in the gradient
    turns: Array
    iteration: Array
    stuck: Array


def minimise(function: Callable[[Array], Array], start: Array, iterations: int, tolerance: float = 1e-4) -> Array:
    """Stops when no part of the gradient exceeds `tolerance`, no step helps, or `iterations` are done."""

    def evaluate(x: Array) -> _Point:
        return _Point(x, *jax.value_and_grad(function)(x))

    def unfinished(state: _State) -> Array:
        return (state.iteration < iterations) & ~state.stuck & (jnp.abs(state.at.gradient).max() > tolerance)

    def iterate(state: _State) -> _State:
        new, found = _line_search(evaluate, state.at, _direction(state))
        slot = state.iteration % _MEMORY
        moves = state.moves.at[slot].set(new.x - state.at.x)
        turns = state.turns.at[slot].set(new.gradient - state.at.gradient)
        best = jax.tree.map(lambda a, b: jnp.where(new.value < state.at.value, a, b), new, state.at)
        return _State(best, moves, turns, state.iteration + 1, ~found)

    history = jnp.zeros((_MEMORY, len(start)), start.dtype)
    first = _State(evaluate(start), history, history, jnp.int32(0), jnp.bool_(False))
    return lax.while_loop(unfinished, iterate, first).at.x


def _direction(state: _State) -> Array:
    """The two-loop recursion. Slots that are still empty add nothing."""
    newest_first = (state.iteration - 1 - jnp.arange(_MEMORY)) % _MEMORY

    def remove(q: Array, slot: Array) -> tuple[Array, Any]:
        move, turn = state.moves[slot], state.turns[slot]
        curvature = jnp.sum(move * turn)
        weight = jnp.where(curvature > 0, 1 / curvature, 0)
        alpha = weight * jnp.sum(move * q)
        return q - alpha * turn, (alpha, weight)

    def restore(r: Array, saved: tuple[Array, Array, Array]) -> tuple[Array, None]:
        slot, alpha, weight = saved
        return r + (alpha - weight * jnp.sum(state.turns[slot] * r)) * state.moves[slot], None

    q, (alphas, weights) = lax.scan(remove, state.at.gradient, newest_first)
    latest_turn = state.turns[newest_first[0]]
    scale = 1 / jnp.where(weights[0] > 0, weights[0] * jnp.sum(latest_turn**2), jnp.linalg.norm(state.at.gradient))
    return -lax.scan(restore, scale * q, (newest_first, alphas, weights), reverse=True)[0]


def _line_search(evaluate: Callable[[Array], _Point], origin: _Point, direction: Array) -> tuple[_Point, Array]:
    slope = jnp.sum(origin.gradient * direction)

    def attempt(carry: tuple) -> tuple:
        _, _, tries, step, low, high = carry
        point = evaluate(origin.x + step * direction)
        too_long = ~(point.value <= origin.value + _DECREASE * step * slope)  # or NaN
        too_short = ~too_long & (jnp.sum(point.gradient * direction) < _CURVATURE * slope)
        low, high = jnp.where(too_short, step, low), jnp.where(too_long, step, high)
        step = jnp.where(jnp.isinf(high), 2 * step, (low + high) / 2)
        return point, ~too_long & ~too_short, tries + 1, step, low, high

    first: Any = (origin, jnp.bool_(False), 0, *jnp.array([1, 0, jnp.inf], origin.x.dtype))
    point, found, *_ = lax.while_loop(lambda carry: ~carry[1] & (carry[2] < _TRIES), attempt, first)
    return point, found
