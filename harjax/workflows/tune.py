"""A particle swarm search for a recipe's settings, which never sees the test side."""

import itertools
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harjax.buckets import PathLike, local, publish
from harjax.data.index import VideoInfo
from harjax.data.protocols import make_split
from harjax.data.records import Dataset
from harjax.data.validation import shared_classes, validation_split
from harjax.errors import HarjaxError, changed_values, first_few
from harjax.parallel.hosts import require_one_host
from harjax.progress import note
from harjax.reports.search_plot import plot_search
from harjax.runs.recipe import RecipeWork
from harjax.runs.recipe_files import changed, recipe_text
from harjax.search import swarm
from harjax.search.declared import is_whole, load_search
from harjax.search.space import Search, Trial
from harjax.storage import claim, replacing
from harjax.workflows.flips import with_flip_decided
from harjax.workflows.train import require_unchosen, usable_videos
from harjax.workflows.trials import TrialFailedError, TrialRunner

WINNER, PLOT = "winner.toml", "progress.png"


@dataclass(frozen=True)
class Tuning:
    """The error and the loss are the winner's on the validation videos, which chose it, so they flatter it."""

    recipe: str  # the path of the winning one
    plot: str
    settings: dict[str, Any]
    error: float
    loss: float
    validation_videos: int
    trials: int
    failed: int
    protocol: str
    fold: int


class _Record(RecipeWork):
    """Written again after each trial."""

    FILE = "search.json"
    WORK = "search"

    search: Search
    protocol: str
    fold: int
    data: str  # its fingerprint
    train: tuple[VideoInfo, ...]
    validation: tuple[VideoInfo, ...]
    trials: tuple[Trial, ...] = ()

    def differences(self, other: "_Record") -> list[str]:
        """More iterations carry a search on."""

        def values(record: "_Record") -> dict[str, object]:
            own = {f"search.{key}": getattr(record.search, key) for key in ("particles", "epochs", "seed")}
            return {"--protocol": record.protocol, "--fold": record.fold, **own}

        same_ranges = list(self.search.ranges.items()) == list(other.search.ranges.items())
        found = [
            *(["it was run on other data"] if self.data != other.data else []),
            *([] if same_ranges else ["it had other ranges"]),
            *([f"it had {self.search.iterations} iterations"] if len(self.trials) > other.search.trials else []),
            *self.recipe.differences(other.recipe),
            *changed_values(values(self), values(other)),
        ]
        return found or ([] if self.validation == other.validation else ["it had other validation videos"])


def tune(
    recipe: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    protocol: str | None = None,
    fold: int = 1,
    overrides: Mapping[str, Any] | None = None,
) -> Tuning:
    """Searches the ranges that a recipe declares, on its training side alone. The same call again resumes.

    The arguments are as for `train`, and `overrides` also takes `search.` keys.

    Returns:
        The best `settings`, their validation `error`, and the path of the winning `recipe`, `out`/winner.toml.
    """
    require_one_host("tune")
    out, dataset = local(out), Dataset(data)
    begun = _Record.read_if_there(out)
    base, search = load_search(recipe, overrides or {}, begun)
    usable = usable_videos(base, dataset)
    outer = make_split(usable, protocol, fold)
    require_unchosen(base, outer, dataset)
    split = validation_split(usable, outer, search.seed)
    base = with_flip_decided(base, dataset, split.train, begun)
    record = _Record(
        recipe=base,
        search=search,
        protocol=outer.protocol,
        fold=outer.fold,
        data=dataset.index.fingerprint,
        train=tuple(video.info for video in split.train),
        validation=tuple(video.info for video in split.test),
    )
    with claim(out, _Record.FILE):
        earlier = record.begun_in(out) or record
        note(
            f"Searching {', '.join(search.ranges)} in {search.trials} trials, of which {len(earlier.trials)} are done. "
            f"They train on {len(split.train)} videos and score on {len(split.test)}; "
            f"the {len(outer.test)} test videos ({outer.protocol}, fold {outer.fold}) are not used."
        )
        if unjudged := sorted(set(dataset.index.classes) - shared_classes(split)):
            note(f"These classes are not on both sides, so the search cannot judge them: {first_few(unjudged)}.")
        trials = _search(record, list(earlier.trials), TrialRunner(dataset, split), out)
        plot_search(trials, search, len(split.test), out / PLOT)
        best = min(trials, key=lambda trial: trial.cost)
        if best.error is None or best.loss is None:
            raise HarjaxError(f"Every trial failed, the first because {best.failure}. Narrow the ranges.")
        _write_winner(record, best, out / WINNER)
    return Tuning(
        recipe=str(out / WINNER),
        plot=str(out / PLOT),
        settings=best.settings,
        error=best.error,
        loss=best.loss,
        validation_videos=len(split.test),
        trials=len(trials),
        failed=sum(trial.failure is not None for trial in trials),
        protocol=outer.protocol,
        fold=outer.fold,
    )


def _search(record: _Record, trials: list[Trial], runner: TrialRunner, out: Path) -> list[Trial]:
    """The swarm retraces the `trials` that are done, and adds to them."""
    recipe, search, numbers = record.recipe, record.search, itertools.count(1)
    shorter = {"train.epochs": search.epochs} if search.epochs else {}

    def attempt(settings: dict[str, Any]) -> Trial:
        if same := next((trial for trial in trials if trial.settings == settings), None):
            return same.model_copy(update={"seconds": 0.0})
        start = time.perf_counter()
        try:
            error, loss = runner.run(recipe, shorter | settings)
        except TrialFailedError as failure:
            return Trial(settings=settings, seconds=time.perf_counter() - start, failure=str(failure))
        return Trial(settings=settings, seconds=time.perf_counter() - start, error=error, loss=loss)

    def cost(point: np.ndarray) -> tuple[float, float]:
        if (number := next(numbers)) > len(trials):
            placed = zip(search.ranges.items(), point.tolist(), strict=True)
            trials.append(attempt({key: span.value(place, is_whole(recipe, key)) for (key, span), place in placed}))
            record.model_copy(update={"trials": tuple(trials)}).write(out)
            publish(out)
            note(f"Trial {number}/{search.trials}: {trials[-1]}")
            if number % search.particles == 0 and number < search.trials:
                plot_search(trials, search, len(record.validation), out / PLOT)
        return trials[number - 1].cost

    own_place = np.array([span.place(recipe.settings[key]) for key, span in search.ranges.items()])
    swarm.minimise(cost, own_place, search.particles, search.iterations, search.seed)
    return trials


def _write_winner(record: _Record, best: Trial, path: Path) -> None:
    chosen_by = tuple(dict.fromkeys((*record.recipe.chosen_by, *record.train, *record.validation)))
    description = f"{record.recipe.name}, tuned without the test side of {record.protocol}, fold {record.fold}"
    winner = changed(record.recipe, best.settings | {"description": description})
    with replacing(path) as partial:
        partial.write_text(recipe_text(winner.model_copy(update={"chosen_by": chosen_by})), encoding="utf-8")
