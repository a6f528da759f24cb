"""The error that users see, and helpers that word it."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

Result = TypeVar("Result")


class HarjaxError(Exception):
    """A problem that the user can put right. The command line prints it without a traceback."""


class DamageError(HarjaxError):
    """A stored file is not as it was written."""


class NoAnswerError(Exception):
    """A method has nothing to go on in this footage. The message is the reason, as "no one moves"."""


def unless_no_answer(function: Callable[..., Result], *arguments: object) -> Result | NoAnswerError:
    """The function's result, or the reason why it has none."""
    try:
        return function(*arguments)
    except NoAnswerError as reason:
        return reason.with_traceback(None)  # which would keep the clip's frames


def require_frames(count: int, least: int = 5) -> None:
    """For a method that reads movement."""
    if count < least:
        raise NoAnswerError(f"it is too short to show a movement, at {count} frame(s)")


def unknown_name(kind: str, name: str, known: Collection[str]) -> HarjaxError:
    """Dotted names are compared by their last parts, as a shared `train.` would make any two look alike."""
    table, _, own = name.lower().rpartition(".")
    tables = difflib.get_close_matches(table, {other.rpartition(".")[0] for other in known}, n=1, cutoff=0.7)
    in_table = [other for other in known if [other.rpartition(".")[0]] == tables]
    choices = [other for other in known if other.endswith(f".{own}")] or in_table or list(known)
    by_own = {other.rpartition(".")[2]: other for other in reversed(choices)}
    nearest = difflib.get_close_matches(own, by_own, n=1, cutoff=0.7)
    nearest = nearest or [other for other in by_own if len(own) > 2 and own in other][:1]
    hint = f"Did you mean '{by_own[nearest[0]]}'?" if nearest else f"Choose from: {', '.join(choices)}."
    return HarjaxError(f"Unknown {kind} '{name}'. {hint}")


def first_few(names: Sequence[str], limit: int = 3) -> str:
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def changed_values(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [f"{key} was {value}, not {new[key]}" for key, value in old.items() if value != new.get(key, value)]


def require_positive(settings: object, *fields: str) -> None:
    """Checks settings that hold a number, or a tuple of at least one."""
    for field in fields:
        value = getattr(settings, field)
        numbers = value if isinstance(value, tuple) else (value,)
        if not numbers or not all(number > 0 for number in numbers):
            raise ValueError(f"{field} must be above 0, not {value}")


def require_share(settings: object, *fields: str) -> None:
    for field in fields:
        if not 0 <= (value := getattr(settings, field)) < 1:
            raise ValueError(f"{field} must be at least 0 and below 1, not {value}")
