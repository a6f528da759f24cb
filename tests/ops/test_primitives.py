import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from harjax.ops import backend
from harjax.ops.activation import biased_relu
from harjax.ops.bottleneck import inverted_bottleneck
from harjax.ops.convolution import conv3x3, plain_conv3x3
from harjax.ops.pointwise import conv1x1
from harjax.ops.pooling import max_pool2x2, max_pool3x3, plain_max_pool2x2, plain_max_pool3x3
from harjax.ops.resampling import crop_and_resize
from harjax.ops.strided_convolution import halving_conv3x3, plain_halving_conv3x3


def value_and_gradients(function, jit, *arguments):
    def both(*arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, *pull_back(jnp.cos(jnp.arange(value.size)).reshape(value.shape).astype(value.dtype))

    return [np.asarray(array, np.float32) for array in jit(both)(*arguments)]


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2e-2)])
@pytest.mark.parametrize(
    "shape", [(32, 12, 10, 16, 32), (6, 7, 9, 3, 16), (5, 1, 1, 2, 1), (4, 7, 9, 2, 1), (1, 3, 2, 32, 64)]
)
def test_convolution_matches_the_plain_one(shape, dtype, tolerance):
    rng = np.random.default_rng(0)
    x, kernel = (jnp.asarray(rng.normal(size=size), dtype) for size in (shape[:4], (3, 3, *shape[3:])))
    assert_alike(conv3x3, plain_conv3x3, x, kernel, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2e-2)])
@pytest.mark.parametrize(
    ("tuned", "plain", "shape", "kernel_shape"),
    [
        (conv3x3, plain_conv3x3, (6, 18, 17, 24), (2, 24)),
        (conv3x3, plain_conv3x3, (3, 2, 1, 64), (32, 64)),
        (conv3x3, plain_conv3x3, (2, 4, 5, 18), (3, 12)),
        (conv3x3, plain_conv3x3, (4, 3, 3, 48), (12, 24)),
        (halving_conv3x3, plain_halving_conv3x3, (2, 8, 7, 3), (3, 5)),
        (halving_conv3x3, plain_halving_conv3x3, (3, 1, 2, 4), (4, 8)),
    ],
)
def test_grouped_and_strided_convolutions_match_the_plain_ones(tuned, plain, shape, kernel_shape, dtype, tolerance):
    rng = np.random.default_rng(0)
    x, kernel = (jnp.asarray(rng.normal(size=size), dtype) for size in (shape, (3, 3, *kernel_shape)))
    assert_alike(tuned, plain, x, kernel, tolerance)


@pytest.mark.parametrize("jit", [jax.jit, backend.tuned_jit])
def test_a_grouped_bfloat16_convolution_is_not_compiled_as_a_dense_one(jit):
    gradients = jax.value_and_grad(lambda x, kernel: conv3x3(x, kernel).sum(), (0, 1))
    x, kernel = jnp.ones((4, 6, 6, 48), jnp.bfloat16), jnp.ones((3, 3, 8, 48), jnp.bfloat16)
    assert "lhs_dilate" not in jit(gradients).lower(x, kernel).compile().as_text()


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2e-2)])
def test_the_biased_relu_matches_the_plain_one(dtype, tolerance):
    rng = np.random.default_rng(0)
    x, bias = jnp.asarray(rng.integers(-2, 3, (3, 5, 4, 6)), dtype), jnp.asarray([0, 1, -1, 0.5, -0.5, 0])
    assert_alike(biased_relu, lambda x, bias: jax.nn.relu(x + bias), x, bias, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2e-2)])
@pytest.mark.parametrize(("shape", "outputs"), [((2, 30, 20, 4), 24), ((2, 30, 20, 24), 4), ((2, 3, 2, 6), 6)])
def test_the_pointwise_convolution_matches_a_product(shape, outputs, dtype, tolerance):
    rng = np.random.default_rng(0)
    x, kernel = (jnp.asarray(rng.normal(size=size), dtype) for size in (shape, (shape[-1], outputs)))
    assert_alike(conv1x1, jnp.matmul, x, kernel, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 2e-2)])
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_narrow_groups_give_the_same_as_depthwise_convolutions(width, dtype, tolerance):
    rng, shapes = np.random.default_rng(0), [(2, 5, 7, 6), (6, 24), (3, 3, width, 24), (24, 6)]
    x, expand, mix, project = (jnp.asarray(rng.normal(size=size), dtype) for size in shapes)
    first, second = np.float32(rng.normal(size=(2, 24)))
    ours = backend.tuned_jit(lambda: inverted_bottleneck(x, (expand, mix, project), (first, second), train=False))()
    wide = jax.nn.relu(plain_conv3x3(jax.nn.relu(np.float32(x) @ expand + first), np.float32(mix)) + second)
    assert np.linalg.norm(ours - wide @ project) <= tolerance * np.linalg.norm(wide @ project)


def assert_alike(tuned, plain, x, kernel, tolerance):
    expected = value_and_gradients(plain, jax.jit, x.astype(jnp.float32), kernel.astype(jnp.float32))
    for ours, reference in zip(value_and_gradients(tuned, backend.tuned_jit, x, kernel), expected, strict=True):
        assert np.linalg.norm(ours - reference) <= tolerance * np.linalg.norm(reference)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
@pytest.mark.parametrize("shape", [(3, 8, 6, 4), (2, 7, 5, 3), (1, 2, 3, 1)])
def test_pool_matches_the_plain_one_even_at_ties(shape, dtype):
    x = jnp.asarray(np.random.default_rng(0).integers(-1, 2, shape), dtype)
    tuned = value_and_gradients(max_pool2x2, backend.tuned_jit, x)
    for ours, reference in zip(tuned, value_and_gradients(plain_max_pool2x2, jax.jit, x), strict=True):
        np.testing.assert_array_equal(ours, reference)


@pytest.mark.parametrize("shape", [(2, 8, 6, 4), (2, 7, 5, 3), (1, 1, 1, 1)])
def test_the_overlapping_pool_matches_the_plain_one(shape):
    assert_alike(
        lambda x, shift: max_pool3x3(x + shift),
        lambda x, shift: plain_max_pool3x3(x + shift),
        *jnp.asarray(np.random.default_rng(0).normal(size=(2, *shape))),
        1e-6,
    )


@pytest.mark.parametrize("box", [(0, 0, 1, 1), (0.1, 0.3, 0.8, 0.9), (0.2, 1, 1, 0.25)])
def test_crop_and_resize_is_bilinear_sampling(box):
    clip = np.random.default_rng(0).integers(0, 256, (2, 11, 7, 3), np.uint8)
    centres = (np.arange(9) + 0.5) / 9
    rows = (box[0] + centres * (box[2] - box[0])) * 11 - 0.5
    columns = (box[1] + centres * (box[3] - box[1])) * 7 - 0.5
    grid = np.meshgrid(range(2), rows, columns, range(3), indexing="ij")
    expected = map_coordinates(clip.astype(float), grid, order=1, mode="nearest")
    np.testing.assert_allclose(crop_and_resize(clip, jnp.array(box, float), 9), expected, atol=1e-3)


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_each_platform_gets_its_own_forms(platform):
    gradient = jax.jit(jax.grad(lambda x, kernel: max_pool2x2(conv3x3(x, kernel)).sum(), argnums=1))
    traced = gradient.trace(jnp.ones((16, 4, 4, 2)), jnp.ones((3, 3, 2, 2)))
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert ("select_and_scatter" in program) == (platform == "tpu")
    assert ("stablehlo.while" in program) == (platform == "cpu")


def test_an_option_that_xla_does_not_know_is_dropped(monkeypatch):
    monkeypatch.setitem(backend._CPU_OPTIONS, "xla_cpu_gone_in_this_release", True)
    assert "xla_cpu_gone_in_this_release" not in backend.compiler_options()
    assert backend.tuned_jit(lambda x: x + 1)(1) == 2


def test_the_users_flags_win(monkeypatch):
    assert backend.compiler_options()["xla_cpu_use_onednn"]
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_use_onednn=false")
    assert "xla_cpu_use_onednn" not in backend.compiler_options()
