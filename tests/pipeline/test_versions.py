"""Holds each cached stage's version to the outputs that it stands for, from a prepared dataset's records on."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import harjax
from benchmarks.recipes import random_like
from harjax.data import Dataset
from harjax.data.records import PreparedClip
from harjax.methods.pose.encoder import PoseEncoder
from harjax.pipeline.kinds import KINDS
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe
from harjax.training.step import variable_shapes
from harjax.video.clips import ArrayClip
from harjax.video.layouts import as_skeletons
from tests.methods.pose.test_decoding import ideal
from tests.pretrained import write_dinov2, write_resnet
from tests.scenes import STANDING, filmed, keypoints, silhouettes
from tests.support import touch

GOLDEN = json.loads(Path(__file__).with_name("golden.json").read_text())


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Read at another rate and size than it is stored at."""
    folder = tmp_path_factory.mktemp("golden")
    for number, frame in enumerate(filmed(silhouettes("walk", 0))):
        Image.fromarray(frame).save(*touch(folder / "videos/walk/clip", f"{number}.png"))
    (video,) = harjax.prepare(folder / "videos", folder / "data").videos
    return PreparedClip(Dataset(folder / "data"), video, ["frames"], 20, 64)


def of_recipe(name, clip, overrides):
    recipe = load_recipe(name, {"train.dtype": "float32", **overrides}).pinned()
    pipeline = Pipeline(recipe, 2, 20)
    (rows,) = pipeline.fixed.of_records([clip])
    outputs = np.stack(list(rows.read(pipeline.sampler.sampled(len(rows)))))
    return recipe.first_stage, [outputs, [getattr(rows, "speed", 1)]]


def of_pose(network, clip):
    """Random weights find nobody, so the decoder gets ideal maps."""
    encoder = PoseEncoder(network=network, height=16)
    estimator = encoder.runner(np.float32, random_like(variable_shapes(encoder.build(np.float32), (16, 16, 3))))
    skeletons = estimator.skeletons(np.concatenate(ideal([STANDING * 44 + (40, 55)]), -1))
    return encoder, [next(estimator.outputs(clip.read([3]))), np.nan_to_num(skeletons)]


def of_tracks(name):
    recipe = load_recipe(name)
    people = ArrayClip(as_skeletons(keypoints("kick", 0)))
    return recipe.features, recipe.features.describe(people, recipe.input_specs()["features"])[:2]


STAGES = {
    "vit": lambda clip, tmp: of_recipe("dinov2_linear", clip, {"encoder.weights": write_dinov2(tmp)}),
    "resnet": lambda clip, tmp: of_recipe("resnet18", clip, {"encoder.weights": write_resnet(tmp)}),
    "motion_history": lambda clip, _: of_recipe("mhi_cnn3d", clip, {}),
    "rectangles": lambda clip, _: of_recipe("hor", clip, {}),
    "light_pose": lambda clip, _: of_pose("light", clip),
    "vgg_pose": lambda clip, _: of_pose("vgg", clip),
    "pose_descriptor": lambda *_: of_tracks("pose_svm"),
    "tracks": lambda *_: of_tracks("pose_bigru"),
}


def summary(outputs):
    """Eight projections, which move about as far as the outputs do."""
    values = np.float64(outputs).ravel()
    return (np.cos(np.arange(1, 9)[:, None] * np.arange(len(values)) ** 1.5) @ values).tolist()


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_gives_the_outputs_of_its_version(name, clip, tmp_path):
    stage, outputs = STAGES[name](clip, tmp_path)
    found = list(map(summary, outputs))
    entry = json.dumps({"version": stage.version, "outputs": np.round(found, 4).tolist()})
    assert GOLDEN.get(name, {}).get("version") == stage.version, f"In golden.json, {name} is now {entry}"
    for ours, golden in zip(found, GOLDEN[name]["outputs"], strict=True):
        distance = np.linalg.norm(np.subtract(ours, golden)) / np.linalg.norm(golden)
        assert distance < 0.005, f"The outputs of {name} have changed. Raise the version of {type(stage).__name__}."


def test_every_shipped_stage_with_a_version_has_golden_outputs():
    stages = [stage for kinds in KINDS.values() for stage in kinds.all().values()]
    versioned = {stage.kind for stage in stages if stage.version and stage.__module__.startswith("harjax.")}
    assert versioned - set(GOLDEN) == {"pretrained", "pose"}  # which have an entry for each of their networks
