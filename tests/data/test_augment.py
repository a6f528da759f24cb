import functools

import jax
import numpy as np

from harjax.data import Augmentation

# Red is the column and green the row, so a pixel tells where it came from.
COORDINATES = np.stack([*np.meshgrid(range(100), range(100)), np.zeros((100, 100))], -1).astype(np.uint8)
WINDOW = np.stack([COORDINATES] * 2)


def draws(augmentation):
    augment = functools.partial(augmentation, window=WINDOW, size=50)
    return np.asarray(jax.jit(jax.vmap(augment))(jax.random.split(jax.random.key(0), 200)))


def test_crops_span_their_range_half_are_mirrored_and_frames_share_one():
    windows = draws(Augmentation(min_crop=0.5, flip=True))
    np.testing.assert_array_equal(windows[:, 0], windows[:, 1])
    across, down = (windows[:, 0, -1, -1, :2] - windows[:, 0, 0, 0, :2]).T / 98
    for sides in (np.abs(across), down):
        assert 0.499 < sides.min() < 0.52
        assert 0.98 < sides.max() <= 1
    assert 0.4 < (across < 0).mean() < 0.6


def test_nothing_is_mirrored_unless_asked():
    assert (np.diff(draws(Augmentation(min_crop=0.5))[..., 0], axis=-1) > 0).all()
