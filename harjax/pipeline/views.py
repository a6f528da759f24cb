"""What every explanation is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from flax import struct
from jax import Array

from harjax.video.resize import resize

HEIGHT = 200  # of a picture


@dataclass(frozen=True)
class Views:
    """Each row has a picture for each of `frames`, which are places in the clip."""

    frames: Sequence[int]
    rows: dict[str, list[np.ndarray]]
    motion: tuple[np.ndarray, np.ndarray] | None = None  # places in the clip, and the motion at each


@struct.dataclass
class HeatMaps:
    """A row of an explanation, with a map `[N, h, w]` for each of a window's frames."""

    values: Array
    title: str = struct.field(pytree_node=False)
    shows_range: bool = struct.field(pytree_node=False, default=False)  # of the values, after the title
    is_spatial: bool = struct.field(pytree_node=False, default=True)  # if not, they are drawn alone, from 0 to 1


def sized(picture: np.ndarray) -> np.ndarray:
    return resize(picture, HEIGHT, min(3 * HEIGHT, max(1, round(picture.shape[1] * HEIGHT / picture.shape[0]))))


def coloured(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, as black through purple and orange to yellow."""
    return cv2.applyColorMap(np.asarray(np.clip(values, 0, 1) * 255, np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]


def overlaid(picture: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """`heat`, from 0 to 1 and of any size, over the picture in grey."""
    heat = cv2.resize(np.asarray(heat, np.float32), picture.shape[1::-1], interpolation=cv2.INTER_LINEAR)
    return np.asarray(0.4 * picture.mean(-1, keepdims=True) + 0.6 * coloured(heat), np.uint8)


def stretched(values: np.ndarray) -> np.ndarray:
    """To fill 0 to 1, over all frames together."""
    return (values - values.min()) / (np.ptp(values) or 1)
