"""A recipe is a named choice of stages. Runs, cross-validations and searches store theirs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from harjax.data.index import VideoInfo
from harjax.errors import DamageError, HarjaxError
from harjax.pipeline.config import PipelineConfig
from harjax.pipeline.kinds import KINDS
from harjax.registry import UnregisteredError
from harjax.storage import Resumable


class Recipe(PipelineConfig):
    name: str
    description: str = ""
    chosen_by: tuple[VideoInfo, ...] = ()  # the videos on which a search chose these settings
    has_old_defaults: bool = False  # whether it was first stored before format version 3
    code: tuple[tuple[str, str], ...] = ()  # digests of a user's own stages; see `current_code`

    def pinned(self, *earlier: PipelineConfig) -> Self:
        pinned = super().pinned(*earlier)
        return pinned.model_copy(update={"code": pinned.current_code()})

    def edits(self, code: Sequence[tuple[str, str]]) -> list[str]:
        edited = (key.split()[0] for key, then in self.code if dict(code).get(key, then) != then)
        return [f"the code of {getattr(self, table)} has changed" for table in edited]

    def differences(self, other: Self) -> list[str]:
        chosen_otherwise = ["its settings were chosen on other videos"] if self.chosen_by != other.chosen_by else []
        return [*(super().differences(other) or self.edits(other.code)), *chosen_otherwise]


class RecipeWork(Resumable):
    """A run, a cross-validation or a search."""

    recipe: Recipe

    @classmethod
    def read(cls, directory: Path) -> Self:
        try:
            return super().read(directory)
        except UnregisteredError as error:
            raise HarjaxError(
                f"{directory} needs the {error.wanted}, which is not registered. "
                "Install the package that provides it, or import its module first."
            ) from None
        except DamageError as error:
            cause = error.__cause__
            if isinstance(cause, ValidationError) and cause.errors()[0]["loc"][:2] in [("recipe", t) for t in KINDS]:
                problem = explained(cause, skip=1)
                raise HarjaxError(f"{directory} does not fit its stages as they are now: {problem}.") from cause
            raise

    @classmethod
    def migrated(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        if version < 3:
            recipe = fields["recipe"]
            recipe["has_old_defaults"], recipe["window"]["remainder"] = True, "drop"
            if recipe.get("backbone"):
                recipe["encoder"]["centre_crop"] = True
        return fields


def explained(error: ValidationError, skip: int = 0) -> str:
    """The first fault in a recipe's settings, under its dotted key. The recipe lies `skip` levels into the input."""
    problem = error.errors()[0]
    place = [str(part) for part in problem["loc"][skip : skip + 2]]
    if problem["type"] == "value_error":  # a stage's own check, whose message starts with the field
        return ".".join([*place, str(problem["ctx"]["error"])])
    if problem["type"] in ("missing", "unexpected_keyword_argument"):
        return f"{'.'.join(place)} {'needs a value' if problem['type'] == 'missing' else 'is not a setting'}"
    return f"{'.'.join(place)} is {problem['input']!r}. {problem['msg'].replace('valid tuple', 'list, as [32, 64]')}"
