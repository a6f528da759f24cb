"""The run directory: run.json, and what training and fitting leave."""

import os
import shlex
from pathlib import Path
from typing import Self

from harjax.buckets import address_of
from harjax.data.index import Index, SkippedVideo, Stream, VideoInfo
from harjax.errors import HarjaxError, changed_values
from harjax.runs.recipe import RecipeWork
from harjax.runs.recipe_files import shipped_recipes
from harjax.storage import Record
from harjax.video.addresses import is_address


class DataReference(Record):
    """Finds the run's data again for `evaluate`. Prediction needs none of it."""

    fingerprint: str
    lineage: str
    caveats: tuple[str, ...]
    relative_path: str = ""  # from the run, for when the two have moved together
    absolute_path: str = ""

    def at(self, data: Path, run: Path) -> Self:
        relative = "" if address_of(data) else os.path.relpath(data.resolve(), run.resolve())
        absolute = address_of(data) or str(data.resolve())
        return self.model_copy(update={"relative_path": relative, "absolute_path": absolute})

    def is_source(self, index: Index) -> bool:
        """Whether this is the dataset that the run was trained on, as it was then or after updates."""
        return index.fingerprint == self.fingerprint or index.lineage == self.lineage


class Parent(Record):
    """The run whose weights this one started from."""

    path: str  # as it was given
    sha256: str  # of those weights
    seen: tuple[VideoInfo, ...]


class Run(RecipeWork):
    """Written before the first step, and never changed."""

    FILE = "run.json"
    WORK = "run"
    UNCHECKED = ("data",)

    harjax_version: str
    classes: tuple[str, ...]
    stream: Stream  # the main one of its data
    fps: float
    short_side: int
    clip_seconds: float | None = None  # the median of its training videos; format 1 lacks it
    longest_whole_seconds: float | None = None  # a longer video is judged in parts; formats 1 and 2 lack it
    steps: int
    protocol: str
    fold: int
    data: DataReference
    parent: Parent | None
    train: tuple[VideoInfo, ...]
    test: tuple[VideoInfo, ...]
    unreadable: tuple[SkippedVideo, ...]

    @classmethod
    def open(cls, directory: Path) -> Self:
        if (directory / cls.FILE).is_file():
            return cls.read(directory)
        if is_address(str(directory)):  # which may hold a password
            raise HarjaxError("The run directory comes first, and an address is none.")
        if str(directory) in shipped_recipes() or (directory.suffix == ".toml" and directory.is_file()):
            raise HarjaxError(
                f"{directory} is a recipe, and this takes a run that was trained from one. "
                f"Make it with: harjax train {shlex.quote(str(directory))} --data DATA --out RUN"
            )
        if (directory / "fold1" / cls.FILE).is_file():
            raise HarjaxError(f"{directory} holds a run for each fold. Name one, as {directory / 'fold1'}.")
        if directory.is_file():
            raise HarjaxError(f"{directory} is a file. The run directory comes first.")
        if not directory.exists():
            raise HarjaxError(f"{address_of(directory) or directory} does not exist.")
        raise HarjaxError(f"{directory} is not a run: it has no {cls.FILE}. Make one with `harjax train`.")

    @property
    def streams(self) -> tuple[Stream, ...]:
        """What it reads of a prepared video, best first."""
        return self.recipe.streams or (self.stream,)

    @property
    def seen(self) -> tuple[VideoInfo, ...]:
        """Every video that shaped the weights, or chose the settings."""
        return tuple(dict.fromkeys((*self.train, *self.recipe.chosen_by, *(self.parent.seen if self.parent else ()))))

    def differences(self, other: "Run") -> list[str]:
        mine, theirs = ({"--protocol": run.protocol, "--fold": run.fold} for run in (self, other))
        found = [*self.recipe.differences(other.recipe), *changed_values(mine, theirs)]
        if (self.parent and self.parent.sha256) != (other.parent and other.parent.sha256):
            origin = f"it began from the weights that {self.parent.path} had" if self.parent else "it had no --from"
            found.insert(0, origin)
        if self.data.fingerprint != other.data.fingerprint:
            return [f"it was trained on other data, from {self.data.absolute_path}", *found]
        if not found and self.train != other.train:
            return ["its fold held other videos"]
        return found
