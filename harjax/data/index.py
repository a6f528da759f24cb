"""What a prepared dataset holds: videos, labels, groups and content hashes."""

import hashlib
import json
from pathlib import Path
from typing import Literal, Self

from harjax.errors import HarjaxError
from harjax.storage import Document, Record

Side = Literal["train", "test", "unused"]


class VideoInfo(Record):
    name: str
    label: str
    group: str | None = None  # what must never stand on both sides of a split
    official: tuple[Side, ...] = ()  # its side in each official fold
    sha256: str = ""


class StoredVideo(VideoInfo):
    frames: int
    first_record: int


class SkippedVideo(VideoInfo):
    reason: str


class Plan(Document):
    """Written before any record, so that an unfinished build can tell whether it is being asked to go on."""

    FILE = "plan.json"

    builder: str
    fps: float
    short_side: int
    videos: tuple[VideoInfo, ...]


class Index(Document):
    """Written last: a directory that has it is complete."""

    FILE = "index.json"

    builder: str
    fps: float
    short_side: int
    frames_per_record: int
    videos: tuple[StoredVideo, ...]
    skipped: tuple[SkippedVideo, ...]

    @classmethod
    def open(cls, directory: Path) -> Self:
        if (directory / cls.FILE).is_file():
            return cls.read(directory)
        if (directory / Plan.FILE).is_file():
            raise HarjaxError(f"{directory} is unfinished. Run the same `harjax prepare` command again.")
        if not directory.exists():
            raise HarjaxError(f"{directory} does not exist.")
        raise HarjaxError(f"{directory} is not a prepared dataset. Make one with `harjax prepare`.")

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({video.label for video in self.videos}))

    @property
    def fingerprint(self) -> str:
        """Equal for the same videos prepared the same way, wherever they lie."""
        videos = [(video.name, video.label, video.group, video.official, video.sha256) for video in self.videos]
        return hashlib.sha256(json.dumps([self.fps, self.short_side, videos]).encode()).hexdigest()
