"""What the silhouette features saw."""

import itertools

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from harjax.data.index import Stream
from harjax.data.windows import spread
from harjax.methods.silhouettes import rectangles
from harjax.methods.silhouettes.crop import Course, crops
from harjax.models.motion_history import motion_energy
from harjax.pipeline.fixed import FixedStages
from harjax.pipeline.views import HEIGHT, Views, coloured, sized
from harjax.video.clips import Clip
from harjax.video.subtraction import find_silhouettes

_CROP, _RECTANGLES = 64, 10


def silhouette_views(stages: FixedStages, clip: Clip, stream: Stream, count: int) -> Views:
    masks = find_silhouettes(clip, stages.fps)
    course = Course.of(masks, stages.fps)
    kept = np.flatnonzero(course.is_kept)
    chosen = spread(len(kept), count)
    frames = kept[chosen].tolist()
    pictures = list(itertools.compress(crops(masks, course, _CROP), np.isin(np.arange(len(kept)), chosen)))
    large = [cv2.resize(picture, (HEIGHT, HEIGHT)) for picture in pictures]
    rows = {
        "Silhouette and crop": list(map(_marked, clip.read(frames), masks.read(frames), course.squares[frames])),
        "Motion history": [coloured(picture[..., 1]) for picture in large],
        "Motion energy": [coloured(np.asarray(motion_energy(jnp.asarray(picture[..., 1])))) for picture in large],
        "The ten clearest rectangles, coloured by angle": list(map(_with_rectangles, pictures, large)),
    }
    return Views(frames, rows)


def _marked(frame: np.ndarray, mask: np.ndarray, square: np.ndarray) -> np.ndarray:
    picture = sized(np.where(mask[..., None], frame // 2 + np.array([127, 40, 0], np.uint8), frame))
    scale = np.divide(picture.shape[1::-1], frame.shape[1::-1])
    corners = np.round((square[1::-1] + np.array([[-0.5], [0.5]]) * square[2]) * scale).astype(int).tolist()
    return cv2.rectangle(picture.copy(), corners[0], corners[1], (255, 220, 0))


@jax.jit
def _clearest(silhouette: Array) -> tuple[Array, Array]:
    found = rectangles.responses(silhouette[None])[0]
    return rectangles.representatives(found, _RECTANGLES), (found >= rectangles.THRESHOLD).argmax(0)


def _with_rectangles(crop: np.ndarray, large: np.ndarray) -> np.ndarray:
    canvas, scale = np.dstack([np.asarray(large[..., 0] * 90, np.uint8)] * 3), HEIGHT / _CROP
    chosen, sizes = jax.device_get(_clearest(crop[..., 0]))
    for angle, y, x in np.argwhere(chosen).tolist():
        sides = np.multiply(rectangles.RECTANGLES[sizes[angle, y, x]], scale).tolist()
        corners = cv2.boxPoints((((x + 0.5) * scale, (y + 0.5) * scale), sides, -angle * 180 / rectangles.ANGLES))
        colour = cv2.cvtColor(np.array([[[angle * 180 // rectangles.ANGLES, 190, 255]]], np.uint8), cv2.COLOR_HSV2RGB)
        cv2.polylines(canvas, [corners.round().astype(np.int32)], True, colour.ravel().tolist(), 2, cv2.LINE_AA)
    return canvas
