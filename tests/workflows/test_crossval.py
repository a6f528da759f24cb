import json
import shutil

import numpy as np
import pytest
from scipy.io import savemat

import harjax
from harjax import HarjaxError
from harjax.runs.run import Run
from tests.scenes import filmed, silhouettes
from tests.support import CLASSES, TINY, contents, set_options, tinted, touch, write_video


def test_crossval_reports_folds_mean_and_pool_and_resumes(cli, data, run, tmp_path):
    out = tmp_path / "study"
    arguments = ["crossval", "da_cnn_bigru", "--data", data, "--out", out, "--protocol=by-video:3", *set_options(TINY)]
    first = json.loads(cli(*arguments, "--json").out)
    assert sorted(p["video"] for p in first["predictions"]) == sorted(
        f"{c}/clip {n}.mp4" for c in CLASSES for n in range(7)
    )
    assert [fold["videos"] for fold in first["folds"]] == [7, 7, 7]
    assert first["mean_accuracy"] == pytest.approx(np.mean([fold["accuracy"] for fold in first["folds"]]))
    assert (
        first["accuracy"] == np.trace(first["confusion"]) / 21 == sum(fold["correct"] for fold in first["folds"]) / 21
    )
    assert Run.open(out / "fold1").test == Run.open(run).test

    finished = contents(out / "fold1")
    shutil.rmtree(out / "fold3/checkpoints/42")
    again = cli(*arguments)
    assert again.err.count("already finished") == 2
    assert "Resuming from step" in again.err
    assert f"{first['correct']}/21 videos" in again.out
    assert contents(out / "fold1") == finished
    assert "--protocol was by-video:3, not by-video:2" in cli(*arguments, "--protocol=by-video:2").err


def test_a_random_split_is_labelled_wherever_its_score_appears(cli, videos, tmp_path):
    rows = [f"{videos / label}/clip {n}.mp4,{label},one day" for label in CLASSES for n in range(7)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,group", *rows, "gone.mp4,NA,one day"]))
    harjax.prepare(tmp_path / "labels.csv", tmp_path / "data")
    study = ["--data", tmp_path / "data", "--out", tmp_path / "study", "--protocol=random:0.3"]
    done = cli("crossval", "da_cnn_bigru", *study, *set_options({**TINY, "train.epochs": 1}))
    assert "right (random:0.3 (leaking))" in done.err
    for text in (done.out, cli("evaluate", tmp_path / "study/fold1").out):
        assert "random:0.3 (leaking)" in text
        assert "1 video(s) could not be scored: gone.mp4 (there is no such file" in text


def test_a_run_keeps_its_test_list_and_classes_through_an_update(run, videos, data, evaluation, tmp_path):
    for folder in (run, videos, data):
        shutil.copytree(folder, tmp_path / folder.name)
    gone, renamed = (tmp_path / "videos" / prediction.video for prediction in evaluation.predictions[:2])
    gone.unlink()
    write_video(tmp_path / "videos/A new class/new.mp4", tinted((99, 99, 99), 0))
    renamed.rename(tmp_path / "videos/A new class/moved.mp4")
    harjax.prepare(tmp_path / "videos", tmp_path / "data", update=True)
    for given in (None, tmp_path / "data"):
        result = harjax.evaluate(tmp_path / "run", given)
        assert (result.classes, result.predictions) == (evaluation.classes, evaluation.predictions[1:])
        assert f"since changed: {evaluation.predictions[1].video}" in result.caveats[-1]
        assert result.missing == {evaluation.predictions[0].video: "it has changed or left the dataset"}


def test_all_data_on_masks_has_no_score_and_finds_the_silhouettes_of_plain_footage(tmp_path):
    rng = np.random.default_rng(0)
    names = [f"{subject}_{label}" for subject in ("eli", "ido") for label in ("run", "bend")]
    masks = {name: rng.integers(0, 2, (2, 2, 6), np.uint8).repeat(16, 0).repeat(16, 1) for name in names}
    savemat(*touch(tmp_path, "masks.mat"), {"original_masks": masks})
    harjax.prepare(tmp_path / "masks.mat", tmp_path / "data", dataset="weizmann")
    overrides = {**TINY, "train.epochs": 1}
    run = harjax.train("cnn_lstm", tmp_path / "data", tmp_path / "run", all_data=True, overrides=overrides)
    assert (len(Run.open(run).seen), Run.open(run).test) == (4, ())
    with pytest.raises(HarjaxError, match="no test list"):
        harjax.evaluate(run)
    with pytest.raises(HarjaxError, match="4 of the 4 videos were used to train"):
        harjax.evaluate(run, tmp_path / "data")
    model = harjax.load(run)
    walker = silhouettes("walk", 0)
    of_masks = model.predict(np.uint8(walker[..., None] * (255, 255, 255))).probabilities
    assert model.predict(filmed(walker)).probabilities == pytest.approx(of_masks, abs=0.02)  # as pixels, 0.046
    assert model.predict(filmed(walker[:1].repeat(9, 0))).reason == "no one moves"
