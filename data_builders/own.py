"""A user's own footage: class folders, lists, or whatever a function of theirs lists."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from harjax.data.builder import VideoDatasetBuilder
from harjax.data.index import Side
from harjax.data.sources import Listing, Sample
from harjax.data_builders import PUBLISHED
from harjax.data_builders.folders import read_folders
from harjax.data_builders.grouping import with_groups
from harjax.data_builders.hca import HarjaxHca
from harjax.data_builders.lists.samples import read_function, read_list
from harjax.data_builders.registered import LabelledVideo
from harjax.errors import HarjaxError


class HarjaxOwn(VideoDatasetBuilder):
    """The user's own videos."""

    @classmethod
    def list_samples(
        cls,
        sources: Sequence[Path],
        root: Path | None = None,
        group_prefixes: Sequence[str] = (),
        list_videos: Callable[[Path], Iterable[LabelledVideo]] | None = None,
    ) -> Listing:
        """`root` is the folder that the paths in a list start from. `group_prefixes` has one for all, or one each.

        `list_videos` is a registered dataset's function, which reads each source in place of harjax.
        """
        if len(group_prefixes) not in (0, 1, len(sources)):
            raise HarjaxError(f"Give --group-prefix once, or once for each of the {len(sources)} sources, in order.")
        samples: list[Sample] = []
        prefixes: list[str] = []
        pairs = zip(sources, itertools.cycle(group_prefixes or [""]))
        for source, prefix in {source.resolve(): (source, prefix) for source, prefix in pairs}.values():
            if not source.exists():
                raise HarjaxError(f"{source} does not exist.")
            if list_videos:
                samples += read_function(list_videos, source)
            else:
                samples += read_folders(source) if source.is_dir() else read_list(source, root)
            prefixes += [prefix.strip()] * (len(samples) - len(prefixes))
        grouped = with_groups(samples, prefixes)
        return replace(grouped, samples=_with_named_groups(_one_fold(list(grouped.samples))))


def _one_fold(samples: list[Sample]) -> list[Sample]:
    """The user's own split becomes the one official fold, if it has two sides."""
    if len({sample.official for sample in samples}) == 1:
        return [replace(sample, official=()) for sample in samples]
    sides = {side for sample in samples for side in sample.official}
    if unplaced := [sample for sample in samples if not sample.official]:
        where = unplaced[0].origin or unplaced[0].path
        raise HarjaxError(f"{where}: other videos are split into train, val or test, and this one is in none.")
    if "train" not in sides:
        raise HarjaxError("The videos are split into val and test, with none for training. Prepare each on its own.")
    test: tuple[Side, ...] = ("test",)
    stands_in = "test" not in sides  # validation serves as the test side where there is no other
    return [replace(s, official=test) if stands_in and s.official == ("validation",) else s for s in samples]


def _with_named_groups(samples: list[Sample]) -> list[Sample]:
    """Adds the group that a published dataset would give each clip of such a name."""
    # A folder of frames has no suffix to take off, though its name may hold dots.
    paths = [Path(f"{sample.path}.avi") if sample.path.is_dir() else sample.path for sample in samples]
    groups: dict[int, str] = {}
    for builder in (builder for builder in PUBLISHED.values() if builder is not HarjaxHca):  # its clips are others'
        found = {place: identity for place, path in enumerate(paths) if (identity := builder.identify(path))}
        # 3_5_1.mp4 may as well be subject, action and take. It is taken for UT-Interaction's if the labels agree.
        pairs = {(identity.label, samples[place].label) for place, identity in found.items()}
        if builder.HAS_DISTINCTIVE_NAMES or len(pairs) == len(dict(pairs)):
            groups = {place: identity.group for place, identity in found.items()} | groups
    return [
        replace(sample, named_group=groups.get(place)) if sample.group else replace(sample, group=groups.get(place))
        for place, sample in enumerate(samples)
    ]
