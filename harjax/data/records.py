"""Reads a prepared dataset."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import simplejpeg
import tensorflow_datasets as tfds

from harjax.data.index import Index, StoredVideo
from harjax.data.shards import SPLIT
from harjax.errors import HarjaxError


class Dataset:
    """A directory that `prepare` wrote: its `index`, and random access to each video's frames."""

    def __init__(self, directory: str | os.PathLike[str]) -> None:
        self.directory = Path(directory)
        self.index = Index.open(self.directory)
        try:
            self._records = tfds.builder_from_directory(self.directory.absolute()).as_data_source(SPLIT)
        except (OSError, ValueError) as error:
            raise self._damaged(error) from error

    def clip(self, video: StoredVideo) -> "RecordClip":
        return RecordClip(self, video)

    def jpegs(self, record: int) -> Sequence[bytes]:
        try:
            return self._records[record]["frames"]
        except (RuntimeError, IndexError) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> HarjaxError:
        cause = str(error).strip().splitlines()[0]
        return HarjaxError(f"{self.directory} is damaged; prepare it again in a new folder. ({cause})")


@dataclass(frozen=True)
class RecordClip:
    dataset: Dataset
    video: StoredVideo

    def __len__(self) -> int:
        return self.video.frames

    def read(self, indices: Sequence[int], at_least: int | None = None) -> Iterator[np.ndarray]:
        length = self.dataset.index.frames_per_record
        for record, wanted in itertools.groupby(indices, lambda index: index // length):
            jpegs = self.dataset.jpegs(self.video.first_record + int(record))
            yield from (_decode(jpegs[index % length], at_least) for index in wanted)


def _decode(jpeg: bytes, at_least: int | None) -> np.ndarray:
    height, width, *_ = simplejpeg.decode_jpeg_header(jpeg)
    # Halving is nearly free in the DCT; libjpeg's other ratios are slower than the full size.
    factor = next((f for f in (8, 4, 2) if at_least and min(height, width) >= f * at_least), 1)
    return simplejpeg.decode_jpeg(jpeg, min_height=-(-height // factor), min_width=-(-width // factor))
