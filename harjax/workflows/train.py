"""A recipe and a prepared dataset to a run."""

import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from harjax.data.pipeline import Examples
from harjax.data.protocols import ALL_DATA, Split, make_split
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, first_few
from harjax.ops.backend import resolve_dtype
from harjax.progress import note
from harjax.recipe import Recipe, load_recipe
from harjax.run import DataReference, Run
from harjax.storage import claim
from harjax.training.loop import fit
from harjax.training.trainer import Trainer

CHECKPOINT_SECONDS = 60


def train(
    recipe: str | os.PathLike[str],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    protocol: str | None = None,
    fold: int = 1,
    all_data: bool = False,
    overrides: Mapping[str, Any] | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> Path:
    """Trains a recipe on one fold's training side, and gives the run directory. The same call again resumes.

    `recipe` is a shipped name or a TOML file, and `overrides` has dotted keys, as `{"train.epochs": 10}`.
    `all_data` holds nothing out, for a model to deploy.
    """
    if all_data and (protocol is not None or fold != 1):
        raise HarjaxError("--all-data holds nothing out, so it does not go with --protocol or --fold.")
    resolved, dataset = load_recipe(recipe, overrides), Dataset(data)
    require_classes(dataset)
    split = make_split(dataset.usable, ALL_DATA if all_data else protocol, fold)
    return train_split(resolved, dataset, split, Path(out), checkpoint_seconds)


def require_classes(dataset: Dataset) -> None:
    if len(classes := dataset.index.classes) < 2:
        raise HarjaxError(f"Training needs two classes or more, and {dataset.directory} has only '{classes[0]}'.")


def train_split(
    recipe: Recipe, dataset: Dataset, split: Split, out: Path, checkpoint_seconds: float = CHECKPOINT_SECONDS
) -> Path:
    examples = Examples.of_split(dataset, split, recipe.training_window)
    run = _describe(recipe, dataset, split, recipe.train.total_steps(len(examples)), out)
    with claim(out, Run.FILE):
        if not (out / Run.FILE).exists():
            run.write(out)
        elif differences := Run.read(out).differences(run):
            raise HarjaxError(f"{out} holds another run: {first_few(differences)}. Choose another --out.")
        trainer = recipe.trainer(len(run.classes), run.steps)
        _announce(run, split, trainer)
        fit(
            trainer,
            lambda start: examples.batches(recipe.train.batch_size, recipe.train.seed, start),
            out,
            checkpoint_seconds,
        )
    return out


def _describe(recipe: Recipe, dataset: Dataset, split: Split, steps: int, out: Path) -> Run:
    index, directory = dataset.index, dataset.directory.resolve()
    return Run(
        harjax_version=version("harjax"),
        recipe=recipe,
        classes=index.classes,
        stream=index.main_stream,
        fps=index.fps,
        short_side=index.short_side,
        steps=steps,
        protocol=split.protocol,
        fold=split.fold,
        data=DataReference(
            fingerprint=index.fingerprint,
            lineage=index.lineage,
            caveats=index.caveats,
            relative_path=os.path.relpath(directory, out.resolve()),
            absolute_path=str(directory),
        ),
        seen=tuple(video.info for video in split.train),
        test=tuple(video.info for video in split.test),
        unreadable=split.unreadable,
    )


def _announce(run: Run, split: Split, trainer: Trainer) -> None:
    settings = run.recipe.train
    note(
        f"{run.recipe.name}: {len(run.seen)} training videos, {len(run.test)} held out "
        f"({run.protocol}, fold {run.fold}); {run.steps} steps of {settings.batch_size} "
        f"on {trainer.mesh} in {resolve_dtype(settings.dtype)}."
    )
    if run.stream == "masks":
        note("Most videos here have only masks, so the network learns from the silhouettes.")
    if names := [video.name for video in split.withheld]:
        note(f"Not training on {len(names)} video(s) with a test video's recording or group: {first_few(names)}.")
    if trainer.mesh.size < (devices := jax.local_device_count()):
        note(f"To use all {devices} devices, set train.batch_size to a multiple of {devices}.")
    if unlearnt := sorted(set(run.classes) - {video.label for video in run.seen}):
        note(f"No training video in this fold for: {first_few(unlearnt)}.")
