"""A run's score on videos that it has not seen."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harjax.data.index import Index, SkippedVideo, StoredVideo, VideoInfo
from harjax.data.protocols import ALL_DATA, is_leaking
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, first_few
from harjax.inference.model import Model
from harjax.metrics import Scores, score
from harjax.progress import progress_bar
from harjax.run import Run

OTHER_DATA = "other-data"


@dataclass(frozen=True)
class ScoredVideo:
    video: str
    truth: str
    label: str
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Evaluation(Scores):
    recipe: str
    protocol: str
    fold: int | None
    leaking: bool
    caveats: tuple[str, ...]  # whatever must be said beside the score
    missing: dict[str, str]  # the videos that the score lacks, each with the reason
    predictions: tuple[ScoredVideo, ...]


def evaluate(
    run: str | os.PathLike[str], data: str | os.PathLike[str] | None = None, *, batch_size: int | None = None
) -> Evaluation:
    """Scores a run on its test list, or on every video of `data` if that is another dataset.

    `batch_size` is the number of windows that each device takes at a time.
    """
    if batch_size is not None and batch_size < 1:
        raise HarjaxError(f"--batch-size must be above 0, not {batch_size}.")
    directory = Path(run)
    info = Run.open(directory)
    if data is None and info.protocol == ALL_DATA:
        raise HarjaxError(f"{directory} was trained on all its data, so it has no test list. Give others with --data.")
    dataset = Dataset(_find_own_data(info, directory) if data is None else data)
    index = dataset.index.having(info.stream)
    is_own = info.protocol != ALL_DATA and (data is None or info.data.is_source(index))
    videos, missing = _test_list(info, index) if is_own else (list(index.videos), list(index.skipped))
    if not videos:
        raise HarjaxError(f"{dataset.directory} has no video to score. {missing[0].name}: {missing[0].reason}.")
    leaking = is_own and is_leaking(info.protocol)
    info.require_unseen(videos, index, leaking)
    if unknown := sorted({video.label for video in videos} - set(info.classes)):
        raise HarjaxError(f"{dataset.directory} has classes that this run does not know: {first_few(unknown)}.")

    model = Model(directory, batch_size)
    answers, predictions = model.predict_prepared(dataset, videos), []
    with progress_bar("Scoring", len(videos)) as advance:
        for video, answer in zip(videos, answers, strict=True):
            predictions.append(ScoredVideo(video.name, video.label, answer.label, answer.probabilities))
            advance()
    return Evaluation(
        **vars(score_predictions(predictions, info.classes)),
        recipe=info.recipe.name,
        protocol=info.protocol if is_own else OTHER_DATA,
        fold=info.fold if is_own else None,
        leaking=leaking,
        caveats=(*_caveats(model, index, videos, leaking), *(info.data.caveats if is_own else index.caveats)),
        missing={video.name: video.reason for video in missing},
        predictions=tuple(predictions),
    )


def score_predictions(predictions: Sequence[ScoredVideo], classes: Sequence[str]) -> Scores:
    truth = [classes.index(prediction.truth) for prediction in predictions]
    return score(truth, np.array([list(prediction.probabilities.values()) for prediction in predictions]), classes)


def _find_own_data(run: Run, directory: Path) -> Path:
    """Prefers a dataset that the run's descends from. One made anew in its place may still hold the test videos."""
    places = (directory / run.data.relative_path, Path(run.data.absolute_path))
    if datasets := [path for path in places if (path / Index.FILE).is_file()]:
        return max(datasets, key=lambda path: run.data.is_source(Index.read(path)))
    raise HarjaxError(
        f"The data that {directory} was trained on is no longer at {run.data.absolute_path}. Name it with --data."
    )


def _test_list(run: Run, index: Index) -> tuple[list[StoredVideo], list[SkippedVideo]]:
    """Finds the run's test videos by content. They keep the names and labels that the run gave them."""
    stored = {video.content: video for video in index.videos}
    found, missing = [], list(run.unreadable)
    for video in run.test:
        if now := stored.get(video.content):
            found.append(now.model_copy(update={"name": video.name, "label": video.label}))
        else:
            missing.append(SkippedVideo(**video.model_dump(), reason="it has changed or left the dataset"))
    return found, missing


def _caveats(model: Model, index: Index, videos: Sequence[VideoInfo], leaking: bool) -> Iterator[str]:
    if leaking:
        yield "A random split leaks: clips of one recording stand on both sides. Use it only to compare with papers."
    elif not all(video.group for video in videos):
        yield "Groups are not known: if clips of one recording are in both training and test, this score is inflated."
    if index.fps < 0.8 * model.run.fps or index.short_side < model.run.short_side:
        yield f"The records are coarser than the run's --fps {model.run.fps:g} --short-side {model.run.short_side}."
    labels = {(video.content, video.label) for video in index.videos}
    if relabelled := [video.name for video in videos if (video.content, video.label) not in labels]:
        yield f"Scored by the run's own labels, which the dataset has since changed: {first_few(relabelled)}."
    if model.run.stream == "masks":
        yield "The network saw the supplied silhouettes, not the footage."
    if model.step < model.run.steps:
        yield f"The run is unfinished: this is step {model.step} of {model.run.steps}."
