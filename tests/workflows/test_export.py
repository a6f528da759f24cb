import json

import jax
import numpy as np
import pytest

import harjax
from harjax.errors import HarjaxError
from tests.pretrained import quick
from tests.support import python, tinted

WITHOUT_HARJAX = """
import json, sys
sys.modules["harjax"] = sys.modules["flax"] = None
import jax, numpy as np
model = jax.export.deserialize(bytearray(open("model.jax", "rb").read()))
windows = np.load("windows.npy")
answers = [{name: values.tolist() for name, values in model.call(windows[:count]).items()} for count in (1, 3)]
print(json.dumps([model.platforms, answers]))
"""


def test_an_export_runs_without_harjax_at_any_batch_size_and_agrees_with_predict(run, model, tmp_path, cli):
    assert "would overwrite" in cli("export", run, "--out", run / "run").err  # by its .json
    assert cli("export", run, "--out", tmp_path / "model.jax").status == 0
    facts = json.loads((tmp_path / "model.jax.json").read_text())
    assert (facts["input"], facts["classes"]) == (["batch", 4, 16, 16, 3], list(model.classes))
    windows = np.stack([tinted((120, 110, 40 * number), number, 4)[:, 8:24, 8:24] for number in range(3)])
    np.save(tmp_path / "windows.npy", windows)
    platforms, (one, three) = json.loads(python(WITHOUT_HARJAX, cwd=tmp_path))
    assert platforms == ["cpu", "cuda", "tpu"]
    for number, window in enumerate(windows):
        found = {name: values[number] for name, values in (three if number else one).items()}
        assert found == pytest.approx(model.predict(window).probabilities, abs=1e-5)


def test_a_frozen_encoder_its_crop_and_a_shallow_classifier_go_into_the_export(data, weights, tmp_path):
    overrides = {"encoder.weights": weights, "train.epochs": 1, "train.dtype": "float32", "classifier.kind": "shallow"}
    run = harjax.train(
        "dinov2_linear",
        data,
        tmp_path / "run",
        overrides=overrides | {"classifier.penalty": 10, "encoder.centre_crop": True},
    )
    frames = np.random.default_rng(0).integers(90, 140, harjax.export(run, tmp_path / "m")["input"][1:], np.uint8)
    found = jax.export.deserialize(bytearray((tmp_path / "m").read_bytes())).call(frames[None])
    model = harjax.load(run)
    expected = model.predict(frames).probabilities
    assert frames.shape[1] > model.run.recipe.window.size
    assert {name: values.item() for name, values in found.items()} == pytest.approx(expected, abs=1e-4)
    assert next(harjax.watch(model, frames, window=4 / 25)).probabilities == pytest.approx(expected, abs=1e-4)
    assert harjax.explain(model, frames, tmp_path / "why.png").probabilities == expected

    knn = harjax.refit(run, tmp_path / "knn", overrides={"classifier.kind": "knn"})
    assert harjax.evaluate(knn).accuracy == 1
    with pytest.raises(HarjaxError, match=r"classifier\.kind=knn on the host"):
        harjax.export(knn, tmp_path / "other")


def test_a_bfloat16_transformer_exports_from_a_host_that_would_attend_with_cudnn(data, weights, tmp_path, monkeypatch):
    run = harjax.train("dinov2_linear", data, tmp_path / "run", overrides=quick(weights, train__dtype="bfloat16"))
    frames = np.stack([tinted((120, 110, 40), 0, 4)[:, :16, :16]])
    expected = harjax.load(run).predict(frames[0]).probabilities
    monkeypatch.setattr("harjax.ops.attention.cuda_capability", lambda device: 9)
    harjax.export(run, tmp_path / "m")
    exported = jax.export.deserialize(bytearray((tmp_path / "m").read_bytes()))
    assert "__cudnn" not in exported.mlir_module()
    assert {name: values.item() for name, values in exported.call(frames).items()} == pytest.approx(expected, abs=0.05)
