"""Particle swarm optimisation (Kennedy and Eberhart, 1995), with Clerc's constriction."""

from collections.abc import Callable
from typing import Any

import numpy as np

_INERTIA, _PULL = 0.729, 1.49


def minimise(
    cost: Callable[[np.ndarray], Any], first: np.ndarray, particles: int, iterations: int, seed: int
) -> np.ndarray:
    """The best of `particles * iterations` points in the unit cube, starting with `first`. Costs need only compare.

    The points depend on the seed and the costs alone, so giving the same costs again retraces a search.
    """
    rng = np.random.default_rng(seed)
    places = rng.random((particles, len(first)))
    places[0] = first
    velocities = (rng.random(places.shape) - places) / 2
    own_best, own_costs = places.copy(), [cost(place.copy()) for place in places]

    def leader() -> np.ndarray:
        return own_best[min(range(particles), key=own_costs.__getitem__)]

    for _ in range(iterations - 1):
        # Each particle moves with all that is known by then, which counts when trials are few.
        for particle, (place, velocity) in enumerate(zip(places, velocities, strict=True)):
            to_own, to_leader = _PULL * rng.random((2, len(first)))
            velocity[:] = _INERTIA * velocity + to_own * (own_best[particle] - place) + to_leader * (leader() - place)
            place += velocity
            velocity[(place < 0) | (place > 1)] = 0
            np.clip(place, 0, 1, out=place)
            if (found := cost(place.copy())) < own_costs[particle]:
                own_best[particle], own_costs[particle] = place, found
    return leader()
