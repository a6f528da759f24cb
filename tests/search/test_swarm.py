import numpy as np
import pytest
from scipy.optimize import rosen

from harjax.search.swarm import minimise


def ackley(x):
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))


# Each with the half-width of its usual domain.
FUNCTIONS = {
    "sphere": (lambda x: np.sum(x**2), 5.12),
    "rosenbrock": (rosen, 2.048),
    "rastrigin": (lambda x: np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)), 5.12),
    "ackley": (ackley, 32.768),
}


def duel(name, seed):
    """The best values that the swarm and random search find in 100 trials, in four dimensions."""
    function, reach = FUNCTIONS[name]
    rng, tried = np.random.default_rng([seed, 1]), []
    shift = rng.uniform(-0.3, 0.3, 4)  # a swarm is drawn to the middle, so the answer must not be there

    def cost(point):
        tried.append(point)
        return function(reach * (2 * point - 1 - shift))

    best = minimise(cost, rng.random(4), particles=10, iterations=10, seed=seed)
    assert len(tried) == 100
    assert 0 <= np.min(tried) <= np.max(tried) <= 1
    assert cost(best) == min(map(cost, tried[:100]))
    return cost(best), min(map(cost, rng.random((100, 4))))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_swarm_beats_random_search_at_as_many_trials(name):
    swarm, random = np.transpose([duel(name, seed) for seed in range(30)])
    assert np.median(swarm) < np.median(random)
    assert np.sum(swarm < random) >= 20  # a fair coin does that one time in twenty


def test_a_longer_search_begins_as_the_shorter_one_and_a_seed_changes_it():
    def path(iterations, seed):
        tried = []
        minimise(lambda point: tried.append(point.tolist()) or rosen(point), np.array([0.2, 0.7]), 3, iterations, seed)
        return tried

    assert path(4, 0)[:6] == path(2, 0) != path(2, 1)
    assert path(1, 5)[0] == [0.2, 0.7]
