import cv2
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy.ndimage import correlate

from harjax.methods.silhouettes import rectangles
from harjax.methods.silhouettes.crop import Course, crops
from harjax.methods.silhouettes.features import Rectangles
from harjax.models.motion_history import motion_energy, motion_history
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe
from harjax.video.clips import ArrayClip
from tests.scenes import silhouettes


def looped_history(masks):
    history = np.zeros(masks.shape, int)
    for frame, y, x in np.ndindex(masks.shape):
        if frame:
            changed = masks[frame, y, x] != masks[frame - 1, y, x]
            history[frame, y, x] = 16 if changed else max(0, history[frame - 1, y, x] - 1)
    return history


def bar(degrees, length=44, width=5):
    y, x = np.mgrid[:64, :64] - 31.5
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.float32((abs(x * cos - y * sin) <= length / 2) & (abs(x * sin + y * cos) <= width / 2))


def whole(clip):
    return np.stack(list(clip.read(range(len(clip)))))


@given(arrays(bool, (40, 2, 3)))
def test_motion_history_matches_a_loop(masks):
    history = jax.jit(motion_history)(masks)
    np.testing.assert_array_equal(history, looped_history(masks))
    changes = np.diff(masks, axis=0, prepend=masks[:1])
    np.testing.assert_array_equal(motion_energy(history), [changes[max(0, t - 15) : t + 1].any(0) for t in range(40)])


def test_crops_follow_the_person_and_carry_their_history_across_chunks():
    masks = silhouettes("walk", 0, length=40)
    course, history = Course.of(ArrayClip(masks), 25), looped_history(masks) / 16
    for frame, crop in enumerate(crops(ArrayClip(masks), course, 64)):
        y, x, side = course.squares[frame]
        step = side / 64
        to_source = np.array([[step, 0, x - side / 2 + step / 2 - 0.5], [0, step, y - side / 2 + step / 2 - 0.5]])
        source = np.float32(np.dstack([masks[frame], history[frame]]))
        expected = cv2.warpAffine(source, to_source, (64, 64), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        np.testing.assert_allclose(crop, expected, atol=0.04)  # OpenCV places to a 32nd of a pixel
        assert np.ptp(np.flatnonzero(crop[..., 0].max(1) > 0.5)) == pytest.approx(64 / 1.15, abs=2)
    height = np.ptp(np.flatnonzero(masks[0].any(1))) + 1
    assert course.speed == pytest.approx(1.1 * 50 / height / (39 / 25), rel=0.1)


def test_a_short_gap_borrows_a_box_and_an_absence_is_left_out():
    masks = silhouettes("wave", 0, length=40)
    masks[:3] = masks[10:12] = masks[20:30] = False
    masks[25, :2, :2] = True  # a speck
    course = Course.of(ArrayClip(masks), 25)
    assert np.flatnonzero(course.is_kept).tolist() == [*range(3, 20), *range(30, 40)]
    np.testing.assert_allclose(course.squares[10], course.squares[9], atol=2)


def test_responses_are_correlations_with_filters_of_sum_one():
    picture, bank = np.random.default_rng(0).random((64, 64), np.float32), rectangles.filter_bank(64)
    np.testing.assert_allclose(bank.sum((2, 3)), 1)
    assert [(np.count_nonzero(level.any(0)), np.count_nonzero(level.any(1))) for level in bank[:, 0]] == [
        (19, 7),
        (15, 5),
        (11, 3),
    ]
    expected = [[correlate(picture, each, mode="constant") for each in row] for row in bank]
    np.testing.assert_allclose(jax.jit(rectangles.responses)(picture[None])[0], expected, atol=6e-5)


@pytest.mark.parametrize("representatives", [0, 10])
def test_a_bar_peaks_in_its_own_bin_at_all_twelve_angles(representatives):
    bars = np.stack([bar(15 * number) for number in range(12)])
    histograms = np.asarray(jax.jit(rectangles.histograms, static_argnums=1)(bars, representatives))
    np.testing.assert_allclose(histograms.sum(1), 1, atol=1e-6)
    assert histograms.reshape(12, 9, 12).sum(1).argmax(1).tolist() == list(range(12))


def test_the_orientation_along_a_bar_is_its_doubled_angle():
    found = np.asarray(jax.jit(rectangles.orientation)(np.stack([bar(15 * number, width=4) for number in range(12)])))
    turns = found.sum((1, 2)) @ [1, 1j]
    np.testing.assert_allclose(np.angle(turns / np.exp(2j * np.radians(15 * np.arange(12)))), 0, atol=0.2)
    assert not found[:, 0, 0].any()


def test_the_grid_lies_over_the_tight_box():
    shape = np.zeros((64, 64), np.float32)
    shape[5:41, 5:10] = shape[36:41, 5:35] = 1  # an L
    first, moved, empty = np.asarray(
        rectangles.histograms(np.stack([shape, np.roll(shape, (17, 20), (0, 1)), 0 * shape]))
    )
    np.testing.assert_allclose(first, moved, atol=1e-6)
    assert (first.reshape(3, 3, 12).sum(2) > 0).tolist() == [[True, False, False], [True, False, False], [True] * 3]
    assert not empty.any()


def test_horw_is_the_mean_of_a_trailing_window():
    rows = np.random.default_rng(0).random((9, 4))
    expected = [rows[max(0, frame - 4) : frame + 1].mean(0) for frame in range(9)]
    np.testing.assert_allclose(Rectangles().over_time(rows), expected, rtol=1e-6)


@pytest.mark.parametrize("recipe", ["mhi_cnn3d", "hor"])
def test_a_mirror_image_is_what_the_mirrored_video_gives(recipe):
    frames, inputs = (
        np.uint8(silhouettes("kick", 0)[..., None] * (255, 255, 255)),
        Pipeline(load_recipe(recipe), 2, 25).fixed,
    )
    clip, of_mirrored = (inputs.of_clip(ArrayClip(each)) for each in (frames, frames[:, :, ::-1]))
    declared, real, plain = (np.float32(whole(each)) for each in (clip.mirrored, of_mirrored, clip))
    # Deep inside the body every angle ties, and the lowest of them is not its own mirror image.
    assert abs(declared - real).mean() < (0.3 if declared.ndim > 2 else 0.02) * abs(plain - real).mean()
