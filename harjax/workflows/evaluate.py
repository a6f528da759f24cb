"""A run's score on videos that it has not seen."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harjax.data.index import Index, SkippedVideo, StoredVideo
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
    step: int
    caveats: tuple[str, ...]  # whatever must be said beside the score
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
    dataset = Dataset(_find_own_data(info, directory) if data is None else data)
    index = dataset.index
    is_own = index.fingerprint == info.data.fingerprint
    tested = {(video.name, video.sha256) for video in info.test}
    videos = [video for video in index.videos if not is_own or (video.name, video.sha256) in tested]
    info.require_unseen(videos)
    if unknown := sorted({video.label for video in videos} - set(info.classes)):
        raise HarjaxError(f"{dataset.directory} has classes that this run does not know: {first_few(unknown)}.")

    model = Model(directory, batch_size)
    clips = [model.conform(dataset.clip(video), index.fps) for video in videos]
    predictions = []
    with progress_bar("Scoring", len(videos)) as advance:
        for video, answer in zip(videos, model.predict_clips(clips), strict=True):
            predictions.append(ScoredVideo(video.name, video.label, answer.label, answer.probabilities))
            advance()
    truth = [info.classes.index(video.label) for video in videos]
    probabilities = np.array([list(prediction.probabilities.values()) for prediction in predictions])
    return Evaluation(
        **vars(score(truth, probabilities, info.classes)),
        recipe=info.recipe.name,
        protocol=info.protocol if is_own else OTHER_DATA,
        fold=info.fold if is_own else None,
        step=model.step,
        caveats=tuple(_caveats(model, videos, info.unreadable if is_own else index.skipped)),
        predictions=tuple(predictions),
    )


def _find_own_data(run: Run, directory: Path) -> Path:
    for path in (directory / run.data.relative_path, Path(run.data.absolute_path)):
        if (path / Index.FILE).is_file() and Index.read(path).fingerprint == run.data.fingerprint:
            return path
    raise HarjaxError(
        f"The data that {directory} was trained on is no longer at {run.data.absolute_path}. "
        "Give its place with --data."
    )


def _caveats(model: Model, videos: Sequence[StoredVideo], unreadable: Sequence[SkippedVideo]) -> Iterator[str]:
    if not all(video.group for video in videos):
        yield "Groups are not known: if clips of one recording are in both training and test, this score is inflated."
    if unreadable:
        names = [f"{video.name} ({video.reason})" for video in unreadable]
        yield f"{len(names)} unreadable video(s) are missing from this score: {first_few(names)}."
    if model.step < model.run.steps:
        yield f"The run is unfinished: this is step {model.step} of {model.run.steps}."
