import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from harjax.ops.distances import RowGallery, SequenceGallery, chi_squared, diagonal_warp, plain_chi_squared_table

TERMS = {"chi_squared": lambda a, b: (a - b) ** 2 / (a + b) / 2 if a + b else 0, "euclidean": lambda a, b: (a - b) ** 2}
FINISH = {"chi_squared": float, "euclidean": np.sqrt}


def sparse(seed, *shape):
    rng = np.random.default_rng(seed)
    return np.float32(rng.random(shape) * (rng.random(shape) < 0.6))


def looped_dtw(a, b, term):
    table = np.full((len(a) + 1, len(b) + 1), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(len(a), len(b)):
        table[i + 1, j + 1] = term(a[i], b[j]) + min(table[i, j], table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


@pytest.mark.parametrize("distance", TERMS)
@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([(1, 2), (34, 20), (2, 2100)]))
def test_the_nearest_rows_are_those_of_a_loop(distance, seed, sizes):
    queries, gallery = sparse(seed, sizes[0], 3), sparse(seed + 1, sizes[1], 3)
    is_allowed = np.arange(len(gallery)) % 3 != 1
    distances, places = RowGallery(gallery, distance).nearest(queries, 4, is_allowed)
    table = np.array([[FINISH[distance](sum(map(TERMS[distance], a, b))) for b in gallery] for a in queries])
    np.testing.assert_allclose(distances, np.sort(table[:, is_allowed])[:, :4], atol=1e-5)
    np.testing.assert_allclose(distances, np.take_along_axis(table, places, 1), atol=1e-5)
    assert is_allowed[places].all()


@pytest.mark.parametrize("distance", TERMS)
@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([1, 7, 130]), st.lists(st.integers(1, 20), min_size=1, max_size=10))
def test_time_warping_matches_a_loop(distance, seed, length, lengths):
    query, gallery = sparse(seed, length, 2), [sparse([seed, n], each, 2) for n, each in enumerate(lengths)]
    expected = [[FINISH[distance](looped_dtw(query[:, d], b[:, d], TERMS[distance])) for d in (0, 1)] for b in gallery]
    is_allowed = np.arange(len(gallery)) != 1
    found = SequenceGallery(gallery, distance).distances(query, is_allowed)
    np.testing.assert_allclose(found, np.array(expected)[is_allowed], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("count", [1, 5, 16])
def test_an_accelerators_forms_match_the_loops(count):
    query, other, term = sparse(0, 16, 2), sparse(1, 9, 2), TERMS["chi_squared"]
    expected = [[looped_dtw(query[:count, d], other[:end, d], term) for d in (0, 1)] for end in range(1, 10)]
    np.testing.assert_allclose(diagonal_warp(query, count, other[:, None], chi_squared)[:, 0], expected, atol=1e-5)
    table = [[sum(map(term, a, b)) for b in other] for a in query]
    np.testing.assert_allclose(plain_chi_squared_table(query, other.T), table, atol=1e-6)


def test_near_copies_far_from_the_origin_are_told_apart():
    """A float32 product alone would give these distances as noise."""
    rng = np.random.default_rng(0)
    gallery = np.float32(1000 + rng.normal(size=(50, 1, 64)) + rng.normal(0, 1e-3, (50, 4, 64))).reshape(200, 64)
    distances, places = RowGallery(gallery, "euclidean").nearest(gallery[::7], 3, np.ones(200, bool))
    table = np.linalg.norm(np.float64(gallery[::7, None]) - gallery, axis=2)
    np.testing.assert_array_equal(places, table.argsort(kind="stable")[:, :3])
    np.testing.assert_allclose(distances, np.sort(table)[:, :3], rtol=1e-5)
