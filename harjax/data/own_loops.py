"""Batches for a user's own training loop."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Literal

import numpy as np

from harjax.data.index import StoredVideo
from harjax.data.memory import budget
from harjax.data.pipeline import Examples, decoding_processes, labelled_clips, map_on_threads
from harjax.data.protocols import make_split
from harjax.data.records import Dataset
from harjax.data.validation import own_validation_split, validation_split
from harjax.data.windows import Sampler, Window
from harjax.errors import HarjaxError, unknown_name
from harjax.video.clips import Clip, FramedClip
from harjax.video.framing import Framing


def batches(
    data: str | os.PathLike[str] | Dataset,
    batch_size: int,
    window: Window | None = None,
    *,
    side: Literal["train", "validation", "test"] = "train",
    validate: bool = False,
    protocol: str | None = None,
    fold: int = 1,
    seed: int = 0,
    start: int = 0,
) -> Iterator[dict[str, np.ndarray]]:
    """Reads one side of a fold of a prepared dataset, in batches of windows.

    Args:
        data: A prepared dataset.
        batch_size: The number of windows in each batch.
        window: How windows are cut. The default is 16 frames of 112 x 112, spread over each video.
        side: The training side comes shuffled and without end. The others give each window once, in order.
        validate: Holds some of the training groups out for validation, if the dataset lists no validation videos.
            Give it in the calls for both sides.
        protocol: How the videos are split. The default is the dataset's usual one.
        fold: The fold's number, from 1.
        seed: A training batch depends only on this and on its number.
        start: The number of the first batch, to resume from.

    Returns:
        Batches of `frames`, uint8 `[B, T, H, W, 3]`, and `labels`, int32 `[B]`, which are places in `index.classes`.
        Validation and test batches also have `videos`, int32 `[B]`, which are places in `index.videos`, and `mask`,
        bool `[B]`, which is false for the padding that fills the last batch.
    """
    if batch_size < 1:
        raise HarjaxError(f"batch_size must be above 0, not {batch_size}.")
    dataset = data if isinstance(data, Dataset) else Dataset(data)
    videos, window = _videos_of(dataset, side, validate, protocol, fold), window or Window()
    clips, labels = labelled_clips(dataset, videos)
    inputs, sampler = [FramedClip(clip, Framing(window.size)) for clip in clips], Sampler(window, dataset.index.fps)
    if side == "train":
        examples = Examples(inputs, labels, sampler, memory=budget(), processes=decoding_processes())
        return examples.batches(batch_size, seed, start)
    numbers = {video.name: number for number, video in enumerate(dataset.index.videos)}
    facts = {"labels": np.array(labels, np.int32), "videos": np.array([numbers[v.name] for v in videos], np.int32)}
    return _each_window_once(inputs, sampler, facts, batch_size, start)


def _videos_of(dataset: Dataset, side: str, validate: bool, protocol: str | None, fold: int) -> Sequence[StoredVideo]:
    split = make_split(index := dataset.usable(), protocol, fold)
    inner = validation_split(index, split, seed=0) if validate else own_validation_split(index, split)
    sides = {"train": (inner or split).train, "validation": inner.test if inner else (), "test": split.test}
    if side not in sides:
        raise unknown_name("side", side, sides)
    if not sides[side]:
        advice = " To hold some training videos out, give validate=True for both sides." * (side == "validation")
        raise HarjaxError(f"Fold {fold} of protocol {split.protocol} has no {side} videos.{advice}")
    return sides[side]


def _each_window_once(
    clips: Sequence[Clip], sampler: Sampler, facts: dict[str, np.ndarray], batch_size: int, start: int
) -> Iterator[dict[str, np.ndarray]]:
    """`facts` have a value for each clip."""
    windows = [(place, number) for place, clip in enumerate(clips) for number in range(sampler.count(len(clip)))]

    def batch(first: int) -> dict[str, np.ndarray]:
        chosen, frames = windows[first : first + batch_size], list[np.ndarray]()
        for place, own in itertools.groupby(chosen, lambda window: window[0]):
            frames += sampler.cut(clips[place], [number for _, number in own])
        padded = np.minimum(np.arange(batch_size), len(chosen) - 1)  # the last window is repeated
        of_clips = {name: values[np.array(chosen)[padded, 0]] for name, values in facts.items()}
        return {"frames": np.stack(frames)[padded], **of_clips, "mask": np.arange(batch_size) < len(chosen)}

    with closing(map_on_threads(batch, range(start * batch_size, len(windows), batch_size))) as coming:
        yield from coming
