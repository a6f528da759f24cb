import json
import shutil
import subprocess
from collections import Counter

import jax
import numpy as np
import pytest

import harjax
from harjax import HarjaxError
from harjax.data import Dataset
from harjax.data.windows import Sampler
from harjax.runs.run import Run
from harjax.video.clips import ArrayClip, FramedClip
from harjax.video.framing import Framing
from tests.support import CLASSES, TINY, class_folders, command, numbered, python, tinted, write_video


def table(predictions):
    return np.array([list(prediction.probabilities.values()) for prediction in predictions])


def record_frames(dataset, name):
    (video,) = (video for video in dataset.index.videos if video.name == name)
    return np.stack(list(dataset.clip(video).read(range(video.lengths["frames"]))))


def test_the_score_is_of_the_test_list(run, evaluation):
    test = Run.open(run).test
    assert [prediction.video for prediction in evaluation.predictions] == [video.name for video in test]
    assert (evaluation.correct, evaluation.videos, evaluation.protocol) == (7, 7, "by-video:3")
    assert dict(zip(evaluation.classes, np.diag(evaluation.confusion), strict=True)) == Counter(v.label for v in test)
    assert "inflate" in evaluation.caveats[0]


def test_each_video_counts_once_whatever_the_batch_and_its_number_of_windows(data, tmp_path):
    overrides = {**TINY, "window.sampling": "consecutive", "train.epochs": 1}
    run = harjax.train("da_cnn_bigru", data, tmp_path / "run", protocol="by-video:3", overrides=overrides)
    model, dataset, expected, counts = harjax.load(run), Dataset(data), [], set()
    apply = jax.jit(model.module.apply)
    for video in model.run.test:
        frames = record_frames(dataset, video.name)
        windows = list(Sampler(model.run.recipe.window, 25).cut(FramedClip(ArrayClip(frames), Framing(16))))
        expected.append(np.mean([jax.nn.softmax(apply(model.variables, w[None])[0]) for w in windows], axis=0))
        counts.add(len(windows))
    assert len(counts) > 1
    for batch_size in (1, 3, 16):
        np.testing.assert_allclose(table(harjax.evaluate(run, batch_size=batch_size).predictions), expected, atol=1e-5)


def test_predict_agrees_with_evaluate(model, evaluation, data, videos):
    names, expected = [prediction.video for prediction in evaluation.predictions], table(evaluation.predictions)
    from_records = table(model.predict(record_frames(Dataset(data), name)) for name in names)
    np.testing.assert_allclose(from_records, expected, atol=1e-4)
    np.testing.assert_allclose(table(model.predict(videos / name) for name in names), expected, atol=0.02)


def test_a_file_and_its_frames_give_the_same_answer_at_any_rate_and_size(model, tmp_path):
    path = write_video(tmp_path / "fast.mp4", numbered(range(0, 240, 5), 300, 400), rate=60)
    assert model.predict(path) == model.predict(harjax.read_video(path), fps=60)


def test_a_run_from_four_devices_loads_on_one_after_a_move(run, data, evaluation, tmp_path):
    for folder in (run, data):
        shutil.copytree(folder, tmp_path / "elsewhere" / folder.name)
    described = tmp_path / "elsewhere/run/run.json"
    fields = json.loads(described.read_text())
    fields["data"]["absolute_path"] = str(tmp_path / "gone")
    described.write_text(json.dumps(fields))
    code = """
import harjax, jax
assert jax.device_count() == 1
print([list(p.probabilities.values()) for p in harjax.evaluate("elsewhere/run").predictions])
"""
    printed = python(code, cwd=tmp_path, JAX_NUM_CPU_DEVICES="1")
    np.testing.assert_allclose(json.loads(printed), table(evaluation.predictions), atol=1e-5)

    alone = shutil.move(tmp_path / "elsewhere/run", tmp_path / "alone")
    assert harjax.load(alone).predict(tinted(CLASSES["NA"], 99)).label == "NA"
    with pytest.raises(HarjaxError, match="--data"):
        harjax.evaluate(alone)
    assert harjax.evaluate(alone, data) == evaluation


def test_other_data_is_scored_whole_with_classes_matched_by_name(run, tmp_path):
    class_folders(tmp_path / "videos", per_class=2, seed=5, rate=30)
    shutil.rmtree(tmp_path / "videos/NA")
    (tmp_path / "videos/青 007/bad.mp4").touch()
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    result = harjax.evaluate(run, tmp_path / "data")
    assert (result.protocol, result.confusion) == ("other-data", [[0, 0, 0], [0, 2, 0], [0, 0, 2]])
    assert result.missing == {"青 007/bad.mp4": "the file is empty"}


def test_a_renamed_copy_of_a_training_video_is_refused(run, videos, tmp_path):
    class_folders(tmp_path / "videos", per_class=1, seed=5)
    shutil.copy(videos / Run.open(run).seen[-1].name, tmp_path / "videos/NA/new name.mov")
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    with pytest.raises(HarjaxError, match=r"1 of the 4 videos were used to train.*new name\.mov"):
        harjax.evaluate(run, tmp_path / "data")


def test_the_rest_of_a_training_recording_or_group_is_refused(run, videos, tmp_path):
    seen, unseen = (videos / side[0].name for side in (Run.open(run).seen, Run.open(run).test))
    (tmp_path / "cut.csv").write_text(f"path,label,end\n{seen},NA,0.1")
    harjax.prepare(tmp_path / "cut.csv", tmp_path / "cut")
    with pytest.raises(HarjaxError, match="come from recordings that it trained on"):
        harjax.evaluate(run, tmp_path / "cut")

    # An update tells the dataset of a group that the run was never told of.
    for folder in (run, run.with_name("data")):
        shutil.copytree(folder, tmp_path / folder.name)
    (tmp_path / "groups.csv").write_text(f"path,label,group\n{seen},NA,Anna\n{unseen},NA,anna")
    harjax.prepare(tmp_path / "groups.csv", tmp_path / "data", update=True)
    with pytest.raises(HarjaxError, match="share a group"):
        harjax.evaluate(tmp_path / "run")


def test_an_unknown_class_is_refused(run, tmp_path):
    write_video(tmp_path / "videos/purple/a.mp4", tinted((150, 40, 150), 0))
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    with pytest.raises(HarjaxError, match="does not know: purple"):
        harjax.evaluate(run, tmp_path / "data")


@pytest.mark.parametrize("frames", [np.zeros((4, 8, 8, 3)), np.zeros((8, 8, 3), "u1"), np.zeros((0, 8, 8, 3), "u1")])
def test_frames_of_the_wrong_kind_are_refused(model, frames):
    with pytest.raises(HarjaxError, match=r"uint8 RGB \[T, H, W, 3\]"):
        model.predict(frames)


def test_a_damaged_or_newer_run_is_explained(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    for path in copy.glob("checkpoints/*/variables/*kernel/0*"):
        path.unlink()
    said = subprocess.run(command("predict", copy, "any.mp4"), capture_output=True, text=True).stderr
    assert (said.startswith("Error: Cannot read the checkpoint"), said.count("\n")) == (True, 1)
    shutil.rmtree(copy / "checkpoints")
    with pytest.raises(HarjaxError, match="no checkpoint yet"):
        harjax.load(copy)
    (copy / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(HarjaxError, match="Upgrade harjax"):
        harjax.load(copy)
    (copy / "run.json").write_text("{")
    with pytest.raises(HarjaxError, match="damaged"):
        harjax.load(copy)
