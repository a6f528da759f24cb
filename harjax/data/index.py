"""What a prepared dataset holds: videos, labels, groups and content hashes."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

from harjax.buckets import address_of
from harjax.data.groups import spelling_key
from harjax.errors import DamageError, HarjaxError
from harjax.storage import Document, Record

SHARD_PATTERN = "harjax_*.array_record-*"
SIGNATURES_PATTERN = "signatures-*.npz"
OWN_FOOTAGE = "own"  # stands in place of a published dataset's name

Side = Literal["train", "validation", "test", "unused"]
Stream = Literal["frames", "masks", "keypoints"]
Span = tuple[float, float | None]  # seconds into a recording; None is its end


class VideoInfo(Record):
    """One sample: a whole recording, or a span of one."""

    name: str
    label: str
    group: str | None = None  # what must never stand on both sides of a split
    named_group: str | None = None  # a second one, which its name implies and its list did not give
    official: tuple[Side, ...] = ()  # its side in each official fold
    span: Span | None = None
    hashes: tuple[str, ...] = ()  # SHA-256 of the whole recording behind each of its streams

    @property
    def info(self) -> "VideoInfo":
        """Without what a subclass adds."""
        return VideoInfo(**{field: getattr(self, field) for field in VideoInfo.model_fields})

    @property
    def groups(self) -> set[str]:
        return set(map(spelling_key, self.groups_as_spelt))

    @property
    def groups_as_spelt(self) -> set[str]:
        return {group for group in (self.group, self.named_group) if group}

    @property
    def content(self) -> tuple[tuple[str, ...], Span | None]:
        """Equal for the same pictures under any name."""
        return self.hashes, self.span

    @property
    def content_key(self) -> str:
        return hashlib.sha256(json.dumps(self.content).encode()).hexdigest()[:32]


class StoredVideo(VideoInfo):
    lengths: dict[Stream, int]  # frames in each stream that it has
    checksums: dict[Stream, int]  # CRC-32 of each stream's stored pictures, end to end
    source_fps: float | None
    shard: int
    first_record: int
    problem: str | None = None  # why it lacks a stream or some frames that its source should have given
    copy_set: int | None = None  # shared by videos that show the same pictures

    @property
    def pictures(self) -> Stream | None:
        """The stream that its signature is made from."""
        return "frames" if "frames" in self.lengths else "masks" if "masks" in self.lengths else None

    def first_of(self, streams: Sequence[Stream]) -> Stream:
        return next(stream for stream in streams if stream in self.lengths)


class SkippedVideo(VideoInfo):
    reason: str


class _Contents(Document):
    dataset: str
    fps: float
    short_side: int
    protocol: str  # the default one
    caveats: tuple[str, ...] = ()  # to be said beside any score
    is_custom: bool = False  # whether `dataset` is a name that a user registered

    @property
    def is_published(self) -> bool:
        return self.dataset != OWN_FOOTAGE and not self.is_custom


class Plan(_Contents):
    """What a build is to hold. It lies in the directory until the build is done."""

    FILE = "plan.json"

    videos: tuple[VideoInfo, ...]  # by name

    @property
    def fingerprint(self) -> str:
        """Equal for the same videos prepared the same way, wherever they lie."""
        videos = [(v.name, v.label, v.group, v.named_group, v.official, v.span, v.hashes) for v in self.videos]
        return hashlib.sha256(json.dumps([self.dataset, self.fps, self.short_side, videos]).encode()).hexdigest()[:16]


class Index(_Contents):
    """Replacing this file is what makes a build the directory's content."""

    FILE = "index.json"

    fingerprint: str  # of its plan
    lineage: str  # the fingerprint of the first build, which updates keep
    frames_per_record: int
    shards: tuple[str, ...]
    videos: tuple[StoredVideo, ...]
    skipped: tuple[SkippedVideo, ...]
    knows_copies: bool = False  # whether they have been looked for, as they were not before format version 3

    @classmethod
    def open(cls, directory: Path) -> Self:
        if (directory / cls.FILE).is_file():
            try:
                return cls.read(directory)
            except DamageError as error:
                raise DamageError(f"{error} Run its `harjax prepare` command with --update to repair it.") from error
        if (directory / Plan.FILE).is_file():
            raise HarjaxError(f"{directory} is unfinished. Run the same `harjax prepare` command again.")
        if not directory.exists():
            raise HarjaxError(f"{address_of(directory) or directory} does not exist.")
        raise HarjaxError(f"{directory} is not a prepared dataset. Make one with `harjax prepare`.")

    @property
    def signatures_file(self) -> str:
        return SIGNATURES_PATTERN.replace("*", self.fingerprint)

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({video.label for video in self.videos}))

    @property
    def main_stream(self) -> Stream:
        """What a network on pixels sees: the frames, unless most videos have only masks."""
        with_frames = sum("frames" in video.lengths for video in self.videos)
        only_masks = sum("masks" in video.lengths and "frames" not in video.lengths for video in self.videos)
        return "frames" if with_frames >= only_masks else "masks"

    @property
    def plan(self) -> Plan:
        videos = sorted((video.info for video in (*self.videos, *self.skipped)), key=lambda video: video.name)
        return Plan(**self.model_dump(include=set(_Contents.model_fields)), videos=tuple(videos))

    def without_copies(self) -> Self:
        """As it was before format version 3, which work that began then needs to keep its folds."""
        videos = tuple(video.model_copy(update={"copy_set": None}) for video in self.videos)
        return self.model_copy(update={"videos": videos, "knows_copies": False})

    def having(self, *streams: Stream) -> Self:
        """The index as a consumer of some streams sees it: a video with none of them counts as skipped."""
        lacking = (
            SkippedVideo(**video.info.model_dump(), reason=video.problem or f"it has no {' or '.join(streams)}")
            for video in self.videos
            if video.lengths.keys().isdisjoint(streams)
        )
        videos = tuple(video for video in self.videos if not video.lengths.keys().isdisjoint(streams))
        return self.model_copy(update={"videos": videos, "skipped": (*self.skipped, *lacking)})
