"""Videos to choose settings on, which are never those of the test side."""

import contextlib

from harjax.data.index import Index
from harjax.data.protocols import Split, families, make_splits
from harjax.errors import HarjaxError


def validation_split(index: Index, split: Split, seed: int) -> Split:
    """A split whose `test` is the fold's own validation side, or else a share of its training groups.

    That is a fifth, or up to a half if it takes more to have the classes on both sides.
    """
    if (own := own_validation_split(index, split)) and len(shared_classes(own)) > 1:
        return own
    training_side, best = index.model_copy(update={"videos": split.train}), [Split("", 0, (), (), ())]
    for count in (5, 4, 3, 2):
        with contextlib.suppress(HarjaxError):  # too few groups for that many folds
            folds = make_splits(training_side, f"by-video:{count}")  # which keeps groups together where it knows them
            most = max(len(shared_classes(fold)) for fold in folds)
            if most > len(shared_classes(best[0])):
                best = [fold for fold in folds if len(shared_classes(fold)) == most]
    if len(shared_classes(best[0])) < 2:
        raise HarjaxError(
            f"The training side of fold {split.fold} has too few groups to hold some out for validation: "
            "that takes two classes with two recordings each. Add recordings."
        )
    return best[seed % len(best)]


def shared_classes(split: Split) -> set[str]:
    return {video.label for video in split.train} & {video.label for video in split.test}


def own_validation_split(index: Index, split: Split) -> Split | None:
    """A split whose `test` is the videos that the dataset lists for validation, if it is an official one."""
    if split.protocol != "official":
        return None
    family = dict(zip((video.name for video in index.videos), families(index.videos), strict=True))
    taken = {family[video.name] for video in (*split.train, *split.test)}
    listed = (video for video in index.videos if video.official[split.fold - 1] == "validation")
    return Split(split.protocol, split.fold, split.train, tuple(v for v in listed if family[v.name] not in taken), ())
