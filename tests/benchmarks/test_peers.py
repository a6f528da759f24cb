import dataclasses
import functools
import json
import time
from contextlib import closing

import jax
import numpy as np
import pytest

from benchmarks import device, machine, peers, summary, turns
from benchmarks.networks import CLASSES, DINOV2_S, NETWORKS, Network
from benchmarks.recipes import random_like
from harjax import models
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe
from harjax.training.step import variable_shapes
from tests.support import ROOT

SMALL_INBRWSA = models.InBRwSASettings(widths=(8, 16), attention="after_pooling")
SMALL_VIT = models.ViTArchitecture(width=128, heads=2, blocks=2, hidden=8, grid=2, labels=5)
SMALL_DINOV2 = dataclasses.replace(DINOV2_S, width=64, heads=1, blocks=2, hidden=8, grid=3)
SMALL = {
    "da_cnn": dataclasses.replace(NETWORKS["da_cnn"], shape=(2, 16, 16, 3)),
    "inbrwsa": Network(
        lambda dtype: models.ActionNetwork(models.InBRwSA(SMALL_INBRWSA, dtype), models.MeanHead(CLASSES)),
        (1, 16, 16, 3),
        4,
        learning_rate=1e-4,
    ),
    "cnn3d": dataclasses.replace(NETWORKS["cnn3d"], shape=(16, 16, 16, 3), learning_rate=1e-4),
    "vit": Network(lambda dtype: models.VisionTransformer(SMALL_VIT, dtype, True), (32, 32, 3), 4),
    "dinov2": Network(lambda dtype: models.VisionTransformer(SMALL_DINOV2, dtype), (28, 28, 3), 4),
    "resnet18": Network(lambda dtype: models.ResNet(models.ResNetArchitecture(depths=(1, 2), stem=8)), (32, 32, 3), 4),
}


@pytest.mark.parametrize("name", peers.PEERS)
def test_the_peer_computes_the_same_network(name, monkeypatch):
    """As for a CUDA graph, the peer first takes some steps and undoes them."""
    pytest.importorskip("torch")
    monkeypatch.setattr(peers, "keep_freed_memory", lambda: None)
    network, scale = SMALL[name], np.log if SMALL[name].trains else np.asarray
    variables = (
        network.variables() if network.trains else random_like(variable_shapes(network.build("float32"), network.shape))
    )
    variant = max(peers.PEERS[name].variants)
    setting = peers.Setting("eager", 4, 2, variant, False, True, network.shape[-2], network.learning_rate)
    infer, train = (
        functools.partial(peers.torch_work, name, task, variables["params"], network.batch(8), setting, "cpu")
        for task in ("inference", "training")
    )
    np.testing.assert_allclose(scale(infer()(2)), scale(network.inference(variables, "float32", 4)(2)), atol=1e-3)
    if network.trains:
        ours, theirs = network.training(variables, "float32", 4), train()
        assert [theirs(1), theirs(1)] == pytest.approx([ours(1), ours(1)], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "recipe"), [("da_cnn", "da_cnn_bigru_paper"), ("inbrwsa", "inbrwsa_paper"), ("cnn3d", "mhi_cnn3d")]
)
def test_the_timed_networks_are_the_recipes(name, recipe):
    pipeline, network = Pipeline(load_recipe(recipe), CLASSES), NETWORKS[name]
    shapes = jax.eval_shape(network.build(np.float32).init, jax.random.key(0), np.zeros((1, *network.shape), np.uint8))
    assert shapes == pipeline.stored_shapes()


def test_the_work_is_counted_as_by_hand():
    convolutions, dense = 11 * 59 * 62 * 81 * 20 + 3 * 27 * 28 * 540 * 20, 3380 * 512 + 512 * 128 + 128 * CLASSES
    assert NETWORKS["cnn3d"].flops() == 2 * (convolutions + dense)


def adding(amount):
    return functools.partial(functools.partial, np.add, amount)


def test_contenders_take_turns_and_one_that_fails_or_is_late_is_recorded():
    contenders = {"harjax": adding(0), "peer": adding(3), "broken": functools.partial(int, "x")}
    with closing(turns.Contest(turn_seconds=0)) as contest:
        contest.enter(contenders, at_once=2)
        contest.enter({"late": functools.partial(time.sleep, 600)}, deadline=time.monotonic())
        timings = contest.time(rounds=2)
    assert {name: len(timing.seconds) for name, timing in timings.items()} == {"harjax": 2, "peer": 2}
    assert ("ValueError" in contest.failures["broken"], "not ready" in contest.failures["late"]) == (True, True)
    compared = device.differences(contest.starts, dict.fromkeys(timings, 1), np.asarray)
    assert compared == {"harjax": 0, "peer": 3}
    assert "outputs differ" in device.unfair(contest.starts, compared, tolerance=1)
    assert device.unfair(contest.starts, compared, tolerance=3) is None
    on_a_gpu = {"peer": dataclasses.replace(contest.starts["peer"], device="1 x NVIDIA H100")}
    assert "different devices" in device.unfair(contest.starts | on_a_gpu, compared, tolerance=3)


@pytest.mark.parametrize(
    ("jax_platform", "torch_has_gpu", "asked_for", "is_refused"),
    [
        ("cpu", True, "", True),
        ("cpu", True, "cpu", False),
        ("gpu", False, "", True),
        ("gpu", True, "", False),
        ("gpu", None, "", False),
    ],
)
def test_frameworks_that_would_not_meet_on_one_device_are_refused(jax_platform, torch_has_gpu, asked_for, is_refused):
    assert bool(machine.mismatch(jax_platform, torch_has_gpu, asked_for)) == is_refused


def test_a_gpus_peer_is_tried_at_each_batch_size_and_then_compiled_at_its_best():
    first = peers.first_settings("cnn3d", "training", peers.Setting("eager", 8, 8, 0, True), (4, 8), is_cpu=False)
    assert {(each.batch, each.at_once, each.graphed) for each in first} == {(4, 4, True), (8, 8, True)}
    assert [peers.title("cnn3d", each) for each in peers.later_settings(first[::-1], is_cpu=False, compiled=True)] == [
        "PyTorch compiled, CUDA graph, padded, batch 8",
        "PyTorch compiled, CUDA graph, batch 8",
        "PyTorch max-autotune, CUDA graph, padded, batch 8",
    ]


def test_the_fastest_settings_reach_the_final():
    order = ["OpenVINO 2", "harjax, batch 8", *(f"PyTorch {n}" for n in range(5)), "OpenVINO 1", "harjax, batch 4"]
    assert device.finalists(order) == ["harjax, batch 8", "PyTorch 0", "PyTorch 1", "PyTorch 2", "OpenVINO 2"]


@pytest.mark.parametrize("name", ["results.json", "results_float32.json"])
def test_the_manuals_tables_are_those_of_the_stored_results(name):
    results = json.loads((ROOT / "benchmarks" / name).read_text())
    page = (ROOT / "docs/performance.md").read_text()
    assert summary.filled(page, results) == page
    assert all(line in page for line in summary.markdown(results).splitlines())
