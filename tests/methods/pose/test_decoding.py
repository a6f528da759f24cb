import numpy as np
from hypothesis import given, strategies as st

from harjax.methods.pose.decoding import FIELD_X, LINKS, decode
from harjax.methods.pose.encoder import PoseEncoder
from tests.scenes import STANDING


def ideal(people, height=64, width=96):
    """The maps and fields that a network is trained to give, for joints in cells."""
    grid = np.stack(np.mgrid[:height, :width][::-1], -1)
    maps, fields, counts = (
        np.zeros((height, width, 19)),
        np.zeros((height, width, 19, 2)),
        np.zeros((height, width, 19, 1)),
    )
    for person in people:
        maps[..., :18] = np.fmax(maps[..., :18], np.exp(-((grid[:, :, None] - person) ** 2).sum(-1) / 1.5))
        for (start, end), channel in zip(person[np.array(LINKS)], FIELD_X // 2, strict=True):
            length = np.linalg.norm(end - start)
            unit = (end - start) / length
            along, across = (grid - start) @ unit, (grid - start) @ [unit[1], -unit[0]]
            on_limb = (along >= -1) & (along <= length + 1) & (abs(across) <= 1)
            fields[on_limb, channel] += unit
            counts[on_limb, channel] += 1
    return np.float32(maps), np.float32(fields / counts.clip(1)).reshape(height, width, 38)


def by_neck(people):
    return people[np.argsort(people[:, 1, 0])]


@given(st.integers(0, 9999), st.integers(1, 5))
def test_overlapping_people_are_recovered_exactly(seed, count):
    rng = np.random.default_rng(seed)
    # Each is 15 cells wide, and stands 7 from the last.
    people = np.array([STANDING * 44 + (25 + 7 * n + rng.uniform(-1, 1), rng.uniform(50, 58)) for n in range(count)])
    people[0, [4, 13]] = np.nan
    np.testing.assert_allclose(by_neck(decode(*ideal(people)))[..., :2], people, atol=0.1)


def test_blank_maps_stray_peaks_and_a_lone_arm_are_nobody():
    person = STANDING * 44 + (40, 55)
    arm = np.where(np.isin(np.arange(18), [2, 3, 4])[:, None], person, np.nan)
    maps, fields = ideal([person])
    for found in (decode(0 * maps, fields), decode(maps, 0 * fields), decode(maps, -fields), decode(*ideal([arm]))):
        assert found.shape == (0, 18, 3)


def test_a_skeleton_is_measured_from_the_frames_centre_in_half_heights_and_widths_are_few():
    estimator = PoseEncoder().runner(np.float32, {})
    frame = np.zeros((120, 150, 3), np.uint8)
    frame[28:32, 103:107] = 255  # half a half height above the centre, and as far right of it
    canvas = estimator.canvas(frame)
    spot = (np.argwhere(canvas[..., 0] > 200).mean(0)[::-1] + 0.5) / 8 - 0.5
    person = (STANDING - STANDING[0]) * 25 + spot
    skeletons = estimator.skeletons(np.concatenate(ideal([person], *np.array(canvas.shape[:2]) // 8), -1))
    np.testing.assert_allclose(skeletons[0, 0, :2], [0.5, -0.5], atol=0.02)
    assert np.isnan(skeletons[1:]).all()
    shapes = {estimator.canvas(np.zeros((240, width, 3), np.uint8)).shape for width in range(201, 480, 7)}
    assert shapes == {(320, width, 3) for width in (384, 512, 640)}
