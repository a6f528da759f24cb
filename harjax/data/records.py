"""Reads a prepared dataset."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from array_record.python.array_record_module import ArrayRecordReader

from harjax.buckets import local
from harjax.data import codec
from harjax.data.index import Index, StoredVideo, Stream
from harjax.errors import HarjaxError
from harjax.video.clips import ConformedClip


class Dataset:
    """A directory that `prepare` wrote: its `index`, and random access to each video's frames."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = local(directory)
        self.index = Index.open(self.directory)
        # All are opened now, so that an update of the directory cannot take one from a running job.
        self._shards = [self._open(name) for name in self.index.shards]

    def __getstate__(self) -> tuple[Path, Index]:
        return self.directory.absolute(), self.index

    def __setstate__(self, state: tuple[Path, Index]) -> None:
        self.directory, self.index = state
        self._shards = [self._open(name) for name in self.index.shards]

    def usable(self, streams: Sequence[Stream] = ()) -> Index:
        """The index, less any video that has none of the streams, or by default lacks the main one."""
        return self.index.having(*(streams or [self.index.main_stream]))

    def clip(self, video: StoredVideo, stream: Stream = "frames") -> "RecordClip":
        return RecordClip(self, video, stream)

    def record(self, shard: int, number: int) -> bytes:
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

    def _damaged(self, shard: str) -> HarjaxError:
        return HarjaxError(
            f"{self.directory / shard} is missing or damaged. Prepare the dataset again, in a new folder."
        )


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
            record = self.dataset.record(self.video.shard, self.video.first_record + int(run))
            images = codec.decode_record(record, self.stream)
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
        self.identity = (video.content, stream, video.checksums[stream], index.fps, index.short_side, fps, short_side)
