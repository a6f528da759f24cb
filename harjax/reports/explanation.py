"""An explanation, laid out as one picture or as the frames of a video."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from harjax.inference.model import Prediction
from harjax.pipeline.views import HEIGHT, Views
from harjax.reports.drawing import ACCENT, FAINT, INK, fitted, font

_GAP, _TITLE, _BAR, _BARS = 8, 26, 24, 5
_LEAST_WIDTH, _PANELS_ACROSS = 720, 3


def sheet(views: Views, prediction: Prediction, name: str, seconds: np.ndarray) -> Image.Image:
    """A row for each view, and a column for each moment. `seconds` has the time of each of the clip's frames."""
    cell = max(row[0].shape[1] for row in views.rows.values()) + _GAP
    width = max(_LEAST_WIDTH, cell * len(views.frames) + _GAP)
    header = _header(views, prediction, name, seconds, width, views.frames)
    picture = Image.new(
        "RGB", (width, header.height + _TITLE * 3 // 4 + len(views.rows) * (_TITLE + HEIGHT) + _GAP), "white"
    )
    picture.paste(header)
    draw = ImageDraw.Draw(picture)
    for number, (title, row) in enumerate(views.rows.items()):
        top = header.height + number * (_TITLE + HEIGHT)
        draw.text((_GAP, top + _TITLE - 4), title, INK, font(15), "ld")
        for column, each in enumerate(row):
            picture.paste(Image.fromarray(each), (_GAP + column * cell, top + _TITLE))
    for column, frame in enumerate(views.frames):
        draw.text((_GAP + column * cell, picture.height - _GAP + 2), f"{seconds[frame]:.2f} s", INK, font(14), "ld")
    return picture


def film(views: Views, prediction: Prediction, name: str, seconds: np.ndarray) -> Iterator[np.ndarray]:
    """A frame for each moment, with its views side by side."""
    across = min(len(views.rows), _PANELS_ACROSS if len(views.rows) != 4 else 2)
    cell = max(_LEAST_WIDTH // across, *(row[0].shape[1] + _GAP for row in views.rows.values()))
    width, height = cell * across + _GAP, -(-len(views.rows) // across) * (_TITLE + HEIGHT) + _GAP
    for moment, frame in enumerate(views.frames):
        header = _header(views, prediction, f"{seconds[frame]:.2f} s  {name}", seconds, width, [frame])
        picture = Image.new("RGB", (width, header.height + height + (header.height + height) % 2), "white")
        picture.paste(header)
        for number, (title, row) in enumerate(views.rows.items()):
            left, top = _GAP + number % across * cell, header.height + number // across * (_TITLE + HEIGHT) + _TITLE
            ImageDraw.Draw(picture).text((left, top - 4), fitted(title, 13, cell - _GAP), INK, font(13), "ld")
            picture.paste(Image.fromarray(row[moment]), (left, top))
        yield np.asarray(picture)


def _header(
    views: Views, prediction: Prediction, name: str, seconds: np.ndarray, width: int, marks: Sequence[int]
) -> Image.Image:
    """The name, the probability bars, and any motion curve, on which `marks` are frames."""
    bars = prediction.top(_BARS)
    height = _TITLE + _GAP + _BAR * max(len(bars), 4 if views.motion else 1)
    picture = Image.new("RGB", (width, height), "white")
    draw = ImageDraw.Draw(picture)
    draw.text((_GAP, _GAP), fitted(name, 16, width - 2 * _GAP), INK, font(16))
    if prediction.reason:
        draw.text((_GAP, _TITLE + _GAP), f"No answer, as {prediction.reason}.", INK, font(15))
    for number, (label, probability) in enumerate(bars):
        middle = _TITLE + _GAP + _BAR * (number + 0.5)
        draw.text((170, middle), fitted(label, 14, 160), INK, font(14), "rm")
        draw.rectangle((178, middle - 8, 378, middle + 8), FAINT)
        draw.rectangle((178, middle - 8, 178 + 200 * probability, middle + 8), ACCENT)
        draw.text((384, middle), f"{probability:.1%}", INK, font(14), "lm")
    if views.motion:
        frames, motion = views.motion
        left, right, top, bottom = 470, min(width - _GAP, 1100), _TITLE + _GAP + 18, height - 18
        xs = np.interp([*frames, *marks], [frames[0], frames[-1] + 1e-6], [left, right]).tolist()
        draw.text((left, top - 4), "The joints' mean motion", INK, font(13), "ld")
        for x in xs[len(frames) :]:
            draw.line([(x, top), (x, bottom)], FAINT, 2)
        draw.line([(left, bottom), (right, bottom)], INK)
        heights = bottom - (bottom - top) * motion / (motion.max() or 1)
        draw.line(list(zip(xs, heights[:-1].tolist(), strict=False)), ACCENT, 2, "curve")  # the last has no step
        for x, frame, anchor in ((left, frames[0], "la"), (right, frames[-1], "ra")):
            draw.text((x, bottom + 2), f"{seconds[frame]:.2f} s", INK, font(12), anchor)
    return picture
