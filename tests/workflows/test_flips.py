import numpy as np
import pytest
from hypothesis import given, strategies as st

import harjax
from harjax.data import Dataset
from harjax.runs.recipe_files import load_recipe, shipped_recipes
from harjax.runs.run import Run
from harjax.workflows.flips import classes_survive_mirroring, with_flip_decided
from tests.scenes import filmed, silhouettes
from tests.support import write_video


def prepared(folder, classes):
    """`classes` holds an action for each, and whether a take of it is mirrored."""
    for number, (label, (action, is_mirrored)) in enumerate(classes.items()):
        for take in range(6):
            frames = filmed(silhouettes(action, 10 * number + take, 20)[..., :: -1 if is_mirrored(take) else 1], take)
            write_video(folder / f"videos/{label}/{take}.mp4", frames)
    harjax.prepare(folder / "videos", folder / "data")
    return folder / "data"


@pytest.fixture(scope="module")
def directions(tmp_path_factory):
    classes = {"left": ("kick", lambda _: True), "right": ("kick", lambda _: False)}
    return prepared(tmp_path_factory.mktemp("directions"), classes)


def test_no_shipped_recipe_flips_without_a_reason():
    assert {load_recipe(name).augment.flip for name in shipped_recipes()} == {"auto", False}


def test_classes_that_differ_by_direction_are_not_flipped_and_so_are_told_apart(directions, tmp_path):
    def correct(name, **overrides):
        return harjax.crossval("hor", directions, tmp_path / name, protocol="by-video:2", overrides=overrides).correct

    assert correct("auto") >= 11 > 8 >= correct("flipped", **{"augment.flip": True})
    dataset = Dataset(directions)
    assert with_flip_decided(load_recipe("da_cnn_bigru"), dataset, dataset.index.videos, None).augment.flip is False


def test_classes_that_survive_a_mirror_on_the_training_side_or_are_published_are_flipped(directions, tmp_path):
    data = prepared(tmp_path, {action: (action, lambda take: take % 2) for action in ("kick", "wave")})
    run = harjax.train("hor", data, tmp_path / "run", all_data=True)
    assert Run.open(run).recipe.augment.flip is True
    assert harjax.train("hor", data, run, all_data=True) == run

    dataset = Dataset(directions)
    dataset.index = dataset.index.model_copy(update={"dataset": "kth"})
    assert with_flip_decided(load_recipe("da_cnn_bigru"), dataset, [], None).augment.flip is True


@given(st.integers(0, 999), st.integers(6, 30), st.integers(6, 30), st.sampled_from([0.0, 0.3, 1.0, 5.0]))
def test_two_classes_that_are_each_others_mirror_image_never_pass_however_weak_the_features(seed, one, two, strength):
    rng, labels = np.random.default_rng(seed), np.repeat([0, 1, 2], [one, two, 20])
    rows = rng.normal(size=(len(labels), 6))
    rows[:, :2] += strength * np.array([[1, 0], [-1, 0], [0, 3]])[labels]
    views = np.stack([rows, rows * [-1, 1, 1, 1, 1, 1]], axis=1)
    assert not classes_survive_mirroring(views, labels, np.arange(len(labels)))
    if strength == 5:
        assert classes_survive_mirroring(views, labels // 2, np.arange(len(labels)))
