import json
import shutil

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import harjax
from harjax import HarjaxError
from harjax.data import Dataset
from harjax.data.records import PreparedClip
from harjax.data.windows import Sampler
from harjax.methods.pretrained import PretrainedEncoder
from harjax.methods.pretrained.backbone import Backbone
from harjax.pipeline.fixed import FixedStages
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.own_data import find_videos
from harjax.runs.recipe_files import load_recipe
from harjax.runs.run import Run
from harjax.training import monitor
from tests.pretrained import quick, write_dinov2
from tests.support import CLASSES, set_options, tinted, write_video


@pytest.fixture
def encoded(monkeypatch):
    """Every frame that goes through a frozen encoder."""
    frames, encode = [], FixedStages.encode
    monkeypatch.setattr(FixedStages, "encode", lambda self, given: encode(self, (frames.append(f) or f for f in given)))
    return frames


def sampled(data, *counts):
    """The number of different frames at the centres of that many equal segments."""
    lengths = [video.lengths["frames"] for video in Dataset(data).index.videos]
    return sum(len({int((n + 0.5) * length / count) for count in counts for n in range(count)}) for length in lengths)


def test_a_frame_is_encoded_once_across_folds_recipes_and_datasets(
    data, videos, weights, encoded, tmp_path, monkeypatch
):
    result = harjax.crossval(
        "dinov2_linear", data, tmp_path / "linear", protocol="by-video:2", overrides=quick(weights)
    )
    assert (result.correct, len(encoded)) == (21, sampled(data, 4))
    overrides = quick(weights, head__widths=[4])
    harjax.evaluate(harjax.train("dinov2_bigru", data, tmp_path / "bigru", overrides=overrides))
    assert len(encoded) == sampled(data, 12) == sampled(data, 4, 12)

    shutil.copytree(videos / "NA", tmp_path / "videos/one")
    shutil.copytree(videos / "青 007", tmp_path / "videos/two")
    harjax.prepare(tmp_path / "videos", tmp_path / "renamed")
    monkeypatch.setattr(Backbone, "parameters", lambda self: pytest.fail("The weights were read"))
    assert harjax.evaluate(
        harjax.train("dinov2_linear", tmp_path / "renamed", tmp_path / "again", overrides=quick(weights))
    )


def test_whatever_changes_a_feature_changes_its_key(data, videos, weights, tmp_path, monkeypatch, encoded):
    monkeypatch.setattr(FixedStages, "frozen_encoder", lambda self, frames: (np.zeros(1) for _ in frames))

    def is_new(dataset=data, source=weights, place=0, fps=25, checksum=None, **more):
        pipeline, dataset = Pipeline(load_recipe("dinov2_linear", quick(source, **more)).pinned(), 3), Dataset(dataset)
        video = dataset.index.videos[place]
        video = video.model_copy(update={"checksums": {"frames": checksum}}) if checksum else video
        encoded.clear()
        pipeline.fixed.of_records([PreparedClip(dataset, video, ["frames"], fps, 256)])
        return bool(encoded)

    harjax.prepare(videos, tmp_path / "small", short_side=24)
    brighter = shutil.copytree(weights, tmp_path / "brighter") / "preprocessor_config.json"
    brighter.write_text(brighter.read_text().replace("0.4", "0.3"))
    assert is_new()
    assert not is_new(source=shutil.copytree(weights, tmp_path / "moved"), train__seed=4)
    assert is_new(source=write_dinov2(tmp_path / "other", seed=1))
    assert is_new(source=brighter.parent)
    assert is_new(window__size=24)
    assert is_new(train__dtype="bfloat16")
    assert is_new(place=1)
    assert is_new(fps=10)
    assert is_new(checksum=1)
    assert is_new(dataset=tmp_path / "small")
    assert is_new(encoder__centre_crop=True)
    monkeypatch.setattr(PretrainedEncoder, "version", 0)
    assert is_new()


@pytest.mark.parametrize("blocks", [0, 1])
def test_evaluate_predict_and_the_module_agree(data, weights, tmp_path, blocks):
    run = harjax.train("dinov2_linear", data, tmp_path / "run", overrides=quick(weights, encoder__train_blocks=blocks))
    model, dataset = harjax.load(run), Dataset(data)
    framing, apply = model.run.recipe.backbone.framing, jax.jit(model.module.apply)
    for scored in harjax.evaluate(run).predictions:
        (video,) = (video for video in dataset.index.videos if video.name == scored.video)
        frames = np.stack(list(dataset.clip(video).read(range(video.lengths["frames"]))))
        assert model.predict(frames).probabilities == pytest.approx(scored.probabilities, abs=1e-4)
        window = np.stack(
            [framing(frames[index]) for index in Sampler(model.run.recipe.window, 25).indices(len(frames), 0)]
        )
        by_module = jax.nn.softmax(apply(model.variables, window[None])[0])
        np.testing.assert_allclose(by_module, list(scored.probabilities.values()), atol=1e-4)
        assert scored.label == scored.truth

    pretrained, now = model.run.recipe.backbone.parameters(), model.variables["params"]["encoder"]
    changed = {name for name in now if not jax.tree.all(jax.tree.map(np.array_equal, now[name], pretrained[name]))}
    assert (
        changed
        == set(model.trained_variables["params"].get("encoder", ()))
        == ({"block2", "norm"} if blocks else set())
    )


@pytest.mark.parametrize("centre_crop", [None, True])
def test_what_happens_at_the_side_of_a_wide_picture_is_seen_unless_it_is_cropped(centre_crop, data, weights, tmp_path):
    overrides = quick(weights) | ({"encoder.centre_crop": True} if centre_crop else {})
    model = harjax.load(harjax.train("dinov2_linear", data, tmp_path / "run", overrides=overrides))
    clips = np.full((2, 4, 36, 64, 3), 100, np.uint8)
    clips[0, :, :, :8] = 255
    assert (model.predict(clips[0]) == model.predict(clips[1])) == bool(centre_crop)


def test_a_rare_class_is_answered_as_scikit_learn_would_and_a_head_starts_at_the_priors(weights, tmp_path):
    for number in range(30):
        label, colour = ("rare", (130, 120, 120)) if number % 5 == 0 else ("usual", (120, 120, 120))
        write_video(tmp_path / f"videos/{label}/{number}.mp4", tinted(colour, number, 4))
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    overrides = quick(weights, train__learning_rate=1e-6)
    model = harjax.load(harjax.train("dinov2_linear", tmp_path / "data", tmp_path / "run", overrides=overrides))
    dataset = Dataset(tmp_path / "data")
    train, test = (find_videos(side, dataset.index)[0] for side in (model.run.train, model.run.test))
    rows, asked = (
        [np.mean(next(model.pipeline.sampler.cut(c)), 0) for c in model.inputs_of(dataset, s)] for s in (train, test)
    )
    peer = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8)).fit(rows, [video.label for video in train])
    found = [list(each.probabilities.values()) for each in harjax.evaluate(model.directory).predictions]
    np.testing.assert_allclose(found, peer.predict_proba(asked), atol=0.01)
    priors = jax.nn.softmax(model.trained_variables["params"]["head"]["classifier"]["bias"])
    np.testing.assert_allclose(priors, [0.2, 0.8], atol=0.04)


def test_a_fine_tuning_run_resumes_bit_for_bit(data, weights, tmp_path):
    overrides = quick(weights, encoder__train_blocks=1, train__accumulate=2, augment__flip=True, head__dropout=0.2)
    run = harjax.train("dinov2_linear", data, tmp_path / "run", overrides=overrides)
    unbroken = harjax.load(run)
    shutil.rmtree(run / "checkpoints" / str(unbroken.step))
    assert harjax.load(run).step < unbroken.step
    harjax.train("dinov2_linear", data, run, overrides=overrides)
    jax.tree.map(np.testing.assert_array_equal, harjax.load(run).variables, unbroken.variables)


def test_a_run_records_its_weights_and_refuses_others(data, tmp_path):
    folder = write_dinov2(tmp_path / "model")
    run = harjax.train("dinov2_linear", data, tmp_path / "run", overrides=quick(folder))
    assert Run.open(run).recipe.backbone.content == Backbone.find(str(folder)).content
    harjax.train("dinov2_linear", data, run, overrides=quick(shutil.copytree(folder, tmp_path / "same")))
    with pytest.raises(HarjaxError, match=r"encoder\.weights was"):
        harjax.train("dinov2_linear", data, run, overrides=quick(write_dinov2(tmp_path / "other", seed=1)))
    write_dinov2(folder, seed=1)
    assert Run.open(run).recipe.differences(load_recipe("dinov2_linear", quick(folder)).pinned())
    with pytest.raises(HarjaxError, match="holds other weights"):
        harjax.load(run).predict(tinted(CLASSES["NA"], 0))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"encoder__output": "logits"}, "has no classifier"),
        ({"encoder__train_blocks": 3}, "train_blocks is 3"),
        ({"window__size": 20}, "multiple of 8"),
        ({"augment__flip": True}, "frozen encoder"),
    ],
)
def test_settings_that_the_weights_cannot_meet_write_nothing(data, weights, tmp_path, setting, message):
    with pytest.raises(HarjaxError, match=message):
        harjax.train("dinov2_linear", data, tmp_path / "run", overrides=quick(weights, **setting))
    assert not (tmp_path / "run").exists()


def test_a_head_on_cached_features_is_never_said_to_wait_for_data(data, weights, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HARJAX_DEVICE_MEMORY_GB", "0")
    for name, value in {"_MOST_WAITING": -1, "_JUDGED_SECONDS": 0}.items():
        monkeypatch.setattr(monitor, name, value)
    for blocks in (0, 1):
        overrides = quick(weights, encoder__train_blocks=blocks)
        harjax.train("dinov2_linear", data, tmp_path / str(blocks), overrides=overrides)
        assert ("for data" in capsys.readouterr().err) == bool(blocks)


def test_bench_says_that_only_the_head_trains(cli, data, weights, brief_timings):
    fields = json.loads(cli("bench", "dinov2_linear", "--data", data, "--json", *set_options(quick(weights))).out)
    assert (fields["batch_shape"], fields["frozen"]) == ([4, 4, 16, 16, 3], True)
    assert min(fields["inference_fps"], fields["training_fps"], fields["input_fps"]) > 0
