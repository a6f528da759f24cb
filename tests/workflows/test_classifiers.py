import json
import shutil

import jax
import numpy as np
import pytest

import harjax
from harjax import HarjaxError
from harjax.data import Dataset
from harjax.methods.shallow import ShallowClassifier
from harjax.video.framing import Framing
from harjax.workflows.spread import spread_across_models
from tests.support import CLASSES, TINY, contents, tinted

SMALL = {"window.size": 16, "encoder.widths": [8, 8], "encoder.paths": 2, "encoder.key_width": 8}
SMALL |= {"train.epochs": 3, "train.batch_size": 4, "train.dtype": "float32", "classifier.penalty": 0.01}


def train(data, out):
    return harjax.train("inbrwsa", data, out, protocol="by-video:3", overrides=SMALL)


@pytest.fixture(scope="module")
def framewise(data, tmp_path_factory):
    return train(data, tmp_path_factory.mktemp("framewise") / "run")


def test_scores_by_frame_and_by_video_follow_from_the_module(framewise, data, cli):
    model, dataset, result = harjax.load(framewise), Dataset(data), harjax.evaluate(framewise)
    apply, right, total = jax.jit(model.module.apply), 0, 0
    for scored in result.predictions:
        (video,) = (video for video in dataset.index.videos if video.name == scored.video)
        frames = np.stack(list(dataset.clip(video).read(range(video.lengths["frames"]))))
        sampled = {3: [1], 9: [4], 40: [4, 12, 20, 29]}[len(frames)]
        windows = [Framing(16)(frames[index])[None, None] for index in sampled]
        each = jax.nn.softmax(np.concatenate([apply(model.variables, window) for window in windows]))
        np.testing.assert_allclose(each.mean(0), list(scored.probabilities.values()), atol=1e-4)
        assert model.predict(frames).probabilities == pytest.approx(scored.probabilities, abs=1e-4)
        right, total = right + np.sum(each.argmax(1) == model.classes.index(scored.truth)), total + len(sampled)
    assert (result.by_window.correct, result.by_window.windows, result.accuracy) == (right, total, 1)
    is_printed = f"By frame  {right / total:.1%} ({right}/{total} frames)" in cli("evaluate", framewise).out
    assert is_printed == (total > result.videos)  # a fold may hold only clips of one sampled frame


def test_a_run_killed_before_its_classifier_says_so_and_goes_on(framewise, data, tmp_path):
    run = shutil.copytree(framewise, tmp_path / "run")
    (run / "classifier.npz").write_bytes(b"PK")
    with pytest.raises(HarjaxError, match="damaged"):
        harjax.load(run)
    (run / "classifier.npz").unlink()
    assert "classifier is not fitted" in harjax.evaluate(run).caveats[-1]
    shutil.rmtree(run / "checkpoints" / str(harjax.load(run).step))
    with pytest.raises(HarjaxError, match="is unfinished"):
        harjax.refit(framewise, run, overrides={"classifier.kind": "shallow"})
    np.savez(run / "classifier.npz", left_over=[1])
    train(data, run)
    jax.tree.map(np.testing.assert_array_equal, harjax.load(run).variables, harjax.load(framewise).variables)


def test_refit_keeps_the_network_and_the_table_has_its_score(run, tmp_path, cli, monkeypatch):
    before, fitted_on, fit = contents(run), [], ShallowClassifier.fit
    monkeypatch.setattr(
        ShallowClassifier, "fit", lambda self, x, *rest: fitted_on.append(len(x)) or fit(self, x, *rest)
    )
    monkeypatch.setattr("harjax.training.trainer.Trainer.__init__", lambda *_: pytest.fail("The network trained"))
    arguments = ("refit", run, "--out", tmp_path / "new", "--set=classifier.kind=shallow")
    assert [cli(*arguments, "--set=classifier.widths=[25]").status for _ in range(2)] == [0, 0]
    assert "holds another run" in cli(*arguments).err
    assert "no others" in cli(*arguments, "--set=train.epochs=1").err
    old, new = harjax.load(run), harjax.load(tmp_path / "new")
    jax.tree.map(np.testing.assert_array_equal, old.trained_variables, new.trained_variables)
    assert new.variables["params"]["classifier"]["layer1"]["kernel"].shape == (2 * TINY["head.widths"][0], 25)
    assert new.predict(tinted(CLASSES["NA"], 99)).label == "NA"

    table = {row["name"]: row for row in json.loads(cli("classifiers", run, "--json").out)["classifiers"]}
    assert list(table) == ["softmax", "narrow", "medium", "wide", "bilayered", "trilayered"]
    for name, source in (("softmax", run), ("medium", tmp_path / "new")):
        result = harjax.evaluate(source)
        assert table[name]["correct"] == result.correct
        assert table[name]["false_negative_rate"] == pytest.approx(1 - result.macro.recall)
    assert "trilayered [10, 10, 10]" in cli("classifiers", run).out
    assert (set(fitted_on), contents(run)) == ({len(old.run.train)}, before)


def test_the_spread_is_the_papers_margin_of_error():
    ucf101 = [78.42, 80.78, 80.36, 79.22, 82.14, 83.29, 86.24, 91.80]
    # The paper's 2.852 has the deviation of a whole population.
    assert spread_across_models(ucf101) == pytest.approx(2.852 * (8 / 7) ** 0.5, abs=0.002)


def test_spread_takes_only_runs_with_one_test_list(run, framewise, data, tmp_path, cli):
    assert "Spread across models" in cli("spread", run, framewise).out
    assert "each named once" in cli("spread", run, run).err
    other = harjax.train("da_cnn_bigru", data, tmp_path / "other", protocol="by-video:3", fold=2, overrides=TINY)
    assert "different videos" in cli("spread", run, other).err
