"""A fitted classifier, as plain arrays in its run."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from harjax.errors import HarjaxError
from harjax.storage import replacing

FILE = "classifier.npz"


def write_classifier(run: Path, params: dict[str, Any]) -> None:
    with replacing(run / FILE) as partial, partial.open("wb") as file:
        np.savez(file, **flatten_dict(params, sep="/"))


def read_classifier(run: Path) -> dict[str, Any] | None:
    if not (run / FILE).exists():
        return None
    try:
        with (run / FILE).open("rb") as file, np.load(file) as arrays:
            return unflatten_dict(dict(arrays), sep="/")
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise HarjaxError(f"{run / FILE} is damaged. Delete it, and repeat the command that made the run.") from error
