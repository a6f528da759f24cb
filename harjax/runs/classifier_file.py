"""A fitted classifier, as plain arrays in its run."""

from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict

from harjax.arrays import read_arrays, write_arrays
from harjax.errors import DamageError
from harjax.progress import note

FILE = "classifier.npz"


def write_classifier(run: Path, params: dict[str, Any]) -> None:
    write_arrays(run / FILE, flatten_dict(params, sep="/"))


def read_classifier(run: Path) -> dict[str, Any] | None:
    try:
        return unflatten_dict(read_arrays(run / FILE), sep="/")
    except FileNotFoundError:
        return None
    except DamageError as error:
        raise DamageError(f"{error} Run the command that made the run again to repair it.") from error


def discard_if_damaged(run: Path) -> None:
    try:
        read_classifier(run)
    except DamageError:
        note(f"{run / FILE} is damaged, and is fitted again.")
        (run / FILE).unlink()
