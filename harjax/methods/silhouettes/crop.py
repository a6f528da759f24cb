"""A square that follows the person, cut from the silhouettes and from their motion history."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array

from harjax.models.motion_history import DURATION, motion_history
from harjax.video.clips import Clip

_MARGIN, _SMOOTHING = 1.15, 5
_LEAST_AREA = 0.25  # of the usual one; less is a speck, or a foot at the picture's edge
_LONGEST_GAP = 5  # frames
_CHUNK, _PADDING = 16, 64  # one compilation serves every length, and all sizes that pad alike


@dataclass(frozen=True)
class Course:
    """Where the person is. A short gap borrows the nearest box, and a longer one is left out."""

    is_kept: np.ndarray  # for each frame
    squares: np.ndarray  # for each frame: the centre's y and x, and the side
    speed: float  # sideways, in body heights a second

    @classmethod
    def of(cls, masks: Clip, fps: float) -> "Course":
        pictures = (mask.view(np.uint8) for mask in masks.read(range(len(masks))))
        measures = np.array([(cv2.countNonZero(mask), *cv2.boundingRect(mask)) for mask in pictures], float)
        areas = measures[:, 0]
        is_seen = areas >= _LEAST_AREA * np.median(areas[areas >= areas.max() / 10])
        _, (nearest,) = scipy.ndimage.distance_transform_edt(~is_seen, return_indices=True)
        _, left, top, width, height = measures[nearest].T
        squares = np.stack([top + height / 2, left + width / 2, _MARGIN * np.maximum(width, height)], 1)

        is_kept, seen = is_seen.copy(), np.flatnonzero(is_seen)
        visits = np.split(seen, np.flatnonzero(np.diff(seen) > _LONGEST_GAP + 1) + 1)
        steps = []
        for visit in (slice(visit[0], visit[-1] + 1) for visit in visits):
            is_kept[visit] = True
            squares[visit] = scipy.ndimage.uniform_filter1d(squares[visit], _SMOOTHING, axis=0, mode="nearest")
            steps.append(np.diff(squares[visit, 1]))
        pixels_a_frame = sum(abs(each.sum()) for each in steps) / max(1, sum(map(len, steps)))
        return cls(is_kept, squares, float(pixels_a_frame * fps / np.median(height[is_seen])))


def crops(masks: Clip, course: Course, size: int) -> Iterator[np.ndarray]:
    """float32 `[size, size, 2]` for each kept frame: the silhouette and its motion history, both from 0 to 1."""
    frames, before = masks.read(range(len(masks))), None
    for start in range(0, len(masks), _CHUNK):
        chunk = np.stack(list(itertools.islice(frames, _CHUNK)))
        padded = np.pad(
            chunk, [(0, -length % to) for length, to in zip(chunk.shape, (_CHUNK, _PADDING, _PADDING), strict=True)]
        )
        squares = np.pad(course.squares[start : start + _CHUNK], ((0, _CHUNK - len(chunk)), (0, 0)), "edge")
        before = before or (padded[0], np.zeros(padded.shape[1:], np.int8))
        pictures, before = _crop_chunk(padded, np.float32(squares), before, size)
        yield from np.asarray(pictures)[: len(chunk)][course.is_kept[start : start + _CHUNK]]


@jax.jit(static_argnums=3)
def _crop_chunk(
    masks: Array, squares: Array, before: tuple[Array, Array], size: int
) -> tuple[Array, tuple[Array, Array]]:
    history = motion_history(masks, before)
    down, across = (_coverage(squares[:, axis], squares[:, 2], size, masks.shape[1 + axis]) for axis in (0, 1))

    def cut(pictures: Array) -> Array:
        return jnp.einsum("tyh,thw,txw->tyx", down, pictures.astype(jnp.float32), across, precision="highest")

    return jnp.stack([cut(masks), cut(history) / DURATION], axis=-1), (masks[-1], history[-1])


def _coverage(centres: Array, sides: Array, size: int, length: int) -> Array:
    """`[T, size, length]`: the share of each new pixel that each old one covers, at least a pixel wide."""
    middles = centres[:, None] + sides[:, None] * ((jnp.arange(size) + 0.5) / size - 0.5)
    reach = jnp.maximum(sides / size, 1)[:, None, None] / 2
    old, middles = jnp.arange(length), middles[..., None]
    return jnp.maximum(jnp.minimum(middles + reach, old + 1) - jnp.maximum(middles - reach, old), 0) / (2 * reach)
