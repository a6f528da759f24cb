"""A long video or a live stream, to labelled segments."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import numpy as np

from harjax.errors import HarjaxError
from harjax.inference.model import Model, load
from harjax.inference.sources import Source
from harjax.progress import note
from harjax.reports.watch_files import WatchFiles, WatchPaths
from harjax.video.encode import VIDEO_FORMATS
from harjax.watching.feed import Feed
from harjax.watching.scoring import WindowScorer
from harjax.watching.segments import Cell, Segment, Segmenter, Smoother
from harjax.watching.sources import Recorded, Streamed, is_stream
from harjax.workflows.outputs import PICTURE_SUFFIXES, output_path

PathLike = str | os.PathLike[str]

_LONGEST_WINDOW = 600.0
_SECONDS_BETWEEN_NOTES = 30


def watch(
    run: PathLike | Model,
    source: Source,
    *,
    fps: float | None = None,
    window: float | None = None,
    hop: float | None = None,
    threshold: float = 0.5,
    out: PathLike | None = None,
    subtitles: PathLike | None = None,
    timeline: PathLike | None = None,
    csv: PathLike | None = None,
    patience: float = 60.0,
    stop: Callable[[], bool] = lambda: False,
) -> Iterator[Segment]:
    """Yields each segment as it closes. `source` is a file, a webcam's number, an address, or frames at `fps`.

    `window` and `hop` are in seconds: by default the training clips' usual length, and a quarter of it. A lost stream
    is tried again for `patience` seconds. Once `stop()` is true, it closes the open segment and the files, and ends.
    """
    source = str(source) if isinstance(source, int) else source
    for name, value, most in (("window", window, _LONGEST_WINDOW), ("hop", hop, _LONGEST_WINDOW)):
        if value is not None and not 0 < value <= most:
            raise HarjaxError(f"--{name} must be above 0 and at most {most:g} seconds, not {value}.")
    if not 0 <= threshold <= 1 or not patience >= 0:
        raise HarjaxError("--threshold must be from 0 to 1, and --patience at least 0.")
    paths = [
        output_path(out, "--out", VIDEO_FORMATS, [source]) if out else None,
        output_path(subtitles, "--subtitles", [".vtt"]) if subtitles else None,
        output_path(timeline, "--timeline", PICTURE_SUFFIXES, [source]) if timeline else None,
        output_path(csv, "--csv", [".csv"], begins='"start","end"') if csv else None,
    ]
    if is_stream(source) and (taken := [path for path in paths if path and path.exists() and path.stat().st_size]):
        raise HarjaxError(f"{taken[0]} exists, and a stream cannot be watched again. Choose another name.")
    model = run if isinstance(run, Model) else load(run)
    seconds = window or usual_seconds(model)
    scorer = WindowScorer(model, seconds, hop or seconds / 4)
    footage: Recorded | Streamed
    if is_stream(source):
        scorer.warm_up(np.zeros((model.run.short_side, model.run.short_side * 16 // 9, 3), np.uint8))
        footage = Streamed(str(source), patience, model.run, scorer.grid.length, keeps_pictures=out is not None)
    else:
        footage = Recorded(source, fps, model.run)
    return _Watcher(model, scorer, footage, threshold).run(WatchPaths(*paths), stop)


def usual_seconds(model: Model) -> float:
    if not model.lengths.usual_seconds:
        raise HarjaxError(f"{model.directory} does not record how long its clips were. Give that as --window.")
    return min(model.lengths.usual_seconds, _LONGEST_WINDOW)


class _Watcher:
    def __init__(self, model: Model, scorer: WindowScorer, footage: Recorded | Streamed, threshold: float) -> None:
        self._model, self._scorer, self._footage, self._fps = model, scorer, footage, model.run.fps
        self._smoother = Smoother(scorer.grid, len(model.classes))
        self._segmenter = Segmenter(model.classes, self._fps, threshold, math.ceil(scorer.grid.length * 0.6))
        self._annotated = self._end = 0  # ticks

    def run(self, paths: WatchPaths, stop: Callable[[], bool]) -> Iterator[Segment]:
        grid, footage, halt, began = self._scorer.grid, self._footage, threading.Event(), time.monotonic()
        note(f"Watching in windows of {grid.length / self._fps:.2f} s, every {grid.hop / self._fps:.2f} s.")
        with ExitStack() as stack:
            files = WatchFiles(paths, self._fps, stack)
            feed = Feed(footage.ticks(self._scorer.prepare, halt), grid, self._fps, footage.is_live, halt)
            stack.enter_context(closing(feed))
            for cell in self._cells(feed, stop):
                if closed := self._segmenter.add(cell):
                    yield self._written(closed, files)
                self._annotate(files, *self._segmenter.settled)
            for closed in self._segmenter.finish(self._end):
                yield self._written(closed, files)
        summary = f"Watched {self._end / self._fps:,.1f} s in {time.monotonic() - began:,.1f} s"
        live = f"; {feed.dropped:,} frames dropped; reopened {footage.reopened} time(s)" if footage.is_live else ""
        note(f"{summary}{live}.")
        if feed.error:
            raise feed.error

    def _cells(self, feed: Feed, stop: Callable[[], bool]) -> Iterator[Cell]:
        grid, done, noted_at, noted = self._scorer.grid, 0, time.monotonic(), 0
        for batch in feed.batches(stop):
            scored = (
                dict(zip(batch.windows, self._scorer(batch.windows, batch.frames), strict=True))
                if batch.windows
                else {}
            )
            yield from (self._smoother.add(scored.get(window)) for window in range(done, batch.upto))
            done = batch.upto
            if feed.dropped > noted and (not noted or time.monotonic() - noted_at > _SECONDS_BETWEEN_NOTES):
                note(f"{feed.dropped:,} frames dropped so far, to keep up with the source.")
                noted_at, noted = time.monotonic(), feed.dropped
        feed.close()
        covered = (done - 1) * grid.hop + grid.length
        self._end = min(feed.ticks, covered + grid.hop) if done else feed.ticks
        if not done and feed.ticks:
            yield self._of_short(feed.ticks, whole=not stop() and not feed.error)
        elif done:
            yield from self._smoother.rest(self._end)

    def _of_short(self, ticks: int, whole: bool) -> Cell:
        """A file shorter than a window is one clip."""
        classes = self._model.classes
        if not whole or self._footage.is_live:
            return Cell(0, ticks, np.zeros(len(classes)), "it ended before a whole window had come")
        answer = self._model.predict(*self._footage.whole())
        return Cell(0, ticks, np.array([answer.probabilities.get(name, 0.0) for name in classes]), answer.reason)

    def _written(self, segment: Segment, files: WatchFiles) -> Segment:
        self._annotate(files, round(segment.end * self._fps), segment.label)
        files.add_segment(segment)
        return segment

    def _annotate(self, files: WatchFiles, end: int, label: str | None) -> None:
        files.add_pictures(self._footage.pictures(self._annotated, end), label)
        self._annotated = max(self._annotated, end)
