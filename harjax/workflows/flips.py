"""Decides `augment.flip = "auto"`. A mirror turns walking left into walking right, so flips need a reason."""

import itertools
from collections.abc import Sequence

import numpy as np

from harjax.data.index import StoredVideo
from harjax.data.pipeline import labelled_clips
from harjax.data.protocols import families
from harjax.data.records import Dataset
from harjax.data.windows import spread
from harjax.metrics import wilson_interval
from harjax.pipeline.embeddings import standardiser
from harjax.pipeline.pipeline import Pipeline
from harjax.progress import note
from harjax.runs.recipe import Recipe, RecipeWork
from harjax.video.clips import Clip, DescribedClip

_CLIPS_A_CLASS, _ROWS_A_CLIP = 30, 64  # the most that the check reads
_ALLOWED_LOSS = 0.1  # of a pair of classes' balanced accuracy


def with_flip_decided(
    recipe: Recipe, dataset: Dataset, training: Sequence[StoredVideo], begun: RecipeWork | None
) -> Recipe:
    """Work that has `begun` keeps its decision."""
    if recipe.augment.flip != "auto":
        return recipe
    if begun:
        return recipe.with_flip(bool(begun.recipe.augment.flip))
    if not recipe.features.has_mirror:
        return recipe.with_flip(False)
    if dataset.index.is_published:  # none of the ten tells its classes apart by left and right
        return recipe.with_flip(True)
    if flip := _features_survive(recipe.pinned(), dataset, training):
        note("Flipping clips: on the training side, their mirror images keep every two classes apart.")
    else:
        note("Not flipping clips, as classes may differ by left and right. If none do: --set augment.flip=true")
    return recipe.with_flip(flip)


def _features_survive(recipe: Recipe, dataset: Dataset, videos: Sequence[StoredVideo]) -> bool:
    """Only clip features can show it. A network on pixels has none until it has trained."""
    index = dataset.index
    pipeline = Pipeline(recipe, len(index.classes), index.fps, index.main_stream)
    if pipeline.takes_pixels:
        return False
    clips, labels = labelled_clips(dataset, videos, recipe.streams)
    inputs = pipeline.fixed.of_records(clips)
    described = {place: clip for place, clip in enumerate(inputs) if isinstance(clip, DescribedClip)}
    mirrors = {place: clip.mirrored for place, clip in described.items() if clip.mirrored}
    by_class = [[place for place in described if labels[place] == label] for label in sorted(set(labels))]
    places = [each[n] for each in by_class for n in spread(len(each), _CLIPS_A_CLASS)]
    if not places:
        return False
    views = np.array([[_summary(described[place]), _summary(mirrors[place])] for place in places])
    return classes_survive_mirroring(views, np.array(labels)[places], np.array(families(videos))[places])


def classes_survive_mirroring(views: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> bool:
    """`views` is `[clips, 2, F]`: the features of each clip, and of its mirror image.

    Each clip's nearest neighbour in another group decides between two classes. With the mirror images among the
    neighbours, every pair must still be told apart: clearly better than by chance, and nearly as well as without.
    """
    rows = views.reshape(-1, views.shape[-1])
    mean, deviation = standardiser(rows)
    rows = ((rows - mean) / deviation).astype(np.float32)
    # Less each clip's own squared length, which changes no order among its neighbours.
    distances = (np.square(rows).sum(1) - 2 * rows[::2] @ rows.T).reshape(len(views), -1, 2)
    distances[groups[:, None] == groups] = np.inf
    classes = np.unique(labels)
    # [clips, classes]: the distance to each class's nearest clip.
    plain, mirrored = (
        np.stack([each[:, labels == label].min(1) for label in classes], 1)
        for each in (distances[..., 0], distances.min(-1))
    )

    def accuracy(nearest: np.ndarray, pair: tuple[int, int]) -> float:
        recalls = [
            (nearest[:, own] < nearest[:, other])[labels == classes[own]].mean() for own, other in (pair, pair[::-1])
        ]
        return float(np.mean(recalls))

    for pair in itertools.combinations(range(len(classes)), 2):
        count, kept = 2 * min(int(np.sum(labels == classes[n])) for n in pair), accuracy(mirrored, pair)
        if wilson_interval(round(kept * count), count)[0] <= 0.5 or kept < accuracy(plain, pair) - _ALLOWED_LOSS:
            return False
    return len(classes) > 1


def _summary(clip: Clip) -> np.ndarray:
    rows = np.array([np.ravel(row) for row in clip.read(spread(len(clip), _ROWS_A_CLIP))], np.float32)
    return np.concatenate([rows.mean(0), rows.std(0)])
