"""Every fold of a protocol, trained and scored."""

import functools
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harjax.buckets import PathLike, local
from harjax.data.protocols import ALL_DATA, make_splits
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, changed_values
from harjax.parallel.hosts import require_one_host
from harjax.progress import note
from harjax.runs.recipe import RecipeWork
from harjax.runs.recipe_files import load_recipe
from harjax.runs.run import Run
from harjax.storage import claim
from harjax.training.checkpoints import latest_sound_step
from harjax.video.frame_names import natural_order
from harjax.workflows.evaluate import Evaluation, evaluate, score_predictions, score_windows
from harjax.workflows.report import ScoreFiles
from harjax.workflows.train import require_unchosen, set_up, train_split, usable_videos
from harjax.workflows.warm_start import WarmStart


@dataclass(frozen=True)
class FoldScore:
    fold: int
    accuracy: float
    correct: int
    videos: int


@dataclass(frozen=True)
class CrossValidation(Evaluation):
    """The inherited fields are pooled over the folds."""

    folds: tuple[FoldScore, ...]
    mean_accuracy: float
    deviation: float | None  # of the folds' accuracies


class _Study(RecipeWork):
    """What the folds in a directory have in common."""

    FILE = "crossval.json"
    WORK = "cross-validation"

    protocol: str
    data: str  # its fingerprint
    parent: str | None  # the SHA-256 of the weights that each fold starts from

    def differences(self, other: "_Study") -> list[str]:
        return [
            *(["it was run on other data"] if self.data != other.data else []),
            *(["its --from differed"] if self.parent != other.parent else []),
            *self.recipe.differences(other.recipe),
            *changed_values({"--protocol": self.protocol}, {"--protocol": other.protocol}),
        ]


def crossval(
    recipe: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    protocol: str | None = None,
    start_from: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    report: PathLike | None = None,
    csv: PathLike | None = None,
) -> CrossValidation:
    """Trains and scores each fold, in `out`/fold1, `out`/fold2 and so on. The same call again resumes.

    `report` and `csv` are as for `evaluate`, and the other arguments as for `train`.

    Returns:
        The fields of `evaluate`'s result, pooled over the folds, with `folds`, `mean_accuracy` and `deviation`.
    """
    require_one_host("crossval")
    out = local(out)
    earlier = _Study.read_if_there(out)
    resolved, dataset = load_recipe(recipe, overrides, earlier), Dataset(data)
    splits = make_splits(usable_videos(resolved, dataset), protocol)
    usable = [split for split in splits if not split.problem]
    if not usable or splits[0].protocol == ALL_DATA:
        problem = splits[0].problem or "has no test videos"
        raise HarjaxError(f"No fold of protocol {splits[0].protocol} can be scored: fold 1 {problem}.")
    origin = None if start_from is None else local(start_from)
    # Folds that have weights of their own resume whatever has become of their parent.
    all_begun = earlier and earlier.parent and all(latest_sound_step(out / f"fold{split.fold}") for split in usable)
    warm_start = WarmStart(origin) if origin and not all_begun else None
    resolved = resolved.pinned(*(source.recipe for source in (earlier, warm_start) if source))
    for split in usable:
        require_unchosen(resolved, split, dataset)
        if warm_start:
            warm_start.check(resolved, split, dataset)
    parent = warm_start.record.sha256 if warm_start else earlier.parent if earlier and origin else None
    study = _Study(recipe=resolved, protocol=splits[0].protocol, data=dataset.index.fingerprint, parent=parent)

    results, runs = [], [out / f"fold{split.fold}" for split in usable]
    with claim(out, _Study.FILE):
        study.write_or_match(out)
        files = ScoreFiles.named(report, csv)
        # The folds' recipes are the same, unless their training sides decide the flips differently.
        shared = functools.lru_cache(1)(lambda recipe: set_up(recipe, dataset, usable))
        for split, run in zip(usable, runs, strict=True):
            result = evaluate(train_split(resolved, dataset, split, run, origin, shared=shared), data)
            note(f"Fold {split.fold} of {len(splits)}: {result.correct}/{result.videos} right ({result.protocol}).")
            results.append(result)

    # A fold with no test videos takes nothing from the score, but one that cannot be trained does.
    lost = {video.name: video.reason for split in splits for video in split.unreadable}
    lost |= {video.name: f"its fold {split.problem}" for split in splits if split.problem for video in split.test}
    pooled = pool(results, lost, len(splits))
    files.write(pooled, runs, dataset, dataset.index.videos, results)
    return pooled


def fold_runs(directory: Path) -> list[Path]:
    """The runs in a cross-validation's directory, and none for any other."""
    runs = directory.glob(f"fold*/{Run.FILE}") if (directory / _Study.FILE).is_file() else []
    return sorted((run.parent for run in runs), key=lambda run: natural_order(run.name))


def pool(results: list[Evaluation], missing: dict[str, str], folds: int) -> CrossValidation:
    first = results[0]
    predictions = tuple(prediction for result in results for prediction in result.predictions)
    accuracies = [result.accuracy for result in results]
    caveats = list(dict.fromkeys(caveat for result in results for caveat in result.caveats))
    if len(results) < folds:
        caveats.append(f"Only {len(results)} of the {folds} folds have both training and test videos in this data.")
    if len({prediction.video for prediction in predictions}) < len(predictions):
        caveats.append("Some videos are tested in several folds, so the pooled interval is too narrow.")
    return CrossValidation(
        **vars(score_predictions(predictions, first.classes)),
        recipe=first.recipe,
        protocol=first.protocol,
        fold=None,
        leaking=first.leaking,
        caveats=tuple(caveats),
        missing=missing,
        unanswered={name: why for result in results for name, why in result.unanswered.items()},
        by_window=score_windows(predictions, first.by_window.frames),
        predictions=predictions,
        folds=tuple(FoldScore(result.fold or 1, result.accuracy, result.correct, result.videos) for result in results),
        mean_accuracy=statistics.mean(accuracies),
        deviation=statistics.stdev(accuracies) if len(accuracies) > 1 else None,
    )
