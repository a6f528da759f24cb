import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from harjax.ops import attention as module


def test_attention_matches_jaxs_own():
    query, key, value = (jax.random.normal(jax.random.key(n), (2, length, 3, 8)) for n, length in enumerate((4, 5, 5)))
    expected = jax.nn.dot_product_attention(query, key, value, implementation="xla")
    np.testing.assert_allclose(module.attention(query, key, value), expected, atol=1e-5)


@pytest.mark.parametrize(("queries", "keys"), [(5, 5), (4, 7), (3, 2)])
def test_the_call_that_cudnn_gets_has_the_plain_values_and_gradients(queries, keys):
    arrays = [jax.random.normal(jax.random.key(n), (2, length, 3, 8)) for n, length in enumerate((queries, keys, keys))]

    @functools.partial(jax.jit, static_argnums=0)
    def results(form):
        y, pull_back = jax.vjp(form, *arrays)
        return form(*arrays), y, *pull_back(jnp.cos(y))

    padded = results(lambda *arrays: module.cuda_attention(*arrays, "xla"))
    for ours, plain in zip(padded, results(module.plain_attention), strict=True):
        np.testing.assert_allclose(ours, plain, atol=1e-5)
