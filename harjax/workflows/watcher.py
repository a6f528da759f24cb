"""The loop of `watch`: from a source's ticks to segments, and to the files that hold them."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from harjax.inference.model import Model
from harjax.progress import note
from harjax.reports.watch_files import LEAST_GAP_SECONDS, WatchFiles
from harjax.watching.feed import Feed, Ticks
from harjax.watching.scoring import WindowScorer
from harjax.watching.segments import Cell, Segment, Segmenter, Smoother
from harjax.watching.sources import Recorded, Streamed
from harjax.watching.stretches import NOT_STARTED, Gap, Stretch, split_at_gaps

_SECONDS_BETWEEN_NOTES = 30


class Watcher:
    def __init__(self, model: Model, scorer: WindowScorer, footage: Recorded | Streamed, threshold: float) -> None:
        self._model, self._scorer, self._footage, self._fps = model, scorer, footage, model.run.fps
        self._threshold, self._halt = threshold, threading.Event()
        self._annotated = self._end = self._dropped = 0  # ticks
        self._reported = 0.0  # the last segment's end
        self._error: BaseException | None = None

    def run(self, paths: list[Path | None], stop: Callable[[], bool]) -> Iterator[Segment]:
        grid, footage, began = self._scorer.grid, self._footage, time.monotonic()
        note(f"Watching in windows of {grid.length / self._fps:.2f} s, every {grid.hop / self._fps:.2f} s.")
        ticks = footage.ticks(self._scorer.prepare, self._halt)
        with ExitStack() as stack:
            files = WatchFiles(paths, self._fps, stack)
            # The feed itself passes over a live source's outages, as it must not wait for them.
            for part in [Stretch(0, cast(Ticks, ticks))] if footage.is_live else split_at_gaps(ticks):
                with closing(self._of_gap(part) if isinstance(part, Gap) else self._of(part, files, stop)) as segments:
                    for segment in segments:
                        files.add_segment(tiled := replace(segment, start=self._reported))
                        self._reported = segment.end
                        yield tiled
                if self._error or stop():
                    break
        summary = f"Watched {self._end / self._fps:,.1f} s in {time.monotonic() - began:,.1f} s"
        live = f"; {self._dropped:,} frames dropped; reopened {footage.reopened} time(s)" if footage.is_live else ""
        note(f"{summary}{live}.")
        if self._error:
            raise self._error

    def _of_gap(self, gap: Gap) -> Generator[Segment, None, None]:
        self._annotated = self._end = gap.end
        # Sound often starts a moment before the pictures, and that moment goes to the first segment.
        if gap.reason != NOT_STARTED or gap.end >= LEAST_GAP_SECONDS * self._fps:
            yield Segment(round(gap.start / self._fps, 3), round(gap.end / self._fps, 3), None, 0.0, gap.reason, {})

    def _of(self, stretch: Stretch, files: WatchFiles, stop: Callable[[], bool]) -> Generator[Segment, None, None]:
        grid, is_live = self._scorer.grid, self._footage.is_live
        segmenter = Segmenter(self._model.classes, self._fps, self._threshold, math.ceil(grid.length * 0.6))
        halt = self._halt if is_live else threading.Event()  # a file goes on after this stretch
        with closing(Feed(stretch.ticks, grid, self._fps, is_live, halt)) as feed:
            for cell in self._cells(feed, stretch.start, stop):
                if closed := segmenter.add(cell):
                    self._annotate(files, round(closed.end * self._fps), closed.label)
                    yield closed
                self._annotate(files, *segmenter.settled)
        self._dropped, self._error = feed.dropped, feed.error
        for closed in segmenter.finish(self._end):
            self._annotate(files, round(closed.end * self._fps), closed.label)
            yield closed

    def _cells(self, feed: Feed, start: int, stop: Callable[[], bool]) -> Iterator[Cell]:
        grid, done, noted_at, noted = self._scorer.grid, 0, time.monotonic(), 0
        smoother = Smoother(grid, len(self._model.classes), start)
        self._scorer.forget()
        for batch in feed.batches(stop):
            answers = self._scorer(batch.windows, batch.frames) if batch.windows else []
            scored = dict(zip(batch.windows, answers, strict=True))
            yield from (smoother.add(scored.get(window)) for window in range(done, batch.upto))
            done = batch.upto
            if feed.dropped > noted and (not noted or time.monotonic() - noted_at > _SECONDS_BETWEEN_NOTES):
                note(f"{feed.dropped:,} frames dropped so far, to keep up with the source.")
                noted_at, noted = time.monotonic(), feed.dropped
        feed.close()
        self._end = start + (min(feed.ticks, done * grid.hop + grid.length) if done else feed.ticks)
        if done:
            yield from smoother.rest(self._end)
        elif feed.ticks:
            yield self._of_short(start, self._end, whole=not stop() and not feed.error)

    def _of_short(self, start: int, end: int, whole: bool) -> Cell:
        """A stretch that is shorter than a window is one clip."""
        classes = self._model.classes
        if not whole or self._footage.is_live:
            return Cell(start, end, np.zeros(len(classes)), "it ended before a whole window had come")
        answer = self._model.predict(self._footage.frames(start, end))
        return Cell(start, end, np.array([answer.probabilities.get(name, 0.0) for name in classes]), answer.reason)

    def _annotate(self, files: WatchFiles, end: int, label: str | None) -> None:
        files.add_pictures(self._footage.pictures(self._annotated, end), label)
        self._annotated = max(self._annotated, end)
