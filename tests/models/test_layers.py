import jax
import numpy as np
import pytest

from harjax.models.layers import Standardise
from harjax.runs.recipe_files import load_recipe


@pytest.mark.parametrize("batch", [1, 4])
def test_standardise_holds_the_statistics_of_all_that_it_has_trained_on(batch):
    values = np.float32(np.random.default_rng(0).normal([1000, 0, 5], [0.5, 20, 0], (12, 2, 3)))
    variables = Standardise().init(jax.random.key(0), values, train=False)
    for part in values.reshape(-1, batch, 2, 3):
        _, variables = Standardise().apply(variables, part, train=True, mutable=True)
    exact = np.float64(values)
    expected = (exact - exact.mean((0, 1))) / np.sqrt(exact.var((0, 1)) + 1e-5)
    np.testing.assert_allclose(Standardise().apply(variables, values, train=False), expected, atol=1e-3)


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
