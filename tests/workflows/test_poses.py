import json

import numpy as np
import pytest

import harjax
from harjax.errors import HarjaxError
from harjax.methods.pose import encoder
from harjax.methods.pose.estimator import PoseEstimator
from harjax.methods.pose.tracking import track
from harjax.video.layouts import as_skeletons
from harjax.video.skeleton import padded
from tests.scenes import ACTIONS, keypoints, write_openpose
from tests.support import numbered, numbers_in, write_video


@pytest.fixture(scope="module")
def skeletons(tmp_path_factory):
    folder = tmp_path_factory.mktemp("skeletons")
    for action in ACTIONS:
        for take in range(6):
            write_openpose(folder / "source" / action / f"take {take}", keypoints(action, take)[: 24 if take else 20])
        np.save(folder / "source" / action / "array.npy", keypoints(action, 6))
    harjax.prepare(folder / "source", folder / "data", fps=15)
    return folder / "data"


@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [
        ("pose_svm", {}),
        ("pose_svm_paper", {"features.parts": 1}),
        ("pose_bigru", {"train.epochs": 80, "train.seed": 1, "train.learning_rate": 0.01, "head.widths": [8]}),
    ],
)
def test_supplied_keypoints_need_no_pose_network(recipe, overrides, skeletons, tmp_path, cli):
    run = harjax.train(recipe, skeletons, tmp_path / "run", protocol="by-video:3", overrides=overrides)
    result = harjax.evaluate(run)
    assert (result.accuracy, result.caveats[-1]) == (1, "The method saw the supplied keypoints, not the footage.")
    assert harjax.explain(run, keypoints("wave", 9), tmp_path / "why.png").label == "wave"
    np.save(tmp_path / "nobody.npy", np.zeros((24, 17, 3)))
    done = cli(
        "predict", run, write_openpose(tmp_path / "kick", keypoints("kick", 9)), tmp_path / "nobody.npy", "--json"
    )
    answers = [(answer["label"], answer["reason"]) for answer in map(json.loads, done.out.splitlines())]
    assert answers == [("kick", None), (None, "nobody is in the picture")]


def test_a_network_on_pixels_says_that_keypoints_are_not_frames(skeletons, tmp_path):
    with pytest.raises(HarjaxError, match="it has no frames"):
        harjax.train("da_cnn_bigru", skeletons, tmp_path / "run")


def test_each_frame_is_estimated_once_unless_keypoints_lie_beside_its_video(tmp_path, monkeypatch, capsys):
    takes = [(action, take) for action in ("kick", "wave") for take in range(3)]
    known = np.concatenate([as_skeletons(keypoints(*take)) for take in takes])
    for number, (action, take) in enumerate(takes):
        write_video(
            tmp_path / "videos" / action / f"{take}.mp4", numbered(range(24 * number, 24 * number + 24)), rate=30
        )
    np.save(tmp_path / "videos/kick/0.npy", keypoints("kick", 0))
    np.save(tmp_path / "videos/kick/1.npy", np.zeros(5))  # something else of the user's
    index = harjax.prepare(tmp_path / "videos", tmp_path / "data")
    assert [video.lengths for video in index.videos[:2]] == [{"frames": 24, "keypoints": 24}, {"frames": 24}]

    asked = []
    monkeypatch.setattr(encoder.PoseEncoder, "load", lambda *_: {})
    monkeypatch.setattr(
        PoseEstimator, "__call__", lambda _, frames: (asked.append(n) or padded(known[n]) for n in numbers_in(frames))
    )
    encoder.PoseEncoder.check_resolution.cache_clear()
    result = harjax.crossval(
        "pose_svm", tmp_path / "data", tmp_path / "folds", protocol="by-video:3", overrides={"encoder.height": 512}
    )
    assert (result.videos, sorted(asked)) == (6, list(range(24, 144, 2)))
    assert capsys.readouterr().err.count("--short-side 512") == 1
    first = result.predictions[1]
    model, video = harjax.load(tmp_path / "folds/fold1"), tmp_path / "videos" / first.video
    assert model.predict(video).probabilities == pytest.approx(first.probabilities)
    assert next(harjax.watch(model, video, threshold=0)).probabilities == pytest.approx(first.probabilities)
    asked.clear()
    assert model.predict(tmp_path / "videos/kick/0.mp4").label
    assert not asked
    assert list(harjax.watch(model, numbered(range(144))))[-1].end == 4.8
    assert asked == list(range(0, 144, 2))


@pytest.mark.samples
def test_real_footage_gives_its_people_and_an_empty_scene_gives_nobody(samples, skeletons, tmp_path, monkeypatch):
    monkeypatch.setenv("HARJAX_POSE_WEIGHTS", str(samples / "pose/mobilenet_v2_small.pb"))
    model = harjax.load(harjax.train("pose_svm", skeletons, tmp_path / "run", all_data=True))
    frames = harjax.read_video(next(samples.glob("ut_interaction/*/0_1_4.avi")))[:24:2]
    fixed = model.pipeline.fixed
    tracks = track(fixed.encode(frames[fixed.frames_at_rate(len(frames))]))
    necks, ankles = (np.nanmean(tracks.places[:, :, joints], (0, 2)) for joints in ([1], [10, 13]))
    np.testing.assert_allclose(necks[:, 0], [-0.65, 1.1], atol=0.25)
    np.testing.assert_allclose(ankles[:, 1] - necks[:, 1], 1.2, atol=0.2)
    between = np.ascontiguousarray(frames[:, 100:200, 160:295])
    assert model.predict(between).reason == "nobody is in the picture"
