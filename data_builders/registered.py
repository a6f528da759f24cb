"""The registry of datasets. A published one is a TFDS builder, and a user's is a function that lists videos."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from harjax.data.index import OWN_FOOTAGE
from harjax.errors import HarjaxError
from harjax.registry import Registry, require_name

DATASETS = Registry("dataset", "harjax.data_builders")
Registered = TypeVar("Registered", bound=Callable[..., Any])


@dataclass(frozen=True)
class LabelledVideo:
    """One example of a dataset.

    Attributes:
        path: A video, a folder of frames, or a file of keypoints.
        label: The name of its class.
        group: The person, scene or recording that it shows. A group never stands on both sides of a split.
        split: "train", "validation" or "test", if the dataset has an official split.
        start: The second at which the example starts, if it is only a segment of the video.
        end: The second at which it ends.
    """

    path: str | os.PathLike[str]
    label: str
    _: KW_ONLY
    group: str | int | None = None
    split: str | None = None
    start: float | None = None
    end: float | None = None


def register_dataset(name: str) -> Callable[[Registered], Registered]:
    """Gives a decorator that makes a dataset available as `harjax prepare SOURCE --dataset NAME`.

    It decorates a function that takes the `Path` of one source, and yields a `LabelledVideo` for each example in it.
    """
    require_name(name, "register_dataset")
    if (name := dataset_key(name)) == OWN_FOOTAGE:
        raise HarjaxError(f"The dataset '{name}' is taken by harjax's own folders and lists. Choose another name.")

    def register(given: Registered) -> Registered:
        DATASETS.add(name, given)
        return given

    return register


def dataset_key(name: str) -> str:
    return name.lower().replace("-", "_")
