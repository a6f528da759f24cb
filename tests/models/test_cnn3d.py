import jax
import numpy as np
import pytest
from flax import linen as nn

from harjax.models import CNN3D
from harjax.ops.backend import tuned_jit
from harjax.ops.volumes import _in_column_pairs, convolve_and_pool, plain_convolve_and_pool
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe


def test_the_layers_are_those_of_table_2():
    pipeline = Pipeline(load_recipe("mhi_cnn3d_paper"), 11)
    params = pipeline.stored_shapes()["params"]["head"]
    counts = {name: layer["kernel"].size + layer["bias"].size for name, layer in params.items()}
    assert counts == {"conv1": 560, "conv2": 10_820, "dense1": 1_731_072, "dense2": 65_664, "classifier": 1419}
    assert pipeline.input_shape == (16, 64, 64, 1)


def test_it_is_table_2s_network_though_it_skips_what_the_pools_never_read():
    x = np.random.default_rng(0).integers(-127, 128, (2, 16, 64, 64, 1), np.int8)
    rng, shapes = np.random.default_rng(1), jax.eval_shape(CNN3D(11).init, jax.random.key(0), x)["params"]
    params = jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.1, leaf.shape)), shapes)
    y, seen = x / np.float32(127), []
    for name in ("conv1", "conv2"):
        y = nn.relu(nn.Conv(20, (3, 3, 3), padding="VALID").apply({"params": params[name]}, y))
        seen += [y.shape[1:], (y := nn.max_pool(y, (3, 3, 3), (2, 2, 2))).shape[1:]]
    assert seen == [(14, 62, 62, 20), (6, 30, 30, 20), (4, 28, 28, 20), (1, 13, 13, 20)]
    y = y.reshape(2, 3380)
    for name in ("dense1", "dense2"):
        y = np.maximum(y @ params[name]["kernel"] + params[name]["bias"], 0)
    logits, embedding = tuned_jit(CNN3D(11).apply)({"params": params}, x)
    np.testing.assert_allclose(embedding, y, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(logits, y @ params["classifier"]["kernel"] + params["classifier"]["bias"], atol=1e-3)


@pytest.mark.parametrize(("shape", "outputs"), [((2, 7, 9, 12, 3), 5), ((1, 6, 5, 9, 1), 8)])
@pytest.mark.parametrize("tuned_step", [convolve_and_pool, _in_column_pairs])  # float32 would not reach the second
def test_the_tuned_step_has_the_plain_ones_values_and_gradients(tuned_step, shape, outputs):
    rng = np.random.default_rng(0)
    x, kernel = np.float32(rng.normal(size=shape)), np.float32(rng.normal(size=(3, 3, 3, shape[-1], outputs)))
    x[:, :, :, :6] = 0  # a blank background, where every place ties

    def results(step):
        y, pull_back = jax.vjp(step, x, kernel)
        return y, *pull_back(jax.numpy.cos(y))

    for tuned, plain in zip(tuned_jit(lambda: results(tuned_step))(), results(plain_convolve_and_pool), strict=True):
        np.testing.assert_allclose(tuned, plain, atol=1e-3)
