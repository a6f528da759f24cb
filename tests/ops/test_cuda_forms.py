"""Each CUDA form, run on the CPU beside its plain formula. `tests/benchmarks/test_h100.py` compiles them for a card."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn

from harjax.models import RecurrentHead, RecurrentSettings
from harjax.ops import activation, convolution, forms, pointwise, pooling, recurrence, volumes
from harjax.parallel import device_map
from harjax.parallel.device_map import DeviceMap, batch_sizes

TYPES = pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2e-2)])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def with_ties(*shape):
    return np.float32(np.random.default_rng(shape).integers(-2, 3, shape))


def results(form, arguments):
    def both(*arguments):
        y, pull_back = jax.vjp(form, *arguments)
        return (
            form(*arguments),
            y,
            pull_back(jnp.round(4 * jnp.cos(jnp.arange(y.size))).reshape(y.shape).astype(y.dtype)),
        )

    return [np.asarray(leaf, np.float32) for leaf in jax.tree.leaves(jax.jit(both)(*arguments))]


def assert_alike(form, plain, arguments, dtype=jnp.float32, tolerance=1e-5):
    rounded = jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), arguments)
    expected = results(plain, jax.tree.map(np.float32, rounded))
    for ours, reference in zip(results(form, rounded), expected, strict=True):
        assert np.linalg.norm(ours - reference) <= tolerance * np.linalg.norm(reference)


@TYPES
def test_bias_and_relu(dtype, tolerance):
    def form(x, bias):
        return activation.cuda_biased_relu(x, bias.astype(jnp.float32))

    assert_alike(form, lambda x, bias: nn.relu(x + bias), (with_ties(3, 5, 6), with_ties(6) / 2), dtype, tolerance)


def test_gelu_is_as_near_as_it_says_and_only_for_bfloat16():
    x = jnp.linspace(-8, 8, 4001)
    exact = jax.vmap(jax.value_and_grad(lambda x: nn.gelu(x, approximate=False)))(x)
    for form, tolerances in ((activation.plain_gelu, (1e-5, 1e-5)), (activation.cuda_gelu, (5e-4, 1e-3))):
        for ours, reference, tolerance in zip(jax.vmap(jax.value_and_grad(form))(x), exact, tolerances, strict=True):
            np.testing.assert_allclose(ours, reference, atol=tolerance)
    for dtype in (jnp.float32, jnp.bfloat16):
        program = jax.jit(activation.gelu).trace(x.astype(dtype)).lower(lowering_platforms=("cuda",)).as_text()
        assert ("tanh" in program) == (dtype == jnp.bfloat16)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("shape", [(2, 7, 8, 9, 3), (1, 3, 4, 3, 1)])
def test_pools_exactly_even_at_ties(shape, dtype):
    assert_alike(pooling.winners_max_pool3x3x3, pooling.plain_max_pool3x3x3, (with_ties(*shape),), dtype, 0)
    assert_alike(pooling.winners_max_pool2x2, pooling.plain_max_pool2x2, (with_ties(2, 4, 6, shape[-1]),), dtype, 0)


@pytest.mark.parametrize("channels", forms.CANDIDATES["volume_channels"])
def test_the_3d_convolution_and_its_pool(channels):
    with forms.using(volume_channels=channels):
        arguments = with_ties(2, 7, 6, 9, 3), with_ties(3, 3, 3, 3, 5)
        assert_alike(volumes.cuda_convolve_and_pool, volumes.plain_convolve_and_pool, arguments)


@pytest.mark.parametrize(("groups", "count"), [("join_to_8", 12), ("join_to_32", 3), ("plain", 48)])
def test_grouped_convolutions(groups, count):
    arguments = normal(2, 4, 5, 96), normal(3, 3, 2, 96)
    with forms.using(groups=groups):
        assert_alike(convolution.cuda_conv3x3, convolution.plain_conv3x3, arguments)
        assert f"feature_group_count={count}" in str(jax.make_jaxpr(convolution.cuda_conv3x3)(*arguments))


@TYPES
def test_the_pointwise_convolution(dtype, tolerance):
    assert_alike(pointwise.as_convolution, jnp.matmul, (normal(2, 3, 4, 8), normal(8, 24)), dtype, tolerance)


@pytest.mark.parametrize(("cell", "steps"), [("gru", 1), ("gru", 7), ("lstm", 7)])
def test_recurrences(cell, steps, monkeypatch):
    monkeypatch.setattr(recurrence, "_MOST_UNROLLED", 3)  # so that a loop remains, as for a long window
    head, features = (
        RecurrentHead(3, RecurrentSettings(cell=cell, widths=(4,), readout="attention")),
        normal(2, steps, 5),
    )
    variables = jax.tree.map(
        lambda leaf: normal(*leaf.shape) / 2, jax.eval_shape(head.init, jax.random.key(0), features)
    )

    def through(form):
        def logits(*arguments):
            monkeypatch.setattr("harjax.models.recurrent.recur", form)
            return head.apply(*arguments)[0]

        return logits

    assert_alike(through(recurrence.cuda_recur), through(recurrence.plain_recur), (variables, features), tolerance=1e-4)


def test_a_choice_of_form_reaches_a_function_that_was_traced_before():
    pool = jax.jit(jax.grad(lambda x: pooling.max_pool2x2(x).sum()))

    def scatters():
        return "select_and_scatter" in pool.trace(normal(1, 2, 2, 1)).lower(lowering_platforms=("cuda",)).as_text()

    before = scatters()
    with forms.using(pool="plain"):
        assert (before, scatters()) == (False, True)
    with pytest.raises(ValueError, match="not among the candidates"), forms.using(pool="quick"):
        pass


def test_few_items_take_a_small_batch_and_a_long_stream_keeps_to_one_size(monkeypatch):
    monkeypatch.setattr(device_map, "platform", lambda: "gpu")
    assert batch_sizes(32) == [32, 4, 1]
    sized = DeviceMap(lambda _, batch: jnp.stack([batch, jnp.full_like(batch, len(batch))], 1), {}, batch_sizes(32))
    for count, size in ((1, 1), (4, 1), (5, 4), (17, 32), (129, 32)):  # on four devices
        assert np.array(list(sized(np.arange(count)))).tolist() == [[item, size] for item in range(count)]
