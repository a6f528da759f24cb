"""Videos to choose settings on, which are never those of the test side."""

from harjax.data.index import Index
from harjax.data.protocols import Split, families, make_splits


def validation_split(index: Index, split: Split, seed: int) -> Split:
    """A split whose `test` is the fold's own validation side, or else about a fifth of its training groups."""
    if split.protocol == "official":
        family = dict(zip((video.name for video in index.videos), families(index.videos), strict=True))
        taken = {family[video.name] for video in (*split.train, *split.test)}
        listed = (video for video in index.videos if video.official[split.fold - 1] == "validation")
        if own := tuple(video for video in listed if family[video.name] not in taken):
            return Split(split.protocol, split.fold, split.train, own, ())
    # by-video keeps together whatever is known to belong together.
    folds = make_splits(index.model_copy(update={"videos": split.train}), "by-video")
    usable = [fold for fold in folds if not fold.problem]
    return usable[seed % len(usable)]
