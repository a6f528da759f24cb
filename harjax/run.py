"""The run directory: run.json, checkpoints/, metrics.jsonl and tensorboard/."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from harjax.data.index import SkippedVideo, VideoInfo
from harjax.errors import HarjaxError, first_few
from harjax.recipe import Recipe
from harjax.storage import Document, Record


class DataReference(Record):
    """Finds the run's data again for `evaluate`. Prediction needs none of it."""

    fingerprint: str
    relative_path: str  # from the run, for when the two have moved together
    absolute_path: str


class Run(Document):
    """Written before the first step, and never changed."""

    FILE = "run.json"

    harjax_version: str
    recipe: Recipe
    classes: tuple[str, ...]
    fps: float
    short_side: int
    steps: int
    protocol: str
    fold: int
    data: DataReference
    seen: tuple[VideoInfo, ...]  # every video that shaped the weights
    test: tuple[VideoInfo, ...]
    unreadable: tuple[SkippedVideo, ...]

    @classmethod
    def open(cls, directory: Path) -> Self:
        if (directory / cls.FILE).is_file():
            return cls.read(directory)
        if not directory.exists():
            raise HarjaxError(f"{directory} does not exist.")
        raise HarjaxError(f"{directory} is not a run: it has no {cls.FILE}. Make one with `harjax train`.")

    def differences(self, other: "Run") -> list[str]:
        """Why `other` is not this run going on."""
        mine, theirs = (
            {**run.recipe.settings, "--protocol": run.protocol, "--fold": run.fold} for run in (self, other)
        )
        found = [f"{key} was {value}, not {theirs[key]}" for key, value in mine.items() if value != theirs[key]]
        if self.data.fingerprint != other.data.fingerprint:
            return [f"it was trained on other data, from {self.data.absolute_path}", *found]
        if not found and self.seen != other.seen:
            return ["its fold held other videos"]
        return found

    def require_unseen(self, videos: Sequence[VideoInfo]) -> None:
        """Refuses to score what the run has learnt from, under any name."""
        hashes, groups = {video.sha256 for video in self.seen}, {video.group for video in self.seen} - {None}
        leaks = {
            "were used to train this run": [video.name for video in videos if video.sha256 in hashes],
            "share a group with its training videos": [video.name for video in videos if video.group in groups],
        }
        for reason, names in leaks.items():
            if names:
                raise HarjaxError(
                    f"Refusing to score: {len(names)} of the {len(videos)} videos {reason} ({first_few(names)})."
                )
