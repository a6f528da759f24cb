"""Classifiers on a network that has trained: its own, another in a new run, or the paper's five in a table."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harjax.buckets import PathLike, local
from harjax.data.index import StoredVideo
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, first_few
from harjax.inference.model import Model
from harjax.metrics import score
from harjax.pipeline.embeddings import EmbeddedClip
from harjax.progress import note
from harjax.runs.classifier_file import FILE, discard_if_damaged, write_classifier
from harjax.runs.leaks import keep_signatures, seen_signatures
from harjax.runs.own_data import find_own_data, find_videos
from harjax.runs.recipe_files import changed
from harjax.runs.run import Run
from harjax.storage import claim
from harjax.training.checkpoints import latest_step, set_aside_damaged
from harjax.workflows.evaluate import choose_videos

# The hidden layers of the five networks that Jadoon and others (2025) compare.
PAPER_NETWORKS = {"narrow": (10,), "medium": (25,), "wide": (100,), "bilayered": (10, 10), "trilayered": (10, 10, 10)}


@dataclass(frozen=True)
class ClassifierScore:
    name: str
    widths: tuple[int, ...]
    accuracy: float
    correct: int
    window_accuracy: float
    false_negative_rate: float  # of the windows, as the mean over classes
    fit_seconds: float | None
    predict_seconds: float | None


@dataclass(frozen=True)
class ClassifierTable:
    recipe: str
    protocol: str
    fold: int
    videos: int
    windows: int
    frames_per_window: int
    missing: dict[str, str]
    caveats: tuple[str, ...]
    classifiers: tuple[ClassifierScore, ...]


def finish_classifier(directory: Path, dataset: Dataset) -> None:
    """Fits the classifier of a run's recipe, unless it has none or has it already."""
    settings = Run.open(directory).recipe.classifier
    if not settings.is_absent and not (directory / FILE).exists():
        model = _finished(directory)
        note(f"Fitting the classifier to {len(model.run.train)} training videos.")
        training = model.training_set(dataset, _training_videos(model.run, dataset))
        write_classifier(directory, settings.fit_clips(training))


def refit(run: PathLike, out: PathLike, *, data: PathLike | None = None, overrides: Mapping[str, Any]) -> Path:
    """Copies a finished `run` to `out` with another classifier, and returns that path. The same call again resumes.

    `overrides` has only `classifier.` keys. `data` is the run's dataset, if it has moved.
    """
    source, out = local(run), local(out)
    if not overrides or any(not key.startswith("classifier.") for key in overrides):
        raise HarjaxError("refit changes the classifier's keys and no others, as --set 'classifier.widths=[25]'.")
    old = _finished(source).run
    dataset = Dataset(find_own_data(old, source) if data is None else data)
    _training_videos(old, dataset)
    recipe = changed(old.recipe, overrides).pinned(old.recipe)
    recipe = recipe.model_copy(update={"has_old_defaults": old.recipe.has_old_defaults})  # as it keeps the old fold
    new = old.model_copy(update={"recipe": recipe, "data": old.data.at(dataset.directory, out)})
    with claim(out, Run.FILE):
        new.write_or_match(out)
        set_aside_damaged(out)
        discard_if_damaged(out)
        keep_signatures(new, out, lambda: seen_signatures(old, source) or dataset.signatures)
        if old.recipe.trains and not latest_step(out):
            shutil.copyfile(source / "metrics.jsonl", out / "metrics.jsonl")
            partial = out / "checkpoints.partial"
            shutil.copytree(source / "checkpoints" / str(old.steps), partial / str(old.steps), dirs_exist_ok=True)
            partial.replace(out / "checkpoints")
        finish_classifier(out, dataset)
    return out


def classifier_table(run: PathLike, data: PathLike | None = None) -> ClassifierTable:
    """Fits the five shallow networks on a run's training side, and scores them and its head on its test list."""
    model = _finished(local(run))
    info, classes = model.run, len(model.classes)
    if not info.test:
        raise HarjaxError(f"{run} was trained on all its data, so it has no test list.")
    chosen = choose_videos(info, model.directory, data)
    training_videos = _training_videos(info, chosen.dataset)
    note(f"Embedding {len(training_videos)} training and {len(chosen.videos)} test videos.")
    training = model.training_set(chosen.dataset, training_videos)
    test = list(model.embedder(model.inputs_of(chosen.dataset, chosen.videos)))
    truth = [model.classes.index(video.label) for video in chosen.videos]
    answered = [clip for clip in test if isinstance(clip, EmbeddedClip)]
    if not answered:
        raise HarjaxError(f"No test video of {run} gives its method anything to go on.")
    counts = [len(clip.rows) if isinstance(clip, EmbeddedClip) else 1 for clip in test]
    is_answered = np.repeat([isinstance(clip, EmbeddedClip) for clip in test], counts)

    def row(name: str, widths: tuple[int, ...], probabilities: np.ndarray, *seconds: float | None) -> ClassifierScore:
        by_window = np.zeros((sum(counts), classes))
        by_window[is_answered] = probabilities
        videos = score(truth, np.add.reduceat(by_window, np.cumsum(counts) - counts), model.classes)
        windows = score(np.repeat(truth, counts).tolist(), by_window, model.classes)
        missed = float(np.mean([1 - each.recall for each in windows.per_class.values() if each.videos]))
        return ClassifierScore(name, widths, videos.accuracy, videos.correct, windows.accuracy, missed, *seconds)

    embeddings, of_head = (
        np.concatenate(each) for each in zip(*((c.rows, c.head_probabilities) for c in answered), strict=True)
    )
    rows = [row("softmax", (), of_head, None, None)] if info.recipe.trains else []
    for name, widths in PAPER_NETWORKS.items():
        settings = changed(info.recipe, {"classifier.kind": "shallow", "classifier.widths": widths}).classifier
        start = time.perf_counter()
        params = settings.fit_clips(training)
        fit_seconds = time.perf_counter() - start
        settings.probabilities(params, embeddings, classes)  # compiles
        start = time.perf_counter()
        probabilities = settings.probabilities(params, embeddings, classes)
        rows.append(row(name, widths, probabilities, fit_seconds, time.perf_counter() - start))
    return ClassifierTable(
        recipe=info.recipe.name,
        protocol=info.protocol,
        fold=info.fold,
        videos=len(chosen.videos),
        windows=sum(counts),
        frames_per_window=info.recipe.window.frames,
        missing=chosen.missing,
        caveats=(*chosen.caveats, "These are test scores: the best of them is inflated. Choose with `harjax tune`."),
        classifiers=tuple(rows),
    )


def _finished(directory: Path) -> Model:
    model = Model(directory)
    if model.step < model.run.steps:
        raise HarjaxError(f"{directory} is unfinished. Run its `harjax train` command to go on.")
    return model


def _training_videos(run: Run, dataset: Dataset) -> list[StoredVideo]:
    videos, missing = find_videos(run.train, dataset.index.having(*run.streams))
    if missing:
        names = first_few([video.name for video in missing])
        raise HarjaxError(f"{dataset.directory} lacks {len(missing)} of the videos that the run trained on: {names}.")
    return videos
