"""Distances to a gallery, which goes to the device once."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from harjax.ops.backend import platform

Distance = Literal["euclidean", "chi_squared"]

_QUERIES = 32  # in a block of distances
_SPARE = 8  # more neighbours than were asked for, in case the product's rounding has changed their order


def chi_squared(a: Array, b: Array) -> Array:
    """Each dimension's term, with 0/0 as 0. Magnitudes below keep it a distance for rows that are not histograms."""
    return jnp.square(a - b) / jnp.maximum(2 * (abs(a) + abs(b)), 1e-30)


def squared(a: Array, b: Array) -> Array:
    return jnp.square(a - b)


_TERMS: dict[Distance, Callable[[Array, Array], Array]] = {"chi_squared": chi_squared, "euclidean": squared}


class RowGallery:
    """Finds the nearest of `rows`, `[G, F]`."""

    def __init__(self, rows: np.ndarray, distance: Distance) -> None:
        # A CPU's block stays in cache, and an accelerator's repays its launches.
        self._size = min(_rounded_up(len(rows)), 1024 if platform() == "cpu" else 65536)
        self._rows, self._distance = np.asarray(rows, np.float32), distance
        # A product loses the digits that rows have in common, so they are taken out first.
        self._centre = self._rows.mean(0) if distance == "euclidean" else np.float32(0)
        starts = range(0, len(rows), self._size)
        self._blocks = {
            at: jnp.asarray(_padded(self._rows[at : at + self._size] - self._centre, self._size).T) for at in starts
        }

    def nearest(self, queries: np.ndarray, count: int, is_allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`[Q, F]` gives the distances and the places of each query's nearest allowed rows, `[Q, count]`."""
        listed, found = min(count + _SPARE, int(is_allowed.sum())), []
        for start in range(0, len(queries), _QUERIES):
            some = jnp.asarray(_padded(queries[start : start + _QUERIES] - self._centre, _QUERIES), jnp.float32)
            best = np.full((_QUERIES, listed), np.inf, np.float32), np.zeros((_QUERIES, listed), np.int32)
            for first, block in self._blocks.items():
                allowed = _padded(is_allowed[first : first + self._size], self._size)
                best = _nearer(best, some, block, allowed, first, self._distance)
            found.append(jax.device_get(best))
        distances, places = (np.concatenate(parts)[: len(queries)] for parts in zip(*found, strict=True))
        if self._distance == "euclidean":  # the product only draws up the shortlist
            distances = np.stack(
                [np.linalg.norm(self._rows[own] - each, axis=1) for each, own in zip(queries, places, strict=True)]
            )
        order = np.lexsort((places, distances))[:, :count]
        return np.take_along_axis(distances, order, 1), np.take_along_axis(places, order, 1)


@functools.partial(jax.jit, static_argnums=5)
def _nearer(
    best: tuple[Array, Array], queries: Array, columns: Array, is_allowed: Array, first: int, distance: Distance
) -> tuple[Array, Array]:
    if distance == "euclidean":  # less each query's own square, which changes no order
        found = jnp.square(columns).sum(0) - 2 * jnp.matmul(queries, columns, precision="highest")
    else:
        found = lax.platform_dependent(queries, columns, cpu=_cpu_chi_squared_table, default=plain_chi_squared_table)
    distances = jnp.hstack([best[0], jnp.where(is_allowed, found, jnp.inf)])
    places = jnp.hstack([best[1], jnp.broadcast_to(first + jnp.arange(len(is_allowed)), found.shape)])
    negated, order = lax.top_k(-distances, best[0].shape[1])
    return -negated, jnp.take_along_axis(places, order, axis=1)


def plain_chi_squared_table(queries: Array, columns: Array) -> Array:
    """`[Q, F]` and `[F, G]` give `[Q, G]`."""
    return chi_squared(queries[:, :, None], columns).sum(1)


def _cpu_chi_squared_table(queries: Array, columns: Array) -> Array:
    """A dimension at a time, as a CPU would store every term before it summed them."""

    def add(total: Array, dimension: tuple[Array, Array]) -> tuple[Array, None]:
        return total + chi_squared(dimension[0][:, None], dimension[1]), None

    return lax.scan(add, jnp.zeros((len(queries), columns.shape[1])), (queries.T, columns), unroll=4)[0]


class SequenceGallery:
    """Dynamic time warping against `sequences`, each `[T', F]`. Those of like length share a block."""

    def __init__(self, sequences: Sequence[np.ndarray], distance: Distance) -> None:
        self._lengths, self._distance = np.array([len(each) for each in sequences]), distance
        size = min(_rounded_up(len(sequences)), 8 if platform() == "cpu" else 256)
        self._blocks, order = [], np.argsort(self._lengths, kind="stable")
        for chosen in np.split(order, range(size, len(order), size)):
            longest = _rounded_up(self._lengths[chosen].max())
            block = _padded(np.stack([_padded(sequences[place], longest) for place in chosen]), size)
            self._blocks.append((chosen, jnp.asarray(block.swapaxes(0, 1), jnp.float32)))

    def distances(self, query: np.ndarray, is_allowed: np.ndarray) -> np.ndarray:
        """`[T, F]` gives its distance from each allowed sequence, in each dimension alone: `[allowed, F]`."""
        frames, found = jnp.asarray(_padded(query, _rounded_up(len(query))), jnp.float32), []
        for chosen, block in self._blocks:
            if is_allowed[chosen].any():
                lengths = _padded(self._lengths[chosen], block.shape[1])
                found.append((chosen, _warp(frames, len(query), block, lengths, self._distance)))
        costs = np.zeros((len(self._lengths), query.shape[1]), np.float32)
        for chosen, each in found:
            costs[chosen] = np.asarray(each)[: len(chosen)]
        return np.sqrt(costs[is_allowed]) if self._distance == "euclidean" else costs[is_allowed]


@functools.partial(jax.jit, static_argnums=4)
def _warp(query: Array, count: int, block: Array, lengths: Array, distance: Distance) -> Array:
    """The first `count` frames of `query` against `block`, `[T', sequences, F]`."""
    on_cpu, elsewhere = (functools.partial(form, term=_TERMS[distance]) for form in (_cpu_warp, diagonal_warp))
    last_row = lax.platform_dependent(query, count, block, cpu=on_cpu, default=elsewhere)
    return last_row[lengths - 1, jnp.arange(len(lengths))]


def diagonal_warp(query: Array, count: int, block: Array, term: Callable[[Array, Array], Array]) -> Array:
    """The table's last row. The cells of an anti-diagonal do not depend on each other, so each is one step."""
    places = jnp.arange(len(block))

    def shifted(cells: Array, corner: Array | float) -> Array:
        return jnp.concatenate([jnp.full_like(cells[:1], corner), cells[:-1]])

    def step(diagonal: Array, earlier: tuple[Array, Array]) -> tuple[Array, Array]:
        (last, before_last), rows = earlier, diagonal - places
        from_left = shifted(jnp.minimum(last, before_last), jnp.where(diagonal == 0, 0, jnp.inf))
        cells = term(jnp.take(query, rows, 0, mode="clip")[:, None], block) + jnp.minimum(last, from_left)
        return jnp.where((rows < count)[:, None, None], cells, last), last

    return lax.fori_loop(0, count + len(block) - 1, step, (jnp.full_like(block, jnp.inf),) * 2)[0]


def _cpu_warp(query: Array, count: int, block: Array, term: Callable[[Array, Array], Array]) -> Array:
    """A cell at a time, in every sequence and dimension at once. A CPU pays nothing for a step."""
    lanes = block.reshape(len(block), -1)

    def next_row(row: int, above: Array) -> Array:
        corner = jnp.full((1, lanes.shape[1]), jnp.where(row == 0, 0, jnp.inf))
        from_above = jnp.minimum(above, jnp.concatenate([corner, above[:-1]]))

        def cell(left: Array, here: tuple[Array, Array]) -> tuple[Array, Array]:
            cost = here[0] + jnp.minimum(here[1], left)
            return cost, cost

        local = term(jnp.tile(query[row], block.shape[1]), lanes)
        return lax.scan(cell, jnp.full(lanes.shape[1], jnp.inf), (local, from_above))[1]

    return lax.fori_loop(0, count, next_row, jnp.full_like(lanes, jnp.inf)).reshape(block.shape)


def _padded(rows: np.ndarray, length: int) -> np.ndarray:
    return rows if len(rows) == length else np.pad(rows, [(0, length - len(rows))] + [(0, 0)] * (rows.ndim - 1))


def _rounded_up(length: int) -> int:
    """To 16, 24, 32, 48, 64 and so on, so that few lengths compile."""
    step = max(8, 2 ** (int(length).bit_length() - 2))
    return max(16, -(-length // step) * step)
