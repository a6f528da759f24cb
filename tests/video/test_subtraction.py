import cv2
import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.io import loadmat

import harjax
from harjax.errors import NoAnswerError
from harjax.video.background import temporal_median
from harjax.video.clips import ArrayClip
from harjax.video.subtraction import find_silhouettes
from tests.scenes import ACTIONS, backdrop, filmed, silhouettes


def found(frames, fps=25):
    return np.stack(list(find_silhouettes(ArrayClip(frames), fps).read(range(len(frames)))))


def overlap(a, b):
    return np.mean((a & b).sum((1, 2)) / (a | b).sum((1, 2)))


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=3, max_side=26), elements=st.integers(0, 255)))
def test_the_median_is_the_middle_of_the_sorted_frames(frames):
    np.testing.assert_array_equal(temporal_median(frames), np.sort(frames, axis=0)[len(frames) // 2])


@pytest.mark.parametrize("action", ACTIONS)
def test_a_person_is_found_whole_whether_or_not_they_stay_in_place(action):
    masks = silhouettes(action, 1)
    brightening = np.arange(len(masks), dtype=np.uint8).reshape(-1, 1, 1, 1) * 2
    assert overlap(found(filmed(masks) + brightening), masks) > 0.8


def test_footage_of_silhouettes_keeps_them_but_night_footage_is_not_taken_for_it():
    masks = silhouettes("wave", 1)
    np.testing.assert_array_equal(found(np.uint8(masks[..., None] * (255, 255, 255))), masks)
    assert overlap(found(np.where(masks[..., None], 70, backdrop(0) // 8).astype(np.uint8)), masks) > 0.85


@pytest.mark.parametrize("length", [1, 2, 24])
@pytest.mark.parametrize("has_person", [False, True])
def test_a_still_scene_has_no_answer(length, has_person):
    with pytest.raises(NoAnswerError, match="no one moves"):
        found(filmed(silhouettes("wave", 1)[:1].repeat(length, 0) & has_person))


@pytest.mark.parametrize("what", ["clock", "glitch", "speck", "lamp"])
def test_what_else_changes_in_an_empty_scene_is_no_one(what):
    frames = filmed(np.zeros((100, 144, 180), bool))
    for number, frame in enumerate(frames):
        if what == "clock":
            cv2.putText(frame, f"12:00:0{number // 25}", (5, 25), 0, 0.8, (255, 255, 255), 3)
        frame[60:76, 60:76] *= what != "glitch" or number != 40
        frame[80:84, number : number + 4] *= what != "speck"
        frame[:, :60] //= 1 + (what == "lamp" and number > 60)
    with pytest.raises(NoAnswerError, match="no one moves"):
        found(frames)


@pytest.mark.parametrize("move", ["pan", "tilt", "zoom", "shake"])
@pytest.mark.parametrize("contrast", [1, 8])
def test_a_moving_camera_has_no_answer(move, contrast):
    scene, rng = np.uint8((backdrop(0, 200, 200) - 150) * contrast + 40), np.random.default_rng(0)
    if contrast == 1 and move in ("zoom", "shake"):
        scene[::20], scene[:, ::20] = 255, 255  # on a plain wall these do no harm
        scene = cv2.dilate(scene, np.ones((4, 4)))
    corners = {"pan": lambda t: (0, 2 * t), "tilt": lambda t: (t, 0), "shake": lambda t: rng.integers(0, 12, 2)}
    if move == "zoom":
        frames = [cv2.resize(scene[t : 150 - t, t : 200 - t], (96, 72)) for t in range(24)]
    else:
        frames = [scene[y : y + 72, x : x + 96] for y, x in map(corners[move], range(24))]
    with pytest.raises(NoAnswerError, match="camera moves"):
        found(np.stack(frames))


@pytest.mark.samples
def test_silhouettes_agree_with_weizmanns_own(samples):
    masks, overlaps = loadmat(samples / "weizmann/original_masks.mat")["original_masks"], []
    for name in ("jump/shahar_jump", "walk/ido_walk"):
        supplied = np.moveaxis(masks[name.partition("/")[2]].item(), -1, 0) > 0
        overlaps.append(overlap(found(harjax.read_video(samples / f"weizmann/{name}.avi")), supplied))
    assert np.mean(overlaps) >= 0.8


@pytest.mark.samples
@pytest.mark.parametrize("action", ["boxing", "handclapping"])
def test_a_person_who_stays_in_place_on_kth_is_upright_and_whole_in_every_frame(samples, action):
    masks = found(harjax.read_video(next((samples / "kth" / action).iterdir())))
    _, _, widths, heights = np.array([cv2.boundingRect(mask.view(np.uint8)) for mask in masks]).T
    assert 80 <= heights.min() <= heights.max() <= 108  # they stand about 95 pixels tall
    assert (widths < heights).all()
