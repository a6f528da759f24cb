import functools

import jax
import numpy as np
import optax
import pytest
from flax import linen as nn
from jax.flatten_util import ravel_pytree

from harjax.data import Augmentation
from harjax.models import (
    ActionNetwork,
    DualAttentionCNN,
    DualAttentionSettings,
    RecurrentHead,
    RecurrentSettings,
    VisionTransformer,
    ViTArchitecture,
)
from harjax.parallel.mesh import DataMesh
from harjax.training import init_state, make_step
from harjax.training.settings import TrainSettings
from harjax.training.step import init_variables, state_of

# Keeps the raw gradients as its state, since Adam would hide a wrong scale.
RECORDER = optax.GradientTransformation(
    lambda params: params, lambda gradients, *_: (jax.tree.map(lambda leaf: 0 * leaf, gradients), gradients)
)
RNG = np.random.default_rng(0)
BATCH = {"frames": RNG.integers(0, 256, (8, 3, 20, 20, 3), np.uint8), "labels": RNG.integers(0, 5, 8, np.int32)}


def network(batch_norm, dtype="float32"):
    encoder = DualAttentionCNN(DualAttentionSettings(widths=(8, 16), batch_norm=batch_norm), dtype)
    return ActionNetwork(encoder, RecurrentHead(5, RecurrentSettings(widths=(8,))))


@functools.cache
def start(batch_norm):
    return jax.device_get(init_state(network(batch_norm), RECORDER, (3, 16, 16, 3)))


def on_mesh(step, state, devices):
    mesh = DataMesh(batch_size=devices)
    assert mesh.size == devices
    return jax.device_get(mesh.compile_step(step)(jax.device_put(state, mesh.replicated), BATCH))


def under_pmap(step, state):
    shards = jax.tree.map(lambda array: array.reshape(4, -1, *array.shape[1:]), BATCH)
    return jax.device_get(jax.pmap(step, "data", in_axes=(None, 0), out_axes=None)(state, shards))


def distance(tree, reference):
    flat, expected = ravel_pytree(tree)[0], ravel_pytree(reference)[0]
    return np.linalg.norm(flat - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("batch_norm", [False, True])
def test_one_device_four_devices_and_pmap_agree(batch_norm):
    augment = functools.partial(Augmentation(min_crop=0.5, flip=True), size=16)
    step = make_step(network(batch_norm), RECORDER, augment=augment, label_smoothing=0.1)
    expected, expected_metrics = on_mesh(step, start(batch_norm), 1)
    for state, metrics in (on_mesh(step, start(batch_norm), 4), under_pmap(step, start(batch_norm))):
        assert metrics["loss"] == pytest.approx(expected_metrics["loss"], abs=1e-5)
        assert distance(state.optimizer, expected.optimizer) < 1e-2
        assert distance(state.variables, expected.variables) < 1e-5
    assert (distance(expected.variables, start(batch_norm).variables) > 1e-3) == batch_norm


@pytest.mark.parametrize("batch_norm", [False, True])
def test_gradients_are_those_of_the_mean_loss_with_plain_operations(batch_norm, monkeypatch):
    module, variables = network(batch_norm), start(batch_norm).variables
    state, metrics = on_mesh(make_step(module, RECORDER, one_by_one=True), start(batch_norm), 2)

    def loss(params):
        logits, _ = module.apply({**variables, "params": params}, BATCH["frames"], True, mutable=["batch_stats"])
        return -jax.nn.log_softmax(logits)[np.arange(8), BATCH["labels"]].mean()

    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arguments, default, **_: default(*arguments))
    expected_loss, expected = jax.jit(jax.value_and_grad(loss))(variables["params"])
    assert metrics["loss"] == pytest.approx(float(expected_loss), abs=1e-5)
    assert distance(state.optimizer, expected) < 1e-3
    assert metrics["gradient_norm"] == pytest.approx(np.linalg.norm(ravel_pytree(expected)[0]), rel=1e-3)


def fine_tuning(remat=False, accumulate=1):
    shape = ViTArchitecture(width=8, blocks=3, heads=2, hidden=16, patch=5, grid=3, layer_scale=True)
    head = RecurrentHead(5, RecurrentSettings(widths=(8,), standardise=True, dropout=0.5, dense=6))
    return ActionNetwork(VisionTransformer(shape, train_blocks=2, remat=remat), head, accumulate)


def test_devices_remat_and_accumulation_leave_a_fine_tuning_step_unchanged():
    variables = jax.device_get(init_variables(fine_tuning(), (3, 20, 20, 3)))
    frozen = {"encoder": {name: variables["params"]["encoder"].pop(name) for name in ("embedding", "block1")}}
    first = jax.device_get(state_of({**variables, "frozen": frozen}, RECORDER))
    expected, expected_metrics = on_mesh(make_step(fine_tuning(), RECORDER), first, 1)
    assert set(expected.optimizer["encoder"]) == {"block2", "block3", "norm"}
    state, metrics = on_mesh(make_step(fine_tuning(remat=True, accumulate=4), RECORDER), first, 4)
    assert metrics["loss"] == pytest.approx(expected_metrics["loss"], abs=1e-5)
    assert distance(state.optimizer["encoder"], expected.optimizer["encoder"]) < 1e-3
    assert distance(state.variables, expected.variables) < 1e-5


def test_the_encoder_learns_at_its_share_of_the_rate():
    params = {"encoder": {"kernel": np.ones(2)}, "head": {"kernel": np.ones(2)}}
    optimizer = TrainSettings().build_optimizer(0.5, 0.9, encoder_share=0.1)
    updates, _ = optimizer.update(params, optimizer.init(params), params)
    np.testing.assert_allclose(jax.tree.leaves(updates), [[-0.05] * 2, [-0.5] * 2], rtol=1e-4)


def test_bfloat16_keeps_float32_weights_and_nearly_the_same_gradients():
    exact, rough = (
        on_mesh(make_step(network(True, dtype), RECORDER, one_by_one=True), start(True), 2)[0]
        for dtype in ("float32", "bfloat16")
    )
    assert {leaf.dtype.name for leaf in jax.tree.leaves((rough.variables, rough.optimizer))} == {"float32"}
    assert 1e-4 < distance(rough.optimizer, exact.optimizer) < 0.25


def test_a_batch_that_devices_cannot_share_uses_fewer():
    assert [DataMesh(batch).size for batch in (1, 5, 6, 8)] == [1, 1, 3, 4]


@pytest.mark.parametrize("steps", [1, 5, 100])
def test_the_rate_warms_up_and_decays_but_is_never_zero(steps):
    rates, peak = TrainSettings(learning_rate=0.5, schedule="cosine", warmup=0.1).rates(steps), steps // 10
    assert rates[peak] == 0.5
    assert (np.diff(rates[: peak + 1]) > 0).all()
    np.testing.assert_allclose(
        rates[peak:], 0.25 + 0.25 * np.cos(np.pi * np.arange(steps - peak) / (steps - peak)), 1e-3
    )
    assert rates.min() > 0


@pytest.mark.parametrize(
    ("schedule", "rest"),
    [
        ("constant", optax.constant_schedule(0.5)),
        ("cosine", optax.cosine_decay_schedule(0.5, 25)),
        ("exponential", optax.exponential_decay(0.5, 8, 0.95, staircase=True)),
    ],
)
def test_the_rates_are_optaxs(schedule, rest):
    expected = optax.join_schedules([optax.linear_schedule(0.5 / 7, 0.5, 6), rest], [6])(np.arange(31))
    rates = TrainSettings(epochs=4, learning_rate=0.5, schedule=schedule, warmup=0.2).rates(31)
    np.testing.assert_allclose(rates, expected, atol=1e-6)


def test_only_kernels_decay():
    params = start(True).variables["params"]
    optimizer = TrainSettings(weight_decay=0.1).build_optimizer(1e-3, 0.9)
    updates, _ = jax.jit(optimizer.update)(jax.tree.map(np.zeros_like, params), optimizer.init(params), params)
    decayed = {path[-1].key for path, leaf in jax.tree.leaves_with_path(updates) if leaf.any()}
    assert decayed == {"kernel", "recurrent_kernel"}


@pytest.mark.parametrize("name", ["adam", "sgd", "rmsprop"])
def test_each_optimiser_follows_its_formula(name):
    gradients, weight, first, second = [0.5, -2.0, 1.0], 1.0, 0.0, 0.0
    for step, gradient in enumerate(gradients, start=1):
        if name == "adam":
            first, second = 0.6 * first + 0.4 * gradient, 0.999 * second + 0.001 * gradient**2
            direction = first / (1 - 0.6**step) / np.sqrt(second / (1 - 0.999**step))
        else:
            second = 0.9 * second + 0.1 * gradient**2
            direction = first = 0.6 * first + gradient / (np.sqrt(second) if name == "rmsprop" else 1)
        weight -= 0.1 * (direction + 0.2 * weight)

    optimizer = TrainSettings(optimizer=name, weight_decay=0.2).build_optimizer(np.float32(0.1), np.float32(0.6))
    params = {"kernel": np.float32(1)}
    state = optimizer.init(params)
    for gradient in gradients:
        updates, state = optimizer.update({"kernel": np.float32(gradient)}, state, params)
        params = optax.apply_updates(params, updates)
    assert params["kernel"] == pytest.approx(weight, abs=1e-4)


class Stock(nn.Module):
    @nn.compact
    def __call__(self, windows, *, train):
        frames = windows.reshape(-1, 20 * 20, 3) / 255
        x = nn.Dropout(0.5, broadcast_dims=(1,))(nn.Dense(6)(frames), deterministic=not train)
        x = nn.remat(nn.BatchNorm)(use_running_average=not train)(x.mean(1))
        seen = self.variable("batch_stats", "seen", lambda: np.zeros(3, np.float32))  # as a hand-written norm would
        seen.value = frames.mean((0, 1))
        return nn.Dense(5)(nn.Dropout(0.5, deterministic=not train)(x.reshape(len(windows), -1)))


def test_stock_dropout_and_batch_norm_give_one_result_on_any_number_of_devices():
    step, first = make_step(Stock(), RECORDER), jax.device_get(init_state(Stock(), RECORDER, (3, 20, 20, 3)))
    expected, metrics = on_mesh(step, first, 1)
    for state, _ in (on_mesh(step, first, 4), under_pmap(step, first)):
        assert distance(state.optimizer, expected.optimizer) < 1e-3
        assert distance(state.variables["batch_stats"], expected.variables["batch_stats"]) < 1e-5
    assert abs(on_mesh(step, first._replace(step=first.step + 1), 1)[1]["loss"] - metrics["loss"]) > 1e-3


def test_every_example_draws_its_own_randomness():
    class Noise(nn.Module):
        """The gradient of `weights` shows the draws of both devices."""

        @nn.compact
        def __call__(self, windows, *, train):
            ones = np.ones((len(windows), 2000), np.float32)
            own = jax.random.bernoulli(self.make_rng("noise"), 0.5, ones.shape) * 2.0
            draws = jax.numpy.concatenate([nn.Dropout(0.5)(ones, not train), own], axis=1)
            logit = draws @ self.param("weights", nn.initializers.zeros, (4000,))
            return jax.numpy.stack([logit, 0 * logit], axis=1)

    batch = {"frames": np.zeros((8, 1), np.uint8), "labels": np.ones(8, np.int32)}
    for one_by_one in (False, True):
        step = DataMesh(2).compile_step(make_step(Noise(), RECORDER, one_by_one=one_by_one))
        kept = 8 * step(init_state(Noise(), RECORDER, (1,)), batch)[0].optimizer["weights"].reshape(2, -1)
        # How many of 8 examples kept a value is binomial only if their draws are independent.
        np.testing.assert_allclose([kept.mean(1), kept.var(1)], [[4, 4], [2, 2]], atol=0.25)
