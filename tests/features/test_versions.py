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
from harjax.features.cache import VERSIONS
from harjax.pose.estimator import PoseEstimator, PoseSettings
from harjax.runs.recipe_files import load_recipe
from harjax.stages import Stages
from harjax.training.step import variable_shapes
from tests.pose.test_decoding import ideal
from tests.pretrained import write_dinov2, write_resnet
from tests.scenes import STANDING, filmed, silhouettes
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
    stages = Stages(load_recipe(name, {"train.dtype": "float32", **overrides}).pinned(), 2, 20)
    (rows,) = stages.inputs.of_records([clip])
    return [np.stack(list(rows.read(stages.sampler.sampled(len(rows))))), [getattr(rows, "speed", 1)]]


def of_pose(network, clip):
    """Random weights find nobody, so the decoder gets ideal maps."""
    estimator = PoseEstimator(PoseSettings(network=network, height=16), np.float32)
    estimator.parameters = lambda: random_like(variable_shapes(estimator.module, (16, 16, 3))["params"])
    skeletons = estimator.skeletons(np.concatenate(ideal([STANDING * 44 + (40, 55)]), -1))
    return [next(estimator.outputs(clip.read([3]))), np.nan_to_num(skeletons)]


STAGES = {
    "vit": lambda clip, tmp: of_recipe("dinov2_linear", clip, {"encoder.weights": write_dinov2(tmp)}),
    "resnet": lambda clip, tmp: of_recipe("resnet18", clip, {"encoder.weights": write_resnet(tmp)}),
    "motion_history": lambda clip, _: of_recipe("mhi_cnn3d", clip, {}),
    "rectangles": lambda clip, _: of_recipe("hor", clip, {}),
    "light_pose": lambda clip, _: of_pose("light", clip),
    "vgg_pose": lambda clip, _: of_pose("vgg", clip),
}


def summary(outputs):
    """Eight projections, which move about as far as the outputs do."""
    values = np.float64(outputs).ravel()
    return (np.cos(np.arange(1, 9)[:, None] * np.arange(len(values)) ** 1.5) @ values).tolist()


@pytest.mark.parametrize("stage", VERSIONS)
def test_a_stage_gives_the_outputs_of_its_version(stage, clip, tmp_path):
    found = [summary(outputs) for outputs in STAGES[stage](clip, tmp_path)]
    entry = json.dumps({"version": VERSIONS[stage], "outputs": np.round(found, 4).tolist()})
    assert GOLDEN[stage]["version"] == VERSIONS[stage], f"In golden.json, {stage} is now {entry}"
    for ours, golden in zip(found, GOLDEN[stage]["outputs"], strict=True):
        distance = np.linalg.norm(np.subtract(ours, golden)) / np.linalg.norm(golden)
        assert distance < 0.005, f"The outputs of {stage} have changed. Raise its number in features/cache.py."
