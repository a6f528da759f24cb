import json
import shutil

import numpy as np
import pytest
from scipy.io import savemat

import harjax
from harjax.errors import HarjaxError
from harjax.methods.silhouettes import features as silhouette_inputs
from tests.scenes import backdrop, filmed, silhouettes
from tests.support import touch, write_video

LABELS = {"jack": "kick", "walk": "walk", "wave1": "wave"}
SMALL_CNN = {"window.size": 24, "head.filters": [8], "head.widths": [16], "window.frames": 8, "window.hop": 4}
SMALL_CNN |= {"train.epochs": 4, "train.batch_size": 8, "train.learning_rate": 0.005, "train.dtype": "float32"}


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("masks")
    clips = {
        f"{subject}_{label}": np.uint8(np.moveaxis(silhouettes(action, seed), 0, -1))
        for seed, subject in enumerate(("eli", "ido", "ira"))
        for label, action in LABELS.items()
    }
    savemat(*touch(folder, "masks.mat"), {"original_masks": clips})
    harjax.prepare(folder / "masks.mat", folder / "data", dataset="weizmann")
    return folder / "data"


def test_cross_validation_describes_each_clip_once_and_any_matcher_refits(masks, tmp_path, monkeypatch, cache):
    calls, find = [], silhouette_inputs.find_silhouettes
    monkeypatch.setattr(silhouette_inputs, "find_silhouettes", lambda *a, **k: calls.append(1) or find(*a, **k))
    result = harjax.crossval("hor", masks, tmp_path / "folds")
    assert (result.correct, len(calls)) == (9, 9)
    assert "supplied silhouettes" in result.caveats[0]
    next(cache.rglob("*-0.npz")).write_bytes(b"damaged")
    for matcher in ("histogram", "dtw"):
        run = harjax.refit(tmp_path / "folds/fold1", tmp_path / matcher, overrides={"classifier.matcher": matcher})
        assert harjax.evaluate(run).correct == 3
    assert len(calls) == 10


@pytest.mark.parametrize(("recipe", "overrides"), [("hor", {}), ("mhi_cnn3d", SMALL_CNN)])
def test_a_run_on_masks_stands_alone_and_predicts_on_plain_video(recipe, overrides, masks, tmp_path, cache, cli):
    data = shutil.copytree(masks, tmp_path / "data")
    run = harjax.train(recipe, data, tmp_path / "first", all_data=True, overrides=overrides).rename(tmp_path / "run")
    shutil.rmtree(data)
    shutil.rmtree(cache)
    clips = {label: filmed(silhouettes(action, 7))[:, :, ::-1] for label, action in LABELS.items()}
    clips["still"] = filmed(silhouettes("wave", 7)[:1].repeat(24, 0))
    clips["pan"] = np.stack([backdrop(0, 72, 200)[:, 3 * t : 3 * t + 96] for t in range(24)])
    paths = [write_video(tmp_path / f"{name}.mp4", np.ascontiguousarray(frames)) for name, frames in clips.items()]
    done = cli("predict", run, *paths, "--json")
    answers = [json.loads(line) for line in done.out.splitlines()]
    assert (done.status, [answer["label"] for answer in answers]) == (0, [*LABELS, None, None])
    assert [answer["reason"][:12] for answer in answers[3:]] == ["no one moves", "the camera m"]
    assert answers[3]["probabilities"] == {}
    assert "no answer, as no one moves" in cli("predict", run, paths[3]).out

    model = harjax.load(run)
    watched = harjax.watch(model, np.concatenate([clips["still"]] * 2 + [clips["wave1"]] * 2), hop=0.5)
    assert [(each.label, each.reason) for each in watched] == [(None, "no one moves"), ("wave1", None)]
    assert harjax.explain(model, clips["walk"], tmp_path / "why.png").label == "walk"
    assert harjax.explain(model, clips["pan"], tmp_path / "why.jpg").label is None
    assert "features.kind=" in cli("export", run, "--out", tmp_path / "model").err


def test_a_video_without_an_answer_is_left_out_of_training_and_counts_as_wrong(tmp_path, cli):
    for side, seed in (("train", 0), ("test", 1)):
        for action in ("kick", "wave"):
            write_video(tmp_path / "videos" / side / action / "good.mp4", filmed(silhouettes(action, seed)))
        write_video(tmp_path / "videos" / side / "kick/empty.mp4", filmed(np.zeros((9, 72, 96), bool), seed))
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    command = ["train", "hor", "--data", tmp_path / "data", "--out", tmp_path / "run"]
    assert "1 of the 3 training videos give this method nothing to go on: train/kick/empty.mp4" in cli(*command).err
    result = harjax.evaluate(tmp_path / "run")
    assert (result.correct, result.videos, result.top5, result.confusion) == (2, 3, 2 / 3, [[1, 0], [0, 1]])
    assert (result.unanswered, result.per_class["kick"].recall) == ({"test/kick/empty.mp4": "no one moves"}, 0.5)
    assert "No answer 1 video(s), which count as wrong" in cli("evaluate", tmp_path / "run").out
    assert "already finished" in cli(*command).err

    (tmp_path / "run/classifier.npz").unlink()
    with pytest.raises(HarjaxError, match="unfinished"):
        harjax.evaluate(tmp_path / "run")
    assert cli(*command).status == 0
    assert harjax.evaluate(tmp_path / "run") == result


def test_data_that_the_method_cannot_use_is_refused_with_the_cause(masks, tmp_path):
    with pytest.raises(HarjaxError, match="it has no frames"):
        harjax.train("hor", masks, tmp_path / "a", overrides={"features.use_masks": False})
    write_video(tmp_path / "videos/empty/1.mp4", filmed(np.zeros((9, 72, 96), bool)))
    write_video(tmp_path / "videos/wave/1.mp4", filmed(silhouettes("wave", 0)))
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    with pytest.raises(HarjaxError, match=r"no one moves.*fewer than two classes"):
        harjax.train("hor", tmp_path / "data", tmp_path / "b", all_data=True)


def test_a_search_needs_no_network(masks, tmp_path):
    overrides = {"search.particles": 2, "search.iterations": 1}
    assert harjax.tune("hor", masks, tmp_path / "search", overrides=overrides).error == 0
    with pytest.raises(HarjaxError, match="trains no network"):
        harjax.tune("hor", masks, tmp_path / "other", overrides={"search.train.epochs": {"low": 1, "high": 3}})
