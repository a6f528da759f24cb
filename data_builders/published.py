"""What the builders of published datasets share: clips known by their names, on any subset."""

import abc
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from harjax.data.builder import VideoDatasetBuilder
from harjax.data.index import Side
from harjax.data.sources import Listing, Sample, files_in, is_video, note_left_out, nothing_found, side_named
from harjax.errors import HarjaxError, first_few
from harjax.video.decode import VideoFile


class Identity(NamedTuple):
    label: str
    group: str
    official: tuple[Side, ...] = ()


class PublishedBuilder(VideoDatasetBuilder):
    TITLE: ClassVar[str]
    HOMEPAGE: ClassVar[str]
    LAYOUT: ClassVar[str]
    PROTOCOL: ClassVar[str]
    CLASSES: ClassVar[Sequence[str] | int]  # their names, or how many there are
    HAS_DISTINCTIVE_NAMES: ClassVar[bool] = True  # False if a user's own clips could be named so by chance

    @classmethod
    @abc.abstractmethod
    def identify(cls, path: Path) -> Identity | None:
        """What a clip's path says of it, or None if it is not named as this dataset names its clips."""

    @classmethod
    def list_samples(cls, sources: Sequence[Path]) -> Listing:
        files = files_in(sources)
        listing = cls.arrange(cls.find(files), [*files, *cls.files_beside(sources)])
        if stray := [sample.path for sample in listing.samples if side_named(sample.label)]:
            raise HarjaxError(f"{stray[0]}: the folder of a {cls.TITLE} clip must be named after its class.")
        if not listing.samples:
            raise nothing_found(f"{cls.TITLE} clips", sources, f"{cls.LAYOUT}\nPublished at {cls.HOMEPAGE}")
        used = {footage.path for sample in listing.samples for footage in sample.streams.values()}
        cls.note_unused([path for path in files if is_video(path) and path not in used])
        missing = [*cls._missing_classes({sample.label for sample in listing.samples}), *listing.caveats]
        caveats = [f"This is not all of {cls.TITLE}: {'; '.join(missing)}."] if missing else []
        return Listing(listing.samples, listing.protocol or cls.PROTOCOL, caveats)

    @classmethod
    def find(cls, files: Sequence[Path]) -> list[Sample]:
        identities = ((path, cls.identify(path)) for path in files if is_video(path))
        return [
            Sample(f"{it.label}/{cls.name_of(path)}", it.label, {"frames": VideoFile(path)}, it.group, it.official)
            for path, it in identities
            if it
        ]

    @classmethod
    def name_of(cls, path: Path) -> str:
        return path.name

    @classmethod
    def arrange(cls, clips: list[Sample], files: Sequence[Path]) -> Listing:
        """Applies the dataset's lists among `files`. The listing's caveats say what is missing."""
        return Listing(clips)

    @classmethod
    def files_beside(cls, sources: Sequence[Path]) -> list[Path]:
        """Lists that unpack next to the clips' folder, where the user may not think to point."""
        return []

    @classmethod
    def note_unused(cls, videos: Sequence[Path]) -> None:
        note_left_out(videos, f"not among the clips of {cls.TITLE}")

    @classmethod
    def _missing_classes(cls, found: Collection[str]) -> list[str]:
        if isinstance(cls.CLASSES, int):
            return [f"{len(found)} of its {cls.CLASSES} classes are here"] if len(found) < cls.CLASSES else []
        absent = [name for name in cls.CLASSES if name not in found]
        return [f"no clips of {first_few(absent, 6)}"] if absent else []


def beside(sources: Sequence[Path], name: str) -> list[Path]:
    return files_in(path for source in sources if (path := source.resolve().parent / name).exists())


def one_fold_each(number: int, folds: int) -> tuple[Side, ...]:
    """Group `number`, counted from 1, is tested in one fold and trained on in the others."""
    return tuple("test" if (number - 1) % folds == fold else "train" for fold in range(folds))


def listed_but_absent(listed: Collection[str], found: Collection[str]) -> list[str]:
    present = len(set(listed) & set(found))
    return [f"{present:,} of its {len(listed):,} listed clips are here"] if present < len(listed) else []
