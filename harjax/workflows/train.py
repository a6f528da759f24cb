"""A recipe and a prepared dataset to a run."""

import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from harjax.data.index import VideoInfo
from harjax.data.pipeline import Examples
from harjax.data.protocols import Split, make_split
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, first_few
from harjax.ops.backend import resolve_dtype
from harjax.progress import note
from harjax.recipe import Recipe, load_recipe
from harjax.run import DataReference, Run
from harjax.storage import claim
from harjax.training.loop import fit
from harjax.training.trainer import Trainer


def train(
    recipe: str | os.PathLike[str],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    protocol: str | None = None,
    fold: int = 1,
    overrides: Mapping[str, Any] | None = None,
    checkpoint_seconds: float = 60,
) -> Path:
    """Trains a recipe on one fold's training side, and gives the run directory. The same call again resumes.

    `recipe` is a shipped name or a TOML file, and `overrides` has dotted keys, as `{"train.epochs": 10}`.
    """
    out = Path(out)
    resolved = load_recipe(recipe, overrides)
    dataset = Dataset(data)
    classes = dataset.index.classes
    if len(classes) < 2:
        raise HarjaxError(f"Training needs two classes or more, and {data} has only '{classes[0]}'.")
    split = make_split(dataset.index, protocol, fold)
    examples = Examples.of_split(dataset, split, resolved.training_window)
    run = _describe(resolved, dataset, split, resolved.train.total_steps(len(examples)), out)

    with claim(out, Run.FILE):
        if not (out / Run.FILE).exists():
            run.write(out)
        elif differences := Run.read(out).differences(run):
            raise HarjaxError(f"{out} holds another run: {first_few(differences)}. Choose another --out.")
        trainer = resolved.trainer(len(classes), run.steps)
        _announce(run, trainer)
        fit(
            trainer,
            lambda start: examples.batches(resolved.train.batch_size, resolved.train.seed, start),
            out,
            checkpoint_seconds,
        )
    return out


def _describe(recipe: Recipe, dataset: Dataset, split: Split, steps: int, out: Path) -> Run:
    def identities(videos: Sequence[VideoInfo]) -> tuple[VideoInfo, ...]:
        return tuple(VideoInfo(**video.model_dump(include=set(VideoInfo.model_fields))) for video in videos)

    index, directory = dataset.index, dataset.directory.resolve()
    return Run(
        harjax_version=version("harjax"),
        recipe=recipe,
        classes=index.classes,
        fps=index.fps,
        short_side=index.short_side,
        steps=steps,
        protocol=split.protocol,
        fold=split.fold,
        data=DataReference(
            fingerprint=index.fingerprint,
            relative_path=os.path.relpath(directory, out.resolve()),
            absolute_path=str(directory),
        ),
        seen=identities(split.train),
        test=identities(split.test),
        unreadable=split.unreadable,
    )


def _announce(run: Run, trainer: Trainer) -> None:
    settings = run.recipe.train
    note(
        f"{run.recipe.name}: {len(run.seen)} training videos, {len(run.test)} held out "
        f"({run.protocol}, fold {run.fold}); {run.steps} steps of {settings.batch_size} "
        f"on {trainer.mesh} in {resolve_dtype(settings.dtype)}."
    )
    if trainer.mesh.size < (devices := jax.local_device_count()):
        note(f"To use all {devices} devices, set train.batch_size to a multiple of {devices}.")
    if unlearnt := sorted(set(run.classes) - {video.label for video in run.seen}):
        note(f"No training video in this fold for: {first_few(unlearnt)}.")
