"""A search as users declare it: `[search]` in a recipe, and `--set search.KEY=VALUE`."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from harjax.buckets import PathLike
from harjax.errors import HarjaxError, first_few, unknown_name
from harjax.progress import note
from harjax.runs.recipe import Recipe, RecipeWork
from harjax.runs.recipe_files import SEARCH, changed, declared_search, flatten, is_range, load_recipe
from harjax.search.space import DEFAULT_RANGES, Range, Search

_OWN_KEYS = [f"{SEARCH}{name}" for name in Search.model_fields if name != "ranges"]


def load_search(
    source: PathLike, overrides: Mapping[str, Any], begun: RecipeWork | None = None
) -> tuple[Recipe, Search]:
    """A key that `overrides` sets is fixed, and leaves the search."""
    overrides = dict(flatten(overrides))
    fixed = {key: value for key, value in overrides.items() if not key.startswith(SEARCH)}
    recipe, declared = load_recipe(source, fixed, begun), declared_search(source)
    # If nothing learns the embedding, only the classifier's settings can change the answers.
    only_classifier_matters = (
        not (recipe.encoder.trains or recipe.head.learns_embedding) and recipe.classifier.search_ranges
    )
    ranges = _ranges(declared) or dict(recipe.classifier.search_ranges if only_classifier_matters else DEFAULT_RANGES)
    ranges = {key: fields for key, fields in ranges.items() if key not in fixed}
    for key, fields in _ranges(overrides).items():
        same_form = ("choices" in fields) == ("choices" in ranges.get(key, {}))
        ranges[key] = (ranges.get(key, {}) if same_form else {}) | fields
    if not ranges:
        raise HarjaxError("--set has fixed every key that has a range, so there is nothing to search.")

    own = {key: value for key, value in (declared | overrides).items() if key.startswith(SEARCH) and not is_range(key)}
    if unknown := [key for key in own if key not in _OWN_KEYS]:
        if unknown[0].count(".") > 1:
            raise HarjaxError(f"{unknown[0]} takes a range, as {{low = 1, high = 9}} or {{choices = [1, 5]}}.")
        raise unknown_name("key", unknown[0], _OWN_KEYS)
    try:
        search = Search.model_validate({"ranges": ranges} | {key.removeprefix(SEARCH): own[key] for key in own})
    except ValidationError as error:
        problem = error.errors()[0]
        place = SEARCH + ".".join(str(part) for part in problem["loc"] if part != "ranges")
        why = f" {problem['ctx']['error']}" if problem["type"] == "value_error" else f": {problem['msg']}"
        raise HarjaxError(f"Recipe {recipe.name}: {place}{why}.") from error
    recipe = recipe.pinned().model_copy(update={"window": recipe.window})  # whose size may follow the searched weights
    for key, span in search.ranges.items():
        _check(recipe, key, span)
    if only_classifier_matters and (idle := [key for key in search.ranges if key.startswith("train.")]):
        note(f"The classifier answers in the head's place, so {first_few(idle)} cannot change the score.")
    return recipe, search


def is_whole(recipe: Recipe, key: str) -> bool:
    return type(recipe.settings.get(key)) is int


def _ranges(settings: Mapping[str, Any]) -> dict[str, Any]:
    ranges: dict[str, Any] = {}
    for key in filter(is_range, settings):
        setting, _, field = key.removeprefix(SEARCH).rpartition(".")
        ranges.setdefault(setting, {})[field] = settings[key]
    return ranges


def _check(recipe: Recipe, key: str, span: Range) -> None:
    """A mistake shows now, and not as a row of failed trials."""
    if key.startswith("train.") and not recipe.trains:
        raise HarjaxError(f"{recipe.name} trains no network, so {key} changes nothing. Declare other ranges.")
    if key in recipe.settings and not span.choices and type(recipe.settings[key]) not in (int, float):
        raise HarjaxError(f"{SEARCH}{key} needs choices, as {key} is not a number.")
    for value in span.choices or [span.value(end, is_whole(recipe, key)) for end in (0, 1)]:
        try:
            changed(recipe, {key: value}).pinned(recipe)
        except HarjaxError as error:
            raise HarjaxError(f"{SEARCH}{key} reaches {value}. {error}") from error
