"""A run's score on videos that it has not seen."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harjax.buckets import PathLike, local
from harjax.data.groups import is_known
from harjax.data.index import Index, StoredVideo
from harjax.data.protocols import ALL_DATA, is_leaking
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, first_few
from harjax.inference.model import Model
from harjax.metrics import Scores, score
from harjax.parallel import hosts
from harjax.progress import progress_bar
from harjax.runs.leaks import find_copied_leak, find_copies, find_leak, seen_signatures
from harjax.runs.own_data import find_own_data, find_videos
from harjax.runs.run import Run
from harjax.workflows.report import ScoreFiles

OTHER_DATA = "other-data"


@dataclass(frozen=True)
class ScoredVideo:
    video: str
    truth: str
    label: str | None
    probabilities: dict[str, float]
    windows: int
    correct_windows: int
    reason: str | None = None  # why the method has no answer


@dataclass(frozen=True)
class WindowScores:
    """Each window judged alone. Those of one video are not independent, so there is no interval."""

    accuracy: float
    correct: int
    windows: int
    frames: int  # in a window


@dataclass(frozen=True)
class ChosenVideos:
    dataset: Dataset
    videos: list[StoredVideo]
    is_own: bool  # whether they are the run's test list
    leaking: bool
    missing: dict[str, str]
    caveats: tuple[str, ...]


@dataclass(frozen=True)
class Evaluation(Scores):
    recipe: str
    protocol: str
    fold: int | None
    leaking: bool
    caveats: tuple[str, ...]  # whatever must be said beside the score
    missing: dict[str, str]  # the videos that the score lacks, each with the reason
    unanswered: dict[str, str]  # those that the method had no answer for, and that count as wrong
    by_window: WindowScores
    predictions: tuple[ScoredVideo, ...]


def evaluate(
    run: PathLike,
    data: PathLike | None = None,
    *,
    batch_size: int | None = None,
    report: PathLike | None = None,
    csv: PathLike | None = None,
) -> Evaluation:
    """Scores a run on its test list. It refuses videos that the run has learnt from.

    Args:
        run: A run directory.
        data: The run's dataset if it has moved, or another prepared dataset to score whole.
        batch_size: The number of windows that each device takes at a time.
        report: An HTML page to write.
        csv: A table to write, with a row for each video.

    Returns:
        The `accuracy` with its `interval`, `correct` of `videos`, the `predictions`, and any `caveats`.
    """
    if batch_size is not None and batch_size < 1:
        raise HarjaxError(f"--batch-size must be above 0, not {batch_size}.")
    directory = local(run)
    info = Run.open(directory)
    chosen = choose_videos(info, directory, data)
    files = ScoreFiles.named(report, csv)
    model = Model(directory, batch_size)
    if len(set(hosts.gathered((info.data.fingerprint, model.step, *(video.content for video in chosen.videos))))) > 1:
        raise HarjaxError("The hosts see different runs or data. Give them all the same, finished directories.")
    videos = hosts.own_share(chosen.videos)
    scores, predictions = model.score_prepared(chosen.dataset, videos), []
    with progress_bar("Scoring", len(videos)) as advance:
        for video, parts in zip(videos, scores, strict=True):
            answer = model.prediction(parts)
            guesses = np.concatenate([[-1] if isinstance(part, Exception) else part.argmax(1) for part in parts])
            right = int(np.sum(np.equal(guesses, info.classes.index(video.label))))
            outcome = answer.label, answer.probabilities, len(guesses), right, answer.reason
            predictions.append(ScoredVideo(video.name, video.label, *outcome))
            advance()
    predictions = hosts.joined(predictions)
    result = Evaluation(
        **vars(score_predictions(predictions, info.classes)),
        recipe=info.recipe.name,
        protocol=info.protocol if chosen.is_own else OTHER_DATA,
        fold=info.fold if chosen.is_own else None,
        leaking=chosen.leaking,
        caveats=(*chosen.caveats, *([f"The run is unfinished: {model.unfinished}."] if model.unfinished else [])),
        missing=chosen.missing,
        unanswered={scored.video: scored.reason for scored in predictions if scored.reason},
        by_window=score_windows(predictions, info.recipe.window.frames),
        predictions=tuple(predictions),
    )
    if hosts.is_lead():
        files.write(result, [directory], chosen.dataset, chosen.videos)
    return result


def choose_videos(info: Run, directory: Path, data: PathLike | None) -> ChosenVideos:
    """Refuses any that shaped the run."""
    if data is None and info.protocol == ALL_DATA:
        raise HarjaxError(f"{directory} was trained on all its data, so it has no test list. Give others with --data.")
    dataset = Dataset(find_own_data(info, directory) if data is None else data)
    index = dataset.index.having(*info.streams)
    is_own = info.protocol != ALL_DATA and (data is None or info.data.is_source(index))
    videos, lost = find_videos(info.test, index) if is_own else (list(index.videos), [])
    missing = [*(info.unreadable if is_own else index.skipped), *lost]
    if not videos:
        raise HarjaxError(f"{dataset.directory} has no video to score. {missing[0].name}: {missing[0].reason}.")
    leaking = is_own and is_leaking(info.protocol)
    leaks = tuple(_require_unseen(info, directory, videos, dataset, is_own))
    if unknown := sorted({video.label for video in videos} - set(info.classes)):
        raise HarjaxError(f"{dataset.directory} has classes that this run does not know: {first_few(unknown)}.")
    caveats = (*leaks, *_caveats(info, index, videos, leaking), *(info.data.caveats if is_own else index.caveats))
    return ChosenVideos(dataset, videos, is_own, leaking, {video.name: video.reason for video in missing}, caveats)


def _require_unseen(
    run: Run, directory: Path, videos: Sequence[StoredVideo], dataset: Dataset, is_own: bool
) -> Iterator[str]:
    """Refuses to score what the run has learnt from. Gives caveats on leaks that it cannot refuse or rule out."""
    signatures = functools.cache(lambda: seen_signatures(run, directory))
    own_leak = functools.partial(find_leak, run.seen, videos, dataset.index, run.protocol, run.fold)
    if is_own:
        leak = own_leak(as_spelt=run.recipe.has_old_defaults)
    else:
        leak = find_leak(run.seen, videos, dataset.index) or find_copied_leak(run.seen, signatures, videos, dataset)
    if leak:
        inherited = f" That counts all that shaped {run.parent.path}, which it began from." if run.parent else ""
        chosen = " That counts the videos that chose its settings." if run.recipe.chosen_by else ""
        raise HarjaxError(f"Refusing to score: {leak}.{inherited}{chosen}")
    # A published fold may hold copies, and so may one from before format version 3.
    if is_own and (copies := find_copies(run.seen, signatures, videos, dataset)):
        names = first_few(copies, 10)
        yield f"{len(copies)} test video(s) are copies of training videos, which inflates this score: {names}."
    if is_own and run.recipe.has_old_defaults and (respelt := own_leak()):
        yield f"This score is inflated: {respelt}, under another spelling."
    here = {video.content for video in dataset.index.videos}
    if unsigned := [v for v in run.seen if v.content not in here and v.content_key not in signatures()]:
        yield f"The run cannot recognise re-encoded copies of {len(unsigned)} of the videos that shaped it."


def score_predictions(predictions: Sequence[ScoredVideo], classes: Sequence[str]) -> Scores:
    truth = [classes.index(prediction.truth) for prediction in predictions]
    rows = [[prediction.probabilities.get(name, 0) for name in classes] for prediction in predictions]
    return score(truth, np.array(rows), classes)


def score_windows(predictions: Sequence[ScoredVideo], frames: int) -> WindowScores:
    correct = sum(prediction.correct_windows for prediction in predictions)
    windows = sum(prediction.windows for prediction in predictions)
    return WindowScores(correct / windows, correct, windows, frames)


def _caveats(run: Run, index: Index, videos: Sequence[StoredVideo], leaking: bool) -> Iterator[str]:
    if leaking:
        yield "A random split leaks: clips of one recording stand on both sides. Use it only to compare with papers."
    elif not all(video.group for video in videos):
        yield "Groups are not known: if clips of one recording are in both training and test, this score is inflated."
    elif not all(is_known(video.group) for video in (*videos, *run.train)):
        yield "Groups are not known: if one person or scene is in both training and test, this score is inflated."
    if unlearnt := sorted({video.label for video in videos} - {video.label for video in run.seen}):
        yield f"The run has learnt from no video of {first_few(unlearnt)}."
    if index.fps < 0.8 * run.fps or index.short_side < run.short_side:
        yield f"The records are coarser than the run's --fps {run.fps:g} --short-side {run.short_side}."
    labels = {(video.content, video.label) for video in index.videos}
    if relabelled := [video.name for video in videos if (video.content, video.label) not in labels]:
        yield f"Scored by the run's own labels, which the dataset has since changed: {first_few(relabelled)}."
    for stream in sorted({video.first_of(run.streams) for video in videos} - {"frames"}):
        yield f"The method saw the supplied {'silhouettes' if stream == 'masks' else stream}, not the footage."
