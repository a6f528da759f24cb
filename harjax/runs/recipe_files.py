"""Recipes as users give them: a name or a TOML file, and `--set`."""

import dataclasses
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harjax.data.augment import Augmentation
from harjax.data.index import VideoInfo
from harjax.data.windows import Window
from harjax.errors import HarjaxError, unknown_name
from harjax.pipeline.kinds import KINDS
from harjax.pipeline.stages import forget_traces
from harjax.runs.recipe import Recipe, RecipeWork, explained
from harjax.storage import read_text
from harjax.training.settings import TrainSettings

SEARCH = "search."  # starts the keys that only `tune` reads
_CHOSEN_BY = "chosen_by"
_PLAIN_TABLES = {"window": Window, "augment": Augmentation, "train": TrainSettings}
_DEFAULT_KINDS = {
    "encoder.kind": "da_cnn",
    "features.kind": "none",
    "head.kind": "recurrent",
    "classifier.kind": "softmax",
}
# What shipped recipes give since format version 3, where some gave something else before.
_NEW_DEFAULTS = {
    "window.remainder": "cover",
    "augment.flip": "auto",
    "encoder.centre_crop": False,
    "classifier.kind": "logistic",
    "head.standardise": True,
    "train.batch_size": 8,
}


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("harjax.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_recipe(
    recipe: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, begun: RecipeWork | None = None
) -> Recipe:
    """Reads a shipped recipe by name, or a TOML file. `overrides` has dotted keys, as `train.epochs`.

    `begun` is the work that it is to resume, which keeps the defaults that it began with.
    """
    forget_traces()
    path = _locate(os.fspath(recipe), Path())
    settings = {key: value for key, value in _read(path).items() if not key.startswith(SEARCH)}
    resolved = _resolve(path.stem, _overlay(settings, overrides or {}, Path()))
    if begun is None or not begun.recipe.has_old_defaults:
        return resolved
    now, then = resolved.settings, begun.recipe.settings
    kept = {key: then[key] for key, value in _NEW_DEFAULTS.items() if now.get(key) == value and key in then}
    kept = {key: value for key, value in kept.items() if key not in (overrides or {})}
    return changed(resolved, kept).model_copy(update={"has_old_defaults": True})


def declared_search(recipe: str | os.PathLike[str]) -> dict[str, Any]:
    return {key: value for key, value in _read(_locate(os.fspath(recipe), Path())).items() if key.startswith(SEARCH)}


def changed(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    """The result is not pinned."""
    settings = _overlay({"description": recipe.description, **recipe.settings}, overrides, Path())
    return _resolve(recipe.name, settings).model_copy(update={"chosen_by": recipe.chosen_by})


def recipe_text(recipe: Recipe, search: Mapping[str, Any] | None = None) -> str:
    """A TOML file that gives the same recipe. `search` has dotted keys."""
    fields = {"description": recipe.description, **recipe.settings, **(search or {})}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items() if value is not None]
    if recipe.chosen_by:
        # JSON inside a string, as a file's name may hold bytes that TOML cannot.
        videos = (json.dumps(video.model_dump(exclude_defaults=True)) for video in recipe.chosen_by)
        lines += ["", "# These videos chose the settings, so no run of this recipe is scored on them."]
        lines += [f"{_CHOSEN_BY} = [", *(f"  {json.dumps(video)}," for video in videos), "]"]
    return "\n".join(lines) + "\n"


def is_range(key: str) -> bool:
    """As `search.train.momentum.low`."""
    return key.startswith(SEARCH) and key.count(".") > 2


def _resolve(recipe_name: str, settings: dict[str, Any]) -> Recipe:
    stages = _stages(settings)
    if stages["encoder"].has_own_size:
        settings.setdefault("window.size", 0)
    known = [f"{table}.{key}" for table, stage in stages.items() for key in ("kind", *stage.keys())]
    known += [f"{table}.{field.name}" for table, plain in _PLAIN_TABLES.items() for field in dataclasses.fields(plain)]
    fields: dict[str, Any] = {"name": recipe_name, "description": settings.pop("description", "")}
    try:
        fields[_CHOSEN_BY] = [VideoInfo(**json.loads(video)) for video in settings.pop(_CHOSEN_BY, ())]
    except (ValueError, TypeError) as error:
        raise HarjaxError(f"Recipe {recipe_name}: {_CHOSEN_BY} is not as `harjax tune` wrote it.") from error
    for key, value in (_DEFAULT_KINDS | settings).items():
        if key not in known:
            raise _unknown_key(key, known)
        table, name = key.split(".")
        fields.setdefault(table, {})[name] = value
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise HarjaxError(f"Recipe {recipe_name}: {explained(error)}.") from error


def parse_override(text: str) -> tuple[str, Any]:
    """`KEY=VALUE`, where the value is TOML or a bare word."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise HarjaxError(f"--set takes KEY=VALUE, not '{text}'.")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _locate(recipe: str, folder: Path) -> Path:
    shipped = shipped_recipes()
    if recipe in shipped:
        return shipped[recipe]
    if (folder / recipe).is_file():
        return folder / recipe
    if (folder / recipe / "run.json").is_file():
        raise HarjaxError(f"{recipe} is a run, not a recipe. Repeat its command to resume it, or give it as --from.")
    if recipe.lower().endswith(".toml") or os.sep in recipe:
        raise HarjaxError(f"There is no recipe file {folder / recipe}.")
    raise unknown_name("recipe", recipe, shipped)


def _read(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's settings under dotted keys, over those of the recipe that it `extends`."""
    if path.resolve() in children:
        raise HarjaxError(f"{path} extends itself.")
    try:
        settings = dict(flatten(tomllib.loads(read_text(path))))
    except tomllib.TOMLDecodeError as error:
        raise HarjaxError(f"{path} is not valid TOML: {error}.") from error
    parent = {}
    if "extends" in settings:
        parent = _read(_locate(str(settings.pop("extends")), path.parent), (*children, path.resolve()))
    if any(map(is_range, settings)):  # a file's ranges replace those that it would inherit
        parent = {key: value for key, value in parent.items() if not is_range(key)}
    return _overlay({**parent, "description": ""}, settings, path.parent)


def _overlay(old: Mapping[str, Any], new: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """A stage of another kind starts afresh. `folder` is where the `new` settings come from."""
    replaced = [key for key, default in _DEFAULT_KINDS.items() if key in new and new[key] != old.get(key, default)]
    kept = {key: value for key, value in old.items() if f"{key.partition('.')[0]}.kind" not in replaced}
    merged = kept | dict(new)
    for table, stage in _stages(merged).items():
        own = [{key: each[key] for key in each if key.startswith(f"{table}.")} for each in (kept, new)]
        merged |= stage.overlay(*own, folder)
    return merged


def _stages(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The class of each table's stage."""
    return {table: kinds[str((_DEFAULT_KINDS | dict(settings))[f"{table}.kind"])] for table, kinds in KINDS.items()}


def _unknown_key(key: str, known: list[str]) -> HarjaxError:
    table, _, name = key.rpartition(".")
    for kind, stage in KINDS[table].all().items() if table in KINDS else ():
        if name in stage.keys():  # noqa: SIM118  it is no dict
            return HarjaxError(f"The key '{key}' goes only with {table}.kind={kind}.")
    return unknown_name("key", key, known)


def flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
