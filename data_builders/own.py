"""A user's own footage: class folders, CSV tables, or MMAction2's lists."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harjax.data.builder import VideoDatasetBuilder
from harjax.data.index import Side
from harjax.data.sources import Listing, Sample
from harjax.data_builders import PUBLISHED
from harjax.data_builders.folders import read_folders
from harjax.data_builders.lists import LIST_SUFFIXES, read_list
from harjax.errors import HarjaxError

_WORKBOOK_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers"}


class HarjaxOwn(VideoDatasetBuilder):
    """The user's own videos."""

    @classmethod
    def list_samples(cls, sources: Sequence[Path], root: Path | None = None) -> Listing:
        """`root` is the folder that the paths in a list start from."""
        samples: list[Sample] = []
        for source in {source.resolve(): source for source in sources}.values():
            if not source.exists():
                raise HarjaxError(f"{source} does not exist.")
            if source.suffix.lower() in _WORKBOOK_SUFFIXES:
                raise HarjaxError(f"{source} is a workbook. Save it as CSV UTF-8, and give that file.")
            is_list = source.is_file() and source.suffix.lower() in LIST_SUFFIXES
            samples += read_list(source, root) if is_list else read_folders(source)
        return Listing([replace(sample, group=sample.group or _known_group(sample)) for sample in _one_fold(samples)])


def _one_fold(samples: list[Sample]) -> list[Sample]:
    """The user's own split becomes the one official fold, if it has two sides."""
    sides = {side for sample in samples for side in sample.official}
    if "train" not in sides or sides == {"train"}:
        return [replace(sample, official=()) for sample in samples]
    if unplaced := [sample for sample in samples if not sample.official]:
        where = unplaced[0].origin or unplaced[0].path
        raise HarjaxError(f"{where}: other videos are split into train and test, and this one is in neither.")
    test: tuple[Side, ...] = ("test",)
    stands_in = "test" not in sides  # validation serves as the test side where there is no other
    return [replace(s, official=test) if stands_in and s.official == ("validation",) else s for s in samples]


def _known_group(sample: Sample) -> str | None:
    """The group that a published dataset would give a clip of this name."""
    # A folder of frames has no suffix to take off, though its name may hold dots.
    path = sample.path.with_name(f"{sample.path.name}.avi") if sample.path.is_dir() else sample.path
    for builder in PUBLISHED.values():
        if identity := builder.identify(path):
            return identity.group
    return None
