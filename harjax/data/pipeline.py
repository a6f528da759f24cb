"""The grain pipeline: clips to shuffled batches of uint8 windows."""

import copy
import functools
import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from typing import Any

import grain
import numpy as np

from harjax.data.decoders import Decoders
from harjax.data.index import StoredVideo, Stream
from harjax.data.memory import FrameCache
from harjax.data.records import Dataset, PreparedClip
from harjax.data.table import FrameTable
from harjax.data.windows import Sampler
from harjax.process import usable_cores
from harjax.video.clips import Clip, DescribedClip

_MAX_THREADS = 32  # each holds two batches; grain's default buffer of 500 would be gigabytes

Share = tuple[int, int]  # this host's number, and how many there are


def labelled_clips(
    dataset: Dataset, videos: Sequence[StoredVideo], streams: Sequence[Stream] = ()
) -> tuple[list[PreparedClip], list[int]]:
    """The clips, by default of the main stream, and their labels as places in the dataset's classes."""
    index = dataset.index
    numbers, streams = {name: number for number, name in enumerate(index.classes)}, streams or [index.main_stream]
    clips = [PreparedClip(dataset, video, streams, index.fps, index.short_side) for video in videos]
    return clips, [numbers[video.label] for video in videos]


class Examples:
    """Every training window of some clips, as rows of one `table` of their frames.

    Without `jitter`, the windows are those that the clips are scored on. With `shift`, each starts at random.
    `flip` takes the mirror image of half the windows, where the clips have one. Pixels are flipped on the device.
    `memory` is how many bytes of frames the host may keep, and `processes` how many may decode them.
    """

    def __init__(
        self,
        clips: Sequence[Clip],
        labels: Sequence[int],
        sampler: Sampler,
        jitter: bool = True,
        shift: bool = False,
        flip: bool = False,
        memory: int = 0,
        processes: int = 0,
    ) -> None:
        self._labels, self._lengths = np.array(labels, np.int32), np.array([len(clip) for clip in clips])
        mirrored = [clip.mirrored for clip in clips if flip and isinstance(clip, DescribedClip) and clip.mirrored]
        self._sampler, self._jitter, self._shift, self._flip = sampler, jitter, shift, bool(mirrored)
        views = [*clips, *mirrored]
        frames = [range(len(clip)) if jitter else sampler.sampled(len(clip)) for clip in views]
        self.table = FrameTable(views, frames, at_least=sampler.window.size)
        self.decoders = Decoders(self.table, processes)
        self._cache = FrameCache(self.table, self.decoders, memory)
        self._windows = self._windows_of(range(len(clips)))

    def __len__(self) -> int:
        return len(self._windows)

    @property
    def labels(self) -> np.ndarray:
        """Of each window."""
        return self._labels[self._windows[:, 0]]

    def of_clips(self, places: Iterable[int]) -> "Examples":
        """The windows of some of the clips. They share the table, and all that has been decoded of it."""
        some = copy.copy(self)
        some._windows = self._windows_of(places)
        return some

    def index_batches(self, batch_size: int, seed: int, start: int = 0, share: Share = (0, 1)) -> grain.MapDataset:
        """Batches of `rows` `[B, T]` and `labels` `[B]`, without end, from number `start`.

        Each depends only on the seed and its number. A host gets only its `share` of each.
        """
        own = slice(share[0] * batch_size // share[1], (share[0] + 1) * batch_size // share[1])
        # A permutation an epoch and a draw a batch. grain's `shuffle` would take up to half a millisecond a window.
        epochs = grain.MapDataset.source([len(self)]).repeat().seed(seed).random_map(lambda n, rng: rng.permutation(n))
        order_in = functools.lru_cache(2)(epochs.__getitem__)

        def draw(number: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
            first, skipped = divmod(number * batch_size, len(self))
            parts = [order_in(first)[skipped : skipped + batch_size]]
            while (lacking := batch_size - sum(map(len, parts))) > 0:
                parts.append(order_in(first + len(parts))[:lacking])
            return {name: each[own] for name, each in self._draw(np.concatenate(parts), rng).items()}

        return grain.MapDataset.range(sys.maxsize).random_map(draw, seed=seed)[start:]

    def batches(
        self, batch_size: int, seed: int, start: int = 0, share: Share = (0, 1)
    ) -> Generator[dict[str, np.ndarray], None, None]:
        """The same batches, with `frames` in place of the rows."""
        return _on_threads(
            self.index_batches(batch_size, seed, start, share).map(
                lambda batch: {"frames": self._cache.gather(batch["rows"]), "labels": batch["labels"]}
            )
        )

    def _windows_of(self, places: Iterable[int]) -> np.ndarray:
        """The clip and the start of each."""
        return np.array([(place, start) for place in places for start in self._sampler.starts(self._lengths[place])])

    def _draw(self, chosen: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sampler, (clips, starts) = self._sampler, self._windows[chosen].T
        lengths = self._lengths[clips]
        if self._shift:
            starts = rng.integers(sampler.spare(lengths) + 1)
        offsets = rng.random((len(clips), sampler.window.frames)) if self._jitter else 0.5
        views = clips + len(self._lengths) * rng.integers(2, size=len(clips)) if self._flip else clips
        rows = self.table.rows_of(views[:, None], sampler.frames_at(lengths, starts, offsets))
        return {"rows": rows, "labels": self._labels[clips]}


def _reading_threads() -> int:
    return min(usable_cores(), _MAX_THREADS)


def decoding_processes() -> int:
    """One for each thread that reads. A lone thread gains nothing by one."""
    return threads if (threads := _reading_threads()) > 1 else 0


def map_on_threads(function: Callable[[Any], Any], items: Sequence[Any]) -> Generator[Any, None, None]:
    """`map`, working a few items ahead of its reader."""
    return _on_threads(grain.MapDataset.source(items).map(function))


def _on_threads(dataset: grain.MapDataset) -> Generator[Any, None, None]:
    threads = _reading_threads()
    # With room for only one item each, a thread that finished early would wait for the one before it.
    with closing(iter(dataset.to_iter_dataset(grain.ReadOptions(threads, 2 * threads)))) as iterator:
        yield from iterator
