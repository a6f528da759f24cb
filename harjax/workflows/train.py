"""A recipe and a prepared dataset to a run."""

import functools
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from harjax.buckets import PathLike, local
from harjax.cache_folder import with_addresses
from harjax.data.index import Index
from harjax.data.protocols import ALL_DATA, Split, make_split
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, first_few
from harjax.inference.parts import longest_whole
from harjax.parallel import hosts
from harjax.progress import note
from harjax.runs import classifier_file
from harjax.runs.leaks import find_copied_leak, find_leak, keep_signatures
from harjax.runs.recipe import Recipe
from harjax.runs.recipe_files import load_recipe
from harjax.runs.run import DataReference, Parent, Run
from harjax.storage import claim
from harjax.training.checkpoints import latest_sound_step, latest_step, set_aside_damaged
from harjax.training.loop import Checkpointing
from harjax.training.trainer import Trainer
from harjax.workflows.flips import with_flip_decided
from harjax.workflows.refit import finish_classifier
from harjax.workflows.training_data import TrainingData
from harjax.workflows.training_setup import TrainingSetup
from harjax.workflows.warm_start import WarmStart

CHECKPOINT_SECONDS = 60


def train(
    recipe: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    protocol: str | None = None,
    fold: int = 1,
    all_data: bool = False,
    start_from: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    profile: bool = False,
) -> Path:
    """Trains a recipe on one fold's training side. The same call again resumes.

    Args:
        recipe: The name of a shipped recipe, or a TOML file.
        data: A prepared dataset.
        out: The run directory to write. Its path is returned.
        protocol: How the videos are split, as "grouped:5". The default is the dataset's usual protocol.
        fold: The fold's number, from 1.
        all_data: Holds nothing out, for a model to deploy.
        start_from: Another run, to take the first weights from.
        overrides: Settings under dotted keys, as `{"train.epochs": 10}`.
        checkpoint_seconds: The time between checkpoints.
        profile: Writes a JAX trace of a few steps to `out`/profile.
    """
    if all_data and (protocol is not None or fold != 1):
        raise HarjaxError("--all-data holds nothing out, so it does not go with --protocol or --fold.")
    out = local(out)
    resolved, dataset = load_recipe(recipe, overrides, _begun_in(out)), Dataset(data)
    split = make_split(usable_videos(resolved, dataset), ALL_DATA if all_data else protocol, fold)
    origin = None if start_from is None else local(start_from)
    return train_split(resolved, dataset, split, out, origin, checkpoint_seconds, profile)


def usable_videos(recipe: Recipe, dataset: Dataset) -> Index:
    """The index, less any video without a stream that the recipe reads. Older work keeps its folds, copies and all."""
    if not (index := dataset.usable(recipe.streams, with_copies=not recipe.has_old_defaults)).videos:
        raise HarjaxError(
            f"{recipe.name} can use no video of {dataset.directory}, as of each: {index.skipped[-1].reason}."
        )
    if len(classes := dataset.index.classes) < 2:
        raise HarjaxError(f"Training needs two classes or more, and {dataset.directory} has only '{classes[0]}'.")
    return index


def require_unchosen(recipe: Recipe, split: Split, dataset: Dataset) -> None:
    chosen, fold = recipe.chosen_by, (split.protocol, split.fold)
    if chosen and (
        find_leak(chosen, split.test, dataset.index, *fold, recipe.has_old_defaults)
        or find_copied_leak(chosen, dict, split.test, dataset, *fold)
    ):
        raise HarjaxError(
            f"The settings of {recipe.name} were chosen on videos or groups that {split.protocol}, fold {split.fold} "
            "tests. Use the protocol and fold of its search, or --all-data."
        )


def set_up(recipe: Recipe, dataset: Dataset, splits: Sequence[Split]) -> tuple[TrainingSetup, TrainingData]:
    """All that the runs of one recipe on those `splits` can share."""
    setup, videos = TrainingSetup(recipe, dataset), {video.name: video for split in splits for video in split.train}
    return setup, TrainingData(setup.pipeline, dataset, list(videos.values()))


def train_split(
    recipe: Recipe,
    dataset: Dataset,
    split: Split,
    out: Path,
    start_from: Path | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    profile: bool = False,
    shared: Callable[[Recipe], tuple[TrainingSetup, TrainingData]] | None = None,
) -> Path:
    earlier = _begun_in(out)
    warm_start, parent = _origin(start_from, out, earlier)
    recipe = recipe.pinned(*(run.recipe for run in (earlier, warm_start) if run))
    require_unchosen(recipe, split, dataset)
    if warm_start:
        warm_start.check(recipe, split, dataset)
    recipe = with_flip_decided(recipe, dataset, split.train, earlier)
    setup, data = shared(recipe) if shared else set_up(recipe, dataset, [split])
    run = _describe(recipe, dataset, split, data.steps(split.train, recipe.train) if recipe.trains else 0, parent, out)
    if differences := [difference for other in hosts.gathered(run) for difference in other.differences(run)]:
        raise HarjaxError(f"Another host has another run: {first_few(differences)}. Give them all the same command.")
    with claim(out, Run.FILE) if hosts.is_lead() else nullcontext():
        if hosts.is_lead():
            run.write_or_match(out)
            keep_signatures(run, out, lambda: (warm_start.signatures if warm_start else {}) | dataset.signatures)
            set_aside_damaged(out)
            classifier_file.discard_if_damaged(out)
        _announce(run, split, setup.trainer if recipe.trains else None, setup.pipeline.dtype.name)
        fitted = out / classifier_file.FILE
        if not hosts.gathered(latest_step(out) >= run.steps if recipe.trains else fitted.exists())[0]:
            if hosts.is_lead():
                fitted.unlink(missing_ok=True)  # it would not fit the weights to come
            data.require_learnable(split.train)
        elif not recipe.trains:
            note(f"{out} is already finished.")
        if recipe.trains:
            start = functools.partial(warm_start.apply, recipe=recipe, classes=run.classes) if warm_start else None
            setup.train(data, split.train, recipe.train, Checkpointing(out, checkpoint_seconds, profile), start)
        if hosts.is_lead():
            finish_classifier(out, dataset)
    hosts.wait_for_all()
    return out


def _begun_in(out: Path) -> Run | None:
    """Only the lead host need have the directory."""
    return hosts.gathered(Run.read_if_there(out) if hosts.is_lead() else None)[0]


def _origin(start_from: Path | None, out: Path, earlier: Run | None) -> tuple[WarmStart | None, Parent | None]:
    if start_from is None:
        return None, None
    if start_from.resolve() == out.resolve():
        raise HarjaxError(f"--from starts a new run, so it needs another --out. To resume {out}, repeat its command.")
    # Once a run has weights of its own, the same command resumes it whatever has become of its parent.
    is_same = earlier and earlier.parent and earlier.parent.path == with_addresses(str(start_from))
    if earlier and is_same and latest_sound_step(out):
        return None, earlier.parent
    warm_start = WarmStart(start_from)
    return warm_start, warm_start.record


def _describe(recipe: Recipe, dataset: Dataset, split: Split, steps: int, parent: Parent | None, out: Path) -> Run:
    index = dataset.index
    data = DataReference(fingerprint=index.fingerprint, lineage=index.lineage, caveats=index.caveats)
    seconds = [max(video.lengths.values()) / index.fps for video in split.train]
    return Run(
        harjax_version=version("harjax"),
        recipe=recipe,
        classes=index.classes,
        stream=index.main_stream,
        fps=index.fps,
        short_side=index.short_side,
        clip_seconds=statistics.median(seconds),
        longest_whole_seconds=longest_whole(seconds),
        steps=steps,
        protocol=split.protocol,
        fold=split.fold,
        data=data.at(dataset.directory, out),
        parent=parent,
        train=tuple(video.info for video in split.train),
        test=tuple(video.info for video in split.test),
        unreadable=split.unreadable,
    )


def _announce(run: Run, split: Split, trainer: Trainer | None, dtype: str) -> None:
    work = f"; {run.steps} steps of {run.recipe.train.batch_size} on {trainer.mesh} in {dtype}" if trainer else ""
    held_out = f"{len(run.test)} held out ({run.protocol}, fold {run.fold})"
    note(f"{run.recipe.name}: {len(run.train)} training videos, {held_out}{work}.")
    if run.stream == "masks" and not run.recipe.streams:
        note("Most videos here have only masks, so the network learns from the silhouettes.")
    if names := [video.name for video in split.withheld]:
        note(f"Not training on {len(names)} video(s) with a test video's pictures or group: {first_few(names)}.")
    if trainer and trainer.mesh.size < (devices := jax.local_device_count()):
        note(f"To use all {devices} devices, set train.batch_size to a multiple of {devices}.")
    if unlearnt := sorted(set(run.classes) - {video.label for video in run.train}):
        note(f"No training video in this fold for: {first_few(unlearnt)}.")
