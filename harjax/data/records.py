"""Reads a prepared dataset."""

import functools
import itertools
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from array_record.python.array_record_module import ArrayRecordReader

from harjax.buckets import PathLike, local
from harjax.cache_folder import cache_folder
from harjax.data import codec
from harjax.data.copies import with_copy_sets
from harjax.data.index import Index, StoredVideo, Stream
from harjax.data.signatures import NO_PICTURES, Signature, Signatures, Sketcher, read_signatures, write_signatures
from harjax.errors import DamageError
from harjax.process import usable_cores
from harjax.progress import progress_bar
from harjax.video.clips import ConformedClip

_REPAIR = "Run its `harjax prepare` command again to repair it."


class Dataset:
    """A directory that `prepare` wrote: its `index`, and random access to each video's frames."""

    def __init__(self, directory: PathLike) -> None:
        self.directory = local(directory)
        self.index = Index.open(self.directory)
        # All are opened now, so that an update of the directory cannot take one from a running job.
        self._shards = [self._open(name) for name in self.index.shards]

    def __getstate__(self) -> tuple[Path, Index]:
        return self.directory.absolute(), self.index

    def __setstate__(self, state: tuple[Path, Index]) -> None:
        self.directory, self.index = state
        self._shards = [self._open(name) for name in self.index.shards]

    def usable(self, streams: Sequence[Stream] = (), with_copies: bool = True) -> Index:
        """The index, less any video that has none of the streams, or by default lacks the main one."""
        index = self.index_with_copies if with_copies else self.index.without_copies()
        return index.having(*(streams or [index.main_stream]))

    @functools.cached_property
    def index_with_copies(self) -> Index:
        return self.index if self.index.knows_copies else with_copy_sets(self.index, self.signatures)

    @functools.cached_property
    def signatures(self) -> Signatures:
        """Where the directory has none, as before format version 3, they are made from the records and cached."""
        cached = cache_folder() / "signatures" / self.index.signatures_file
        for path in (self.directory / self.index.signatures_file, cached):
            if (stored := read_signatures(path)) is not None:
                return stored
        videos, signatures = {video.content_key: video for video in self.index.videos}, {}
        with progress_bar("Looking for copies", len(videos)) as advance, ThreadPoolExecutor(usable_cores()) as pool:
            for key, signature in zip(videos, pool.map(self._signature, videos.values()), strict=True):
                signatures[key] = signature
                advance()
        with suppress(OSError):  # which costs only time
            cache_folder().mkdir(0o700, parents=True, exist_ok=True)
            cached.parent.mkdir(exist_ok=True)
            write_signatures(cached, signatures)
        return signatures

    def verify(self) -> None:
        """Reads every record, and holds it to the index."""
        with progress_bar("Checking", len(self.index.videos)) as advance:
            for video in self.index.videos:
                for stream, length in video.lengths.items():
                    runs = (
                        self.images(video, stream, run) for run in range(-(-length // self.index.frames_per_record))
                    )
                    crc = functools.reduce(lambda crc, images: zlib.crc32(b"".join(images), crc), runs, 0)
                    if crc != video.checksums[stream]:
                        raise self._damaged(self.index.shards[video.shard])
                advance()

    def clip(self, video: StoredVideo, stream: Stream = "frames") -> "RecordClip":
        return RecordClip(self, video, stream)

    def images(self, video: StoredVideo, stream: Stream, run: int) -> Sequence[bytes]:
        """The encoded pictures in one of a video's records."""
        size = self.index.frames_per_record
        found = codec.decode_record(self._record(video.shard, video.first_record + run), stream)
        # A run may know the video by another name than the dataset does.
        is_its_own = found.video == video.name or self._contents.get(found.video) == video.content
        if not is_its_own or (found.start, len(found.images)) != (
            run * size,
            min(size, video.lengths[stream] - run * size),
        ):
            raise DamageError(f"{self.directory / Index.FILE} is damaged: it misplaces {video.name}. {_REPAIR}")
        return found.images

    @functools.cached_property
    def _contents(self) -> dict[str, object]:
        return {video.name: video.content for video in self.index.videos}

    def _signature(self, video: StoredVideo) -> Signature:
        if not (stream := video.pictures):
            return NO_PICTURES
        sketcher = Sketcher()
        for picture in self.clip(video, stream).read(range(video.lengths[stream])):
            sketcher.add(picture)
        return Signature.of(sketcher.sketches(), self.index.fps, video.checksums[stream])

    def _record(self, shard: int, number: int) -> bytes:
        try:
            record = self._shards[shard].read([number])[0]
        except (RuntimeError, IndexError) as error:
            raise self._damaged(self.index.shards[shard]) from error
        if not record:  # which is what a shard gives once it has been cut short
            raise self._damaged(self.index.shards[shard])
        return record

    def _open(self, name: str) -> ArrayRecordReader:
        try:
            reader = ArrayRecordReader(
                str(self.directory / name), "readahead_buffer_size:0", file_reader_buffer_size=1 << 15
            )
        except RuntimeError as error:
            raise self._damaged(name) from error
        if not reader.ok():
            raise self._damaged(name)
        return reader

    def _damaged(self, shard: str) -> DamageError:
        return DamageError(f"{self.directory / shard} is missing or damaged. {_REPAIR}")


@dataclass(frozen=True)
class RecordClip:
    dataset: Dataset
    video: StoredVideo
    stream: Stream

    def __len__(self) -> int:
        return self.video.lengths[self.stream]

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        length = self.dataset.index.frames_per_record
        for run, wanted in itertools.groupby(indices, lambda index: index // length):
            images = self.dataset.images(self.video, self.stream, int(run))
            yield from (codec.decode_picture(images[index % length], self.stream, at_least) for index in wanted)


class PreparedClip(ConformedClip):
    """A stored video at a run's frame rate and size cap, in the first of `streams` that it has."""

    def __init__(
        self, dataset: Dataset, video: StoredVideo, streams: Sequence[Stream], fps: float, short_side: int
    ) -> None:
        index, stream = dataset.index, video.first_of(streams)
        self.video, self.stream, self.short_side = video, stream, min(short_side, index.short_side)
        super().__init__(dataset.clip(video, stream), index.fps, fps, None if stream == "keypoints" else short_side)
        # Equal for the same frames, under any name and in any dataset.
        stored, wanted = (index.fps, index.short_side), (fps, short_side)
        self.identity: object = video.content, stream, video.checksums[stream], stored, wanted

    def part(self, frames: range) -> Self:
        if len(frames) == len(self):
            return self
        part = super().part(frames)
        part.identity = (self.identity, frames)
        return part
