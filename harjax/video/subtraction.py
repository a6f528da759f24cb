"""Footage to silhouettes. It turns on connected components, which XLA lacks, so it runs in OpenCV."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from harjax.errors import NoAnswerError
from harjax.video.background import SQUARE, difference, temporal_median, threshold_of, without_stander
from harjax.video.camera_motion import camera_moves
from harjax.video.clips import Clip
from harjax.video.masks import are_silhouettes

NO_ONE_MOVES, CAMERA_MOVES = "no one moves", "the camera moves, or the whole scene changes"

_STRETCH_SECONDS = 6  # that share a background, which so follows slow changes of light
_SAMPLED = 25  # the most frames of a stretch that its background is made from
_SMALLEST = 4e-4  # of the picture; less is noise
_LEAST_HEIGHT, _LEAST_PIXELS = 0.06, 8  # of a person: as a share of the picture's, and in all
_LEAST_CHANGE, _MOVING_SECONDS = 0.02, 0.7  # a person changes by this share of their area, three times within this time


@dataclass(frozen=True)
class Silhouettes:
    """A clip of bool `[H, W]`, held at a bit a pixel."""

    bits: np.ndarray
    width: int

    def __len__(self) -> int:
        return len(self.bits)

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        return (np.unpackbits(self.bits[index], axis=-1, count=self.width).view(bool) for index in indices)


def find_silhouettes(clip: Clip, fps: float, are_given: bool = False) -> Silhouettes:
    """Footage that already shows silhouettes keeps them. Raises `NoAnswerError` if there are none to be had."""
    frames, stretches = clip.read(range(len(clip))), max(1, round(len(clip) / fps / _STRETCH_SECONDS))
    bits, unsteady = [], 0
    for start, end in itertools.pairwise(np.linspace(0, len(clip), min(stretches, len(clip)) + 1).astype(int)):
        stretch = list(itertools.islice(frames, end - start))
        masks = _of_stretch(stretch, fps, are_given)
        unsteady += masks is None
        bits.append(np.packbits(np.zeros_like(stretch, bool)[..., 0] if masks is None else masks, axis=-1))
    joined = np.concatenate(bits)
    if unsteady and (2 * unsteady >= len(bits) or not joined.any()):
        raise NoAnswerError(CAMERA_MOVES)
    if (joined == joined[0]).all():
        raise NoAnswerError(NO_ONE_MOVES)
    return Silhouettes(joined, stretch[0].shape[1])


def _of_stretch(frames: list[np.ndarray], fps: float, are_given: bool) -> np.ndarray | None:
    """None if the camera moves."""
    sample = np.stack(frames[:: -(-len(frames) // _SAMPLED)])
    if are_given or are_silhouettes(sample):
        return np.stack([frame[..., 0] > 127 for frame in frames])
    median = temporal_median(sample)
    differences = np.stack([difference(frame, median) for frame in sample])
    changed = np.stack([_cleaned(mask) for mask in differences > threshold_of(differences)])
    if camera_moves(sample, changed):
        return None
    if not any(_largest(mask).any() for mask in changed):
        return np.zeros((len(frames), *median.shape[:2]), bool)
    background = without_stander(median, changed & _largest(changed.max(0)))
    differences = np.stack([difference(frame, background) for frame in frames])
    masks = np.stack([_largest(_cleaned(mask)) for mask in differences > threshold_of(differences)])
    return masks & _could_be_someone(masks, fps)


def _could_be_someone(masks: np.ndarray, fps: float) -> bool:
    """A person has some height and moves on for a while. A speck, a glitch, a clock or a lamp does not."""
    is_tall = masks.max(2).sum(1) >= max(_LEAST_PIXELS, _LEAST_HEIGHT * masks.shape[1])
    areas, changes = (np.array(list(map(np.count_nonzero, each))) for each in (masks, masks[1:] ^ masks[:-1]))
    moves = np.flatnonzero(is_tall[1:] & is_tall[:-1] & (changes > _LEAST_CHANGE * areas[1:]))
    return bool((moves[2:] - moves[:-2] <= max(2, _MOVING_SECONDS * fps)).any())


def _cleaned(mask: np.ndarray) -> np.ndarray:
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, SQUARE)
    return cv2.morphologyEx(opened, cv2.MORPH_CLOSE, SQUARE).view(bool)


def _largest(mask: np.ndarray) -> np.ndarray:
    """The largest part, with those close by: a collar or a belt in the scene's colour cuts a person in two."""
    reach = 1 + 2 * round(len(mask) / 40)
    count, parts = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), np.ones((reach, reach), np.uint8)))
    areas = np.bincount(parts[mask], minlength=count)
    return mask & (parts == areas.argmax()) if areas.max() >= _SMALLEST * mask.size else np.zeros_like(mask)
