"""What `watch` writes as it goes: an annotated video, subtitles, a table, and at the end a timeline."""

import html
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from harjax.reports.drawing import ACCENT, FAINT, INK, captioned, fitted, font
from harjax.reports.tables import TableWriter
from harjax.storage import replacing
from harjax.video.encode import VIDEO_FORMATS, VideoWriter
from harjax.watching.segments import Segment

NO_LABEL = "(no label)"
LEAST_GAP_SECONDS = 0.5  # without pictures, that is shown as a gap
_COLUMNS = ("start", "end", "label", "confidence", "reason")
_TICKS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)  # seconds


class WatchFiles:
    """Opened on `stack`, whose closing leaves each of them whole."""

    def __init__(self, paths: Sequence[Path | None], fps: float, stack: ExitStack) -> None:
        out, subtitles, timeline, csv = paths
        self._video = self._subtitles = self._table = None
        self._segments: list[Segment] | None = None
        self._fps, self._next = fps, 0  # the tick after the last picture
        if out:
            writer = VideoWriter(out, fps, VIDEO_FORMATS[out.suffix.lower()])
            self._video = stack.enter_context(closing(writer))
        if subtitles:
            self._subtitles = stack.enter_context(subtitles.open("w", encoding="utf-8", buffering=1))
            self._subtitles.write("WEBVTT\n")
        if csv:
            self._table = stack.enter_context(closing(TableWriter(csv, _COLUMNS)))
        if timeline:
            self._segments = []
            stack.callback(draw_timeline, self._segments, timeline)

    def add_segment(self, segment: Segment) -> None:
        if self._subtitles and segment.label is not None:
            text = html.escape(" ".join(segment.label.split()), quote=False)
            self._subtitles.write(
                f"\n{clock(segment.start)} --> {clock(segment.end)}\n{text} ({segment.confidence:.0%})\n"
            )
        if self._table:
            self._table.write(getattr(segment, column) for column in _COLUMNS)
        if self._segments is not None:
            self._segments.append(segment)

    def add_pictures(self, pictures: Iterable[tuple[int, np.ndarray]], label: str | None) -> None:
        if self._video:
            for tick, picture in pictures:
                shown = captioned(picture, NO_LABEL if label is None else label)
                if tick - self._next >= LEAST_GAP_SECONDS * self._fps:  # or the last label would stay on show
                    self._video.write(captioned(np.zeros_like(picture), NO_LABEL), self._next)
                elif tick and not self._next:  # players count from the first picture
                    self._video.write(shown, 0)
                self._video.write(shown, tick)
                self._next = tick + 1


def clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"


def draw_timeline(segments: Sequence[Segment], path: Path) -> None:
    """A row for each label that came, in the order that they did. A bar is as tall as its confidence."""
    labels = sorted(dict.fromkeys(segment.label for segment in segments), key=lambda label: label is None)
    left, width, row, top = 200, 1100, 34, 34
    bottom, seconds = top + row * len(labels), segments[-1].end if segments else 1
    picture = Image.new("RGB", (left + width + 40, bottom + 34), "white")
    draw = ImageDraw.Draw(picture)
    draw.text((left, 8), "A bar's height is its confidence", INK, font(13))
    step = next((each for each in _TICKS if seconds / each <= 12), int(seconds / 12) + 1)
    for tick in range(0, int(seconds) + 1, step):
        x = left + width * tick / seconds
        draw.line([(x, top), (x, bottom + 5)], FAINT)
        draw.text((x, bottom + 9), clock(tick)[0 if seconds >= 3600 else 3 : -4], INK, font(13), "ma")
    for number, label in enumerate(labels, start=1):
        name = NO_LABEL if label is None else fitted(label, 15, left - 20)
        draw.text((left - 10, top + row * (number - 0.5)), name, INK, font(15), "rm")
        draw.line([(left, top + row * number), (left + width, top + row * number)], FAINT)
    for segment in segments:
        base = top + row * (labels.index(segment.label) + 1)
        start, end = (left + width * moment / seconds for moment in (segment.start, segment.end))
        height = max(3, (row - 5) * segment.confidence)
        draw.rectangle((start, base - height, end, base), "grey" if segment.label is None else ACCENT)
    with replacing(path) as partial:
        picture.save(partial, Image.registered_extensions()[path.suffix.lower()])
