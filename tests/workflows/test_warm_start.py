import shutil

import jax
import numpy as np
import pytest

import harjax
from harjax import HarjaxError
from harjax.runs.run import Run
from tests.pretrained import quick, write_dinov2
from tests.support import TINY, class_folders, contents, set_options, tinted, write_video

STILL = {"train.epochs": 1, "train.learning_rate": 1e-12}


@pytest.fixture(scope="module")
def new_data(tmp_path_factory):
    """Other videos, with one class fewer and one more, so that the shared ones change places."""
    folder = tmp_path_factory.mktemp("new")
    shutil.rmtree(class_folders(folder / "videos", per_class=3, seed=7) / "[bold]green")
    for take in range(3):
        write_video(folder / f"videos/Amber/{take}.mp4", tinted((200, 150, 40), take))
    harjax.prepare(folder / "videos", folder / "data")
    return folder / "data"


def assert_close(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-8), found, expected)


def test_a_new_run_takes_the_weights_the_shared_classes_and_what_was_seen(cli, run, model, data, new_data, tmp_path):
    parent, before = shutil.copytree(run, tmp_path / "parent"), contents(run)
    arguments = ["train", "da_cnn_bigru", "--data", new_data, "--out", tmp_path / "child", *set_options(TINY | STILL)]
    assert "2 of the 3 classes" in cli(*arguments, "--from", parent).err
    child = harjax.load(tmp_path / "child")
    old, new = model.variables["params"], child.variables["params"]
    assert (child.classes, child.step) == (("Amber", "NA", "青 007"), 2)
    assert_close((new["encoder"], new["head"]["layer1"]), (old["encoder"], old["head"]["layer1"]))
    assert_close(new["head"]["classifier"]["kernel"][:, 1:], old["head"]["classifier"]["kernel"][:, ::2])
    assert contents(parent) == before

    with pytest.raises(HarjaxError, match=r"14 of the 21 videos were used to train.*parent"):
        harjax.evaluate(tmp_path / "child", data)
    assert "it began from the weights" in cli(*arguments).err
    shutil.rmtree(parent)
    assert "already finished" in cli(*arguments, "--from", parent).err

    overrides = TINY | STILL | {"head.cell": "lstm"}
    last = harjax.train("da_cnn_bigru", new_data, tmp_path / "last", start_from=tmp_path / "child", overrides=overrides)
    assert set(Run.open(last).seen) == {*model.run.train, *child.run.train}
    assert_close(harjax.load(last).variables["params"]["encoder"], old["encoder"])


def test_what_would_leak_lose_weights_or_pass_for_resuming_is_refused(run, data, new_data, tmp_path):
    def refused(message, dataset=new_data, out=tmp_path / "child", overrides=TINY, **options):
        with pytest.raises(HarjaxError, match=message):
            harjax.train("da_cnn_bigru", dataset, out, start_from=run, overrides=overrides, **options)

    refused("test side of fold 2, 7 of the 7 videos were used", data, protocol="by-video:3", fold=2)
    refused(r"encoder\.widths was \[4\], not \[5\]", overrides=TINY | {"encoder.widths": [5]})
    refused("needs another --out", data, out=run)
    with pytest.raises(HarjaxError, match="test side of fold 2"):
        harjax.crossval("da_cnn_bigru", data, tmp_path / "folds", protocol="by-video:3", start_from=run, overrides=TINY)
    assert not any(tmp_path.iterdir())
    refused("it had no --from", data, out=shutil.copytree(run, tmp_path / "copy"), protocol="by-video:3")


def test_a_linear_probe_goes_on_to_fine_tuning_and_not_back(data, weights, tmp_path):
    def train(name, parent=None, source=weights, **more):
        parent = parent and tmp_path / parent
        return harjax.train("dinov2_linear", data, tmp_path / name, start_from=parent, overrides=quick(source, **more))

    probe = harjax.load(train("probe"))
    tuned = harjax.load(train("tuned", "probe", encoder__train_blocks=1, train__epochs=1, train__learning_rate=1e-12))
    for part in ("encoder", "head"):
        assert_close(tuned.variables["params"][part], probe.variables["params"][part])
    with pytest.raises(HarjaxError, match="fine-tuned 1 block"):
        train("back", "tuned")
    with pytest.raises(HarjaxError, match=r"encoder\.weights was .* with SHA-256"):
        train("other", "probe", write_dinov2(tmp_path / "model", seed=1))
    with pytest.raises(HarjaxError, match=r"head\.kind was mean"):
        train("nothing", "probe", head__kind="recurrent")


def test_a_cross_validation_outlives_its_parent(data, weights, tmp_path):
    harjax.prepare(class_folders(tmp_path / "videos", per_class=1, seed=9), tmp_path / "other")
    parent = harjax.train(
        "dinov2_linear", tmp_path / "other", tmp_path / "parent", all_data=True, overrides=quick(weights)
    )
    options = {"protocol": "by-video:2", "start_from": parent, "overrides": quick(weights)}
    first = harjax.crossval("dinov2_linear", data, tmp_path / "folds", **options)
    shutil.rmtree(parent)
    assert harjax.crossval("dinov2_linear", data, tmp_path / "folds", **options) == first
