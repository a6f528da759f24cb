import json

import numpy as np
import pytest

import harjax
from harjax.errors import HarjaxError
from harjax.video.decode import VideoFile
from harjax.video.keypoints import Keypoints
from harjax.video.pairing import times_of_rows
from tests.scenes import keypoints, write_openpose
from tests.support import numbered, write_video

COCO_17 = [0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10]  # nose, eyes, ears, shoulders...; left first
PEOPLE = keypoints("kick", 0)
PEOPLE[:, :, 1] = (PEOPLE[:, :, 2] + PEOPLE[:, :, 5]) / 2


KINECT = np.tile([300.0, 200], (9, 25, 1))
KINECT[:, [0, 1, 8, 9, 15]] += [(0, 0), (0, -25), (18, -45), (22, -20), (-10, 90)]  # pelvis, spine, an arm and a foot


def as_mediapipe(people):
    """x, y, z and visibility. It numbers the left side first, from the shoulders down as COCO does."""
    landmarks = np.ones((*people.shape[:2], 33, 4)) * (1, 1, -0.3, 1)
    landmarks[:, :, [0, 2, 5, 7, 8, *range(11, 17), *range(23, 29)], :2] = people[:, :, COCO_17, :2]
    return landmarks


def read(path, video=None):
    with Keypoints(path, video).open() as reader:
        return [reader.picture(frame) for frame in reader.frames()]


def saved(folder, array):
    np.save(folder / "clip.npy", array)
    return folder / "clip.npy"


def as_mmaction2(folder):
    first = PEOPLE[:, :, COCO_17].swapaxes(0, 1)
    np.savez(folder / "clip.npz", keypoint=first[..., :2], keypoint_score=first[..., 2], label=3)
    return folder / "clip.npz"


def as_windows_saves_it(folder):
    for path in write_openpose(folder / "clip", PEOPLE).iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()), indent=1), "utf-8-sig", newline="\r\n")
        path.with_name(f"._{path.name}").write_bytes(b"\0\5")
    return folder / "clip"


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: saved(folder, PEOPLE[:, :, COCO_17]),
        lambda folder: saved(folder, PEOPLE[..., :2] / 640),
        lambda folder: saved(folder, np.pad(PEOPLE, ((0, 0), (1, 2), (0, 0), (0, 0)))),
        lambda folder: write_openpose(folder / "clip", PEOPLE),
        lambda folder: write_openpose(folder / "clip", PEOPLE[:, :, [*range(8), 1, *range(8, 18), *[13] * 6]]),
        lambda folder: saved(folder, as_mediapipe(PEOPLE)),
        lambda folder: saved(folder, as_mediapipe(PEOPLE / 640)[..., :3]),
        lambda folder: saved(folder, as_mediapipe(PEOPLE / 640)[..., [0, 1, 3]]),
        as_mmaction2,
        as_windows_saves_it,
    ],
)
def test_every_layout_gives_the_same_skeletons(write, tmp_path):
    found = np.stack(read(write(tmp_path)))[..., :2]
    scale = np.ptp(found[..., 1]) / np.ptp(PEOPLE[..., 1])
    np.testing.assert_allclose(found - found[0, 0, 0], (PEOPLE - PEOPLE[0, 0, 0])[..., :2] * scale, atol=1e-4)
    assert np.ptp(found[..., 1]) == pytest.approx(1.6, abs=0.02)


def test_mediapipes_landmarks_get_their_proportions_from_the_video_beside_them(tmp_path):
    video = VideoFile(write_video(tmp_path / "clip.mp4", numbered(range(len(PEOPLE)), 32, 64)))
    found = read(saved(tmp_path, as_mediapipe(PEOPLE / (640, 320, 1))), video)
    np.testing.assert_allclose(
        np.stack(found)[..., :2], np.stack(read(saved(tmp_path, PEOPLE[..., :2])))[..., :2], atol=1e-4
    )


def test_unseen_joints_and_missing_frames_stay_unseen(tmp_path):
    people = PEOPLE.copy()
    people[0, :, 4], people[0, :, 7, 2], people[0, :, 9, :2] = 0, 0.05, -1
    (write_openpose(tmp_path / "clip", people) / "clip_000000000005_keypoints.json").unlink()
    frames = read(tmp_path / "clip")
    assert [len(frame) for frame in frames] == [2] * 5 + [0] + [2] * 18
    assert np.flatnonzero(np.isnan(frames[0][0, :, 0])).tolist() == [4, 7, 9]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((9, 21, 3)), r"not \[9, 21, 3\]"),
        (PEOPLE / (400, 400, 1) + (-0.5, -0.5, 2.5), "3D skeletons, as their third value runs from 3"),
        (as_mediapipe(PEOPLE - PEOPLE[:, :, [8, 11]].mean(2, keepdims=True)), "world landmarks"),
        (KINECT, "Kinect's order"),
        (np.array([{}]), "pickled"),
        (PEOPLE - (0, 0, 1), "3D skeletons"),
        (np.full((9, 17, 2), "a"), "numbers"),
    ],
)
def test_another_array_is_refused_with_the_cause(array, cause, tmp_path):
    with pytest.raises(HarjaxError, match=cause):
        read(saved(tmp_path, array))


def test_a_torn_frame_and_a_second_video_are_named(tmp_path):
    folder = write_openpose(tmp_path / "clip", PEOPLE)
    (folder / "clip_000000000003_keypoints.json").write_text('{"people": [')
    with pytest.raises(HarjaxError, match=r"clip_000000000003_keypoints\.json is not as OpenPose writes"):
        read(folder)
    (folder / "other_000000000000_keypoints.json").touch()
    with pytest.raises(HarjaxError, match="Give each video a folder"):
        read(folder)


@pytest.mark.parametrize(("rows", "times"), [(200, np.delete(np.arange(203), [9, 10, 11])), (203, np.arange(203))])
def test_rows_are_timed_by_the_reading_that_fits_their_number_best(tmp_path, rows, times):
    stamps = np.delete(np.arange(203), [9, 10, 11]) / 25
    video = VideoFile(write_video(tmp_path / "a.mp4", numbered(range(200)), times=stamps))
    np.testing.assert_allclose(times_of_rows(video, rows), times / 25, atol=1e-6)


def test_3d_skeletons_beside_a_video_are_named_and_raw_scores_are_read(tmp_path):
    for name, array in {"flat": PEOPLE * (1, 1, 6), "deep": PEOPLE - (0, 0, 1)}.items():
        np.save(write_video(tmp_path / f"videos/walk/{name}.mp4", numbered(range(24))).with_suffix(".npy"), array)
    deep, flat = harjax.prepare(tmp_path / "videos", tmp_path / "data").videos
    assert "3D skeletons" in deep.problem
    assert (flat.problem, flat.lengths["keypoints"]) == (None, 24)
