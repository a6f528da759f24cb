import jax
import numpy as np
import pytest

from harjax.models.layers import Dropout, Standardise
from harjax.runs.recipe_files import load_recipe


@pytest.mark.parametrize("batch", [1, 4])
def test_standardise_holds_the_statistics_of_all_that_it_has_trained_on(batch):
    values = np.float32(np.random.default_rng(0).normal([1000, 0, 5], [0.5, 20, 0], (12, 2, 3)))
    variables = Standardise().init(jax.random.key(0), values, False, None)
    for part in values.reshape(-1, batch, 2, 3):
        _, variables = Standardise().apply(variables, part, True, None, mutable=True)
    exact = np.float64(values)
    expected = (exact - exact.mean((0, 1))) / np.sqrt(exact.var((0, 1)) + 1e-5)
    np.testing.assert_allclose(Standardise().apply(variables, values, False, None), expected, atol=1e-3)


def test_dropout_follows_each_examples_key_and_keeps_the_mean():
    keys, ones = jax.random.split(jax.random.key(0), 3), np.ones((3, 4000))
    dropped = Dropout(0.2).apply({}, ones, True, keys)
    assert set(np.unique(dropped)) == {0, 1.25}
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_array_equal(Dropout(0.2).apply({}, ones[:1], True, keys[2:])[0], dropped[2])
    np.testing.assert_array_equal(Dropout(0.2).apply({}, ones, False, None), ones)


@pytest.mark.parametrize("name", ["vit_lstm", "vit_lstm_paper"])
def test_the_lstm_head_has_the_counts_of_table_3(name):
    shapes = jax.eval_shape(
        load_recipe(name, {"head.standardise": False}).head.build(51).init,
        jax.random.key(0),
        np.zeros((1, 30, 1000), "f"),
    )
    sizes = {}
    for path, leaf in jax.tree.leaves_with_path(shapes):
        sizes[path[1].key] = sizes.get(path[1].key, 0) + leaf.size
    assert sizes == {"layer1": 578_048, "layer2": 49_408, "norm": 256, "dense": 4_160, "classifier": 3_315}
