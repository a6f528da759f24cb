"""How far several models' scores lie apart."""

import math
import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harjax.buckets import PathLike, local
from harjax.errors import HarjaxError
from harjax.runs.run import Run
from harjax.workflows.evaluate import evaluate


@dataclass(frozen=True)
class ModelScore:
    run: str
    recipe: str
    accuracy: float
    correct: int


@dataclass(frozen=True)
class Spread:
    protocol: str
    videos: int
    models: tuple[ModelScore, ...]
    mean: float
    deviation: float
    spread: float  # 1.96 deviations over the root of the number of models
    caveats: tuple[str, ...]


def spread(runs: Sequence[PathLike], data: PathLike | None = None) -> Spread:
    """Scores runs that share a test list. Their spread says how models differ, not how sure any one score is."""
    if len({Path(run).resolve() for run in runs}) < max(2, len(runs)):
        raise HarjaxError("A spread needs two runs or more, each named once.")
    tests = [{(video.content, video.label) for video in Run.open(local(run)).test} for run in runs]
    _require_alike(runs, tests)
    results = [evaluate(run, data) for run in runs]
    _require_alike(runs, [{scored.video for scored in result.predictions} for result in results])
    accuracies = [result.accuracy for result in results]
    caveats = dict.fromkeys(caveat for result in results for caveat in result.caveats)
    missing = [f"{len(results[0].missing)} video(s) could not be scored."] if results[0].missing else []
    return Spread(
        protocol=", ".join(dict.fromkeys(result.protocol for result in results)),
        videos=results[0].videos,
        models=tuple(
            ModelScore(os.fspath(run), result.recipe, result.accuracy, result.correct)
            for run, result in zip(runs, results, strict=True)
        ),
        mean=statistics.mean(accuracies),
        deviation=statistics.stdev(accuracies),
        spread=spread_across_models(accuracies),
        caveats=(*missing, *caveats),
    )


def spread_across_models(accuracies: Sequence[float]) -> float:
    return 1.96 * statistics.stdev(accuracies) / math.sqrt(len(accuracies))


def _require_alike(runs: Sequence[PathLike], videos: Sequence[object]) -> None:
    for run, its in zip(runs, videos, strict=True):
        if its != videos[0]:
            raise HarjaxError(f"{runs[0]} and {run} are tested on different videos, so their scores do not compare.")
