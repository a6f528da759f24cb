"""A recipe picks the stages and their settings. Each stage owns and checks its own."""

import dataclasses
import os
import tomllib
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, ValidationError, model_validator

from harjax.data.augment import Augmentation
from harjax.data.windows import Window
from harjax.errors import HarjaxError, unknown_name
from harjax.models import ActionNetwork, DualAttentionSettings, RecurrentSettings
from harjax.ops.backend import resolve_dtype
from harjax.storage import Record, read_text
from harjax.training.settings import TrainSettings
from harjax.training.trainer import Trainer


class Recipe(Record):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    description: str = ""
    window: Window = Window()
    augment: Augmentation = Augmentation()
    encoder: DualAttentionSettings = DualAttentionSettings()
    head: RecurrentSettings = RecurrentSettings()
    train: TrainSettings = TrainSettings()

    @model_validator(mode="after")
    def _shapes_meet(self) -> Self:
        if self.window.size < self.encoder.smallest_frame:
            raise ValueError(f"window.size must be at least {self.encoder.smallest_frame} for this encoder")
        return self

    def network(self, classes: int) -> ActionNetwork:
        return ActionNetwork(self.encoder.build(resolve_dtype(self.train.dtype)), self.head.build(classes))

    def trainer(self, classes: int, steps: int) -> Trainer:
        return Trainer(self.network(classes), self.train, self.augment, self.window.shape, steps)

    @property
    def training_window(self) -> Window:
        """The window as the pipeline loads it, before the device crops it to `window.size`."""
        return dataclasses.replace(self.window, size=self.augment.source_size(self.window.size))

    @property
    def settings(self) -> dict[str, Any]:
        """All that shapes a run, under dotted keys."""
        return dict(_flatten(self.model_dump(mode="json", exclude={"name", "description"})))


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("harjax.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_recipe(recipe: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Reads a shipped recipe by name, or a TOML file. `overrides` has dotted keys, as `train.epochs`."""
    path = _locate(os.fspath(recipe), Path())
    known = Recipe(name="").settings
    fields: dict[str, Any] = {"name": path.stem}
    for key, value in {**_read(path), **(overrides or {})}.items():
        if key == "description":
            fields[key] = value
        elif key in known:
            table, name = key.split(".")
            fields.setdefault(table, {})[name] = value
        else:
            # A bare `epochs` is nearer to `train.epochs` than its spelling says.
            meant = [name for name in known if name.endswith(f".{key.rpartition('.')[2]}")]
            raise unknown_name("key", key, meant or known)
    try:
        return Recipe.model_validate(fields)
    except ValidationError as error:
        raise HarjaxError(f"Recipe {path.stem}: {_explain(error)}.") from error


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
    if recipe.lower().endswith(".toml") or os.sep in recipe:
        raise HarjaxError(f"There is no recipe file {folder / recipe}.")
    raise unknown_name("recipe", recipe, shipped)


def _read(path: Path, children: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A file's settings under dotted keys, over those of the recipe that it `extends`."""
    if path.resolve() in children:
        raise HarjaxError(f"{path} extends itself.")
    try:
        settings = dict(_flatten(tomllib.loads(read_text(path))))
    except tomllib.TOMLDecodeError as error:
        raise HarjaxError(f"{path} is not valid TOML: {error}.") from error
    if "extends" not in settings:
        return settings
    parent = _read(_locate(str(settings.pop("extends")), path.parent), (*children, path.resolve()))
    return {**parent, "description": "", **settings}


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = [str(part) for part in problem["loc"][:2]]
    if problem["type"] == "value_error":  # a stage's own check, whose message starts with the field
        return ".".join([*place, str(problem["ctx"]["error"])])
    return f"{'.'.join(place)} is {problem['input']!r}. {problem['msg'].replace('valid tuple', 'list, as [32, 64]')}"
