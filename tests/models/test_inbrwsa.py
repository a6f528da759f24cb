import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from harjax.models import InBRwSA, InBRwSASettings
from harjax.models.inbrwsa import SelfAttention
from harjax.ops.backend import tuned_jit
from harjax.ops.layers import ParallelResiduals
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe


def randomised(module, *inputs):
    rng, shapes = np.random.default_rng(0), jax.eval_shape(module.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda leaf: np.float32(rng.normal(0, 0.3, leaf.shape)), shapes)


@pytest.mark.parametrize("name", ["inbrwsa", "inbrwsa_paper"])
def test_the_papers_parameter_count(name):
    assert (
        sum(leaf.size for leaf in jax.tree.leaves(Pipeline(load_recipe(name), 51).stored_shapes()["params"])) == 8696659
    )


@pytest.mark.parametrize(("expansion", "groups", "train"), [(1, 8, False), (1, 8, True), (2, 2, True)])
def test_the_fused_block_equals_six_separate_paths(expansion, groups, train):
    x = np.float32(np.random.default_rng(1).normal(size=(2, 5, 4, 16)))
    block = ParallelResiduals(6, expansion, groups)

    def separate(variables, x):
        weights = variables["params"]
        total = x
        for path in range(6):
            own = slice(path * 16 * expansion, (path + 1) * 16 * expansion)
            h = jax.nn.relu(x @ weights["expand_kernel"][:, own] + weights["expand_bias"][own])
            layout = ("NHWC", "HWIO", "NHWC")
            h = jax.lax.conv_general_dilated(
                h, weights["mix_kernel"][..., own], (1, 1), "SAME", None, None, layout, groups
            )
            h = jax.nn.relu(h + weights["mix_bias"][own])
            total = total + h @ weights["project_kernel"][own] + weights["project_bias"][path]
        return total

    def value_and_gradients(function, jit):
        def both(*arguments):
            value, pull_back = jax.vjp(function, *arguments)
            of_weights, of_input = pull_back(jnp.cos(value))
            return value, of_input, of_weights if train else None  # `explain` takes the input's gradient

        return jax.tree.leaves(jit(both)(randomised(block, x), x))

    fused = value_and_gradients(functools.partial(block.apply, train=train), tuned_jit)
    for ours, expected in zip(fused, value_and_gradients(separate, jax.jit), strict=True):
        assert np.linalg.norm(ours - expected) < 1e-4 * np.linalg.norm(expected)


def test_attention_is_the_scaled_dot_product_of_each_head():
    x, module = np.float32(np.random.default_rng(1).normal(size=(1, 5, 6))), SelfAttention(heads=2, key_width=8)
    weights = randomised(module, x)["params"]
    query, key, value = (x[0] @ weights[name]["kernel"] + weights[name]["bias"] for name in ("query", "key", "value"))
    heads = []
    for own in (slice(4), slice(4, 8)):
        scores = np.exp(query[:, own] @ key[:, own].T / 2)
        heads.append(scores / scores.sum(1, keepdims=True) @ value[:, own])
    expected = np.hstack(heads) @ weights["output"]["kernel"] + weights["output"]["bias"]
    np.testing.assert_allclose(module.apply({"params": weights}, x)[0], expected, atol=1e-5)


@pytest.mark.parametrize("attention", ["before_pooling", "after_pooling"])
def test_queries_and_keys_learn_only_before_pooling(attention):
    settings = InBRwSASettings(widths=(8, 16), paths=2, attention=attention, key_width=8)
    frames = np.random.default_rng(0).integers(0, 256, (4, 5, 5, 3), np.uint8)
    module = InBRwSA(settings)
    variables = jax.jit(module.init)(jax.random.key(0), frames)
    gradients = jax.jit(jax.grad(lambda variables: jnp.sin(module.apply(variables, frames)).sum()))(variables)
    largest = {name: np.abs(layer["kernel"]).max() for name, layer in gradients["params"]["attention"].items()}
    learning = {name for name, size in largest.items() if size > 1e-4}
    assert learning == {"value", "output"} | ({"query", "key"} if attention == "before_pooling" else set())
