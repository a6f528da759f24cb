"""Runs side by side, on the same videos."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

from harjax.buckets import PathLike, local
from harjax.data.index import StoredVideo
from harjax.data.records import PreparedClip
from harjax.errors import HarjaxError
from harjax.inference.model import Model
from harjax.parallel.mesh import DataMesh
from harjax.progress import note
from harjax.reports.page import Content, bar, notes, table, tag, write_page
from harjax.runs.run import Run
from harjax.video.clips import ArrayClip
from harjax.workflows.crossval import fold_runs, pool
from harjax.workflows.evaluate import ChosenVideos, Evaluation, choose_videos, evaluate
from harjax.workflows.outputs import output_path
from harjax.workflows.report import HTML_SUFFIXES, remarks

_TIMED_FRAMES, _TIMED_SECONDS = 300, 1.0


@dataclass(frozen=True)
class ComparedRun:
    run: str
    recipe: str
    protocol: str
    accuracy: float
    correct: int
    interval: tuple[float, float]
    p_value: float | None  # that it is as good as the first, by McNemar's exact test
    parameters: int  # all stored numbers that it needs to answer, with any pretrained weights and gallery
    clip_seconds: float  # to label one test video from frames in memory

    def cells(self, videos: int, accuracy: Any) -> list[Any]:
        """Its row of a table, with the `accuracy` as that table shows it."""
        p_value = "-" if self.p_value is None else f"{self.p_value:.2g}"
        costs = f"{self.parameters / 1e6:,.2f} M", f"{1000 * self.clip_seconds:,.0f} ms"
        return [self.run, self.recipe, self.protocol, f"{self.correct}/{videos}", accuracy, p_value, *costs]


@dataclass(frozen=True)
class Comparison:
    videos: int
    device: str
    runs: tuple[ComparedRun, ...]  # best first
    caveats: tuple[str, ...]


def compare(runs: Sequence[PathLike], out: PathLike | None = None, *, data: PathLike | None = None) -> Comparison:
    """Ranks runs, or `crossval` directories, that are scored on the same videos, and writes the page `out`."""
    path = None if out is None else output_path(out, "--out", HTML_SUFFIXES)
    if len({Path(run).resolve() for run in runs}) < max(2, len(runs)):
        raise HarjaxError("A comparison needs two runs or more, each named once.")
    folds = [fold_runs(directory) or [directory] for directory in map(local, runs)]
    chosen = [[choose_videos(Run.open(fold), fold, data) for fold in each] for each in folds]
    if any(len(each) > 1 and not each[0].is_own for each in chosen):
        raise HarjaxError("On other data, each fold of a cross-validation is a model of its own. Name the folds.")
    tested = [[(_content(video), video.label) for fold in each for video in fold.videos] for each in chosen]
    for run, videos in zip(runs, tested, strict=True):
        if sorted(videos) != sorted(tested[0]):
            raise HarjaxError(
                f"Refusing to rank: {runs[0]} is scored on {len(tested[0])} videos and {run} on {len(videos)}, and "
                f"they share {len(set(videos) & set(tested[0]))} under the same label. Train them on the same data, "
                "protocol and fold, or score both on other videos with --data."
            )

    results = [_pooled([evaluate(fold, data) for fold in each]) for each in folds]
    is_right = [
        np.array([each.label == each.truth for each in result.predictions])[
            sorted(range(len(videos)), key=videos.__getitem__)
        ]
        for result, videos in zip(results, tested, strict=True)
    ]
    order = sorted(range(len(runs)), key=lambda number: -results[number].accuracy)
    timed, rows = min(tested[0])[0], []
    note("Timing each on one video.")
    for number in order:
        result = results[number]
        fold = next(n for n, each in enumerate(chosen[number]) if timed in map(_content, each.videos))
        model = Model(folds[number][fold])
        p_value = None if number == order[0] else mcnemar(is_right[order[0]], is_right[number])
        facts = result.recipe, result.protocol, result.accuracy, result.correct, result.interval, p_value
        rows.append(
            ComparedRun(os.fspath(runs[number]), *facts, model.size, _seconds(model, chosen[number][fold], timed))
        )
    comparison = Comparison(results[0].videos, str(DataMesh()), tuple(rows), _caveats(runs, results))
    if path:
        title = f"{len(runs)} runs on the same {comparison.videos} videos"
        write_page(path, title, *_page(comparison, [results[n] for n in order]))
    return comparison


def mcnemar(first: np.ndarray, second: np.ndarray) -> float:
    """From which videos each got right. Only those on which they differ tell anything."""
    differing = int(np.sum(first != second))
    return float(binomtest(int(np.sum(first & ~second)), differing).pvalue) if differing else 1.0


def _pooled(folds: list[Evaluation]) -> Evaluation:
    return pool(folds, {name: why for fold in folds for name, why in fold.missing.items()}, len(folds))


def _content(video: StoredVideo) -> str:
    return repr(video.content)


def _seconds(model: Model, chosen: ChosenVideos, content: str) -> float:
    video, run = next(video for video in chosen.videos if _content(video) == content), model.run
    stored = PreparedClip(chosen.dataset, video, run.streams, run.fps, run.short_side)
    clip = ArrayClip(list(stored.read(range(min(len(stored), _TIMED_FRAMES)))))
    model.predict_clip(clip, stored.stream)  # compiles
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < _TIMED_SECONDS:
        model.predict_clip(clip, stored.stream)
        count += 1
    return (time.perf_counter() - start) / count


def _caveats(runs: Sequence[PathLike], results: Sequence[Evaluation]) -> tuple[str, ...]:
    said_of: dict[str, list[str]] = {}
    for run, result in zip(runs, results, strict=True):
        for remark in remarks(result):
            said_of.setdefault(remark, []).append(os.fspath(run))
    return tuple(remark if len(of) == len(runs) else f"{', '.join(of)}: {remark}" for remark, of in said_of.items())


def _page(comparison: Comparison, results: Sequence[Evaluation]) -> Iterator[Content]:
    yield notes(comparison.caveats)
    yield table(
        ["Run", "Recipe", "Protocol", "Right", "Accuracy, with its 95% interval", "p", "Size", "A clip takes"],
        (row.cells(comparison.videos, bar(row.accuracy, row.interval)) for row in comparison.runs),
    )
    yield tag(
        "p",
        "p is McNemar's exact test against the first run: above 0.05, these videos cannot tell the two apart. "
        "Size counts the numbers in its networks and its classifier. The time is for one test video, from frames in "
        f"memory, on {comparison.device}. The best of several test scores flatters its run.",
        class_="aside",
    )
    yield tag("h2", "Recall by class")
    classes = [name for name, row in results[0].per_class.items() if row.videos]
    rows = ([name, *(bar(result.per_class[name].recall) for result in results)] for name in classes)
    yield table(["Class", *(row.run for row in comparison.runs)], rows)
