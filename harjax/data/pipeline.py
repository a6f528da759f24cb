"""The grain pipeline: clips to shuffled batches of uint8 windows."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing

import grain
import numpy as np

from harjax.data.protocols import Split, make_split
from harjax.data.records import Dataset
from harjax.data.windows import Window
from harjax.process import usable_cores
from harjax.video.clips import Clip
from harjax.video.resize import resize

_MAX_THREADS = 16  # each holds a batch; grain's default buffer of 500 would be gigabytes


class Examples:
    """Every training window of some clips, as a random-access source."""

    def __init__(self, clips: Sequence[Clip], labels: Sequence[int], window: Window) -> None:
        self._window = window
        self._examples = [
            (clip, label, number)
            for clip, label in zip(clips, labels, strict=True)
            for number in range(window.count(len(clip)))
        ]

    @classmethod
    def of_split(cls, dataset: Dataset, split: Split, window: Window) -> "Examples":
        numbers = {name: number for number, name in enumerate(dataset.index.classes)}
        stream = dataset.index.main_stream
        clips = [dataset.clip(video, stream) for video in split.train]
        return cls(clips, [numbers[video.label] for video in split.train], window)

    def __len__(self) -> int:
        return len(self._examples)

    def batches(self, batch_size: int, seed: int, start: int = 0) -> Generator[dict[str, np.ndarray], None, None]:
        """Batches without end, from number `start`. Each depends only on the seed and its number."""
        threads = min(usable_cores(), _MAX_THREADS)
        dataset = grain.MapDataset.range(len(self)).seed(seed).shuffle().repeat()
        dataset = dataset.random_map(self._load).batch(batch_size, drop_remainder=True)[start:]
        with closing(iter(dataset.to_iter_dataset(grain.ReadOptions(threads, threads)))) as iterator:
            yield from iterator

    def _load(self, example: int, rng: np.random.Generator) -> dict[str, np.ndarray | np.int32]:
        clip, label, number = self._examples[example]
        size = self._window.size
        frames = clip.read(self._window.indices(len(clip), number, rng), at_least=size)
        return {"frames": np.stack([resize(frame, size, size) for frame in frames]), "labels": np.int32(label)}


def batches(
    data: str | os.PathLike[str] | Dataset,
    batch_size: int,
    window: Window | None = None,
    *,
    protocol: str | None = None,
    fold: int = 1,
    seed: int = 0,
    start: int = 0,
) -> Iterator[dict[str, np.ndarray]]:
    """Shuffled batches, without end, of the training side of a prepared dataset.

    Each holds `frames`, uint8 `[B, T, H, W, 3]`, and `labels`, int32 `[B]`, which number `index.classes`.
    """
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    split = make_split(dataset.usable, protocol, fold)
    return Examples.of_split(dataset, split, window or Window()).batches(batch_size, seed, start)
