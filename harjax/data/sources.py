"""What builders list, and how they find it on disk."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path

from harjax.data.groups import recording_group
from harjax.data.index import SHARD_PATTERN, Side, Span, Stream, VideoInfo
from harjax.errors import HarjaxError, first_few
from harjax.progress import note
from harjax.video.containers import VIDEO_SUFFIXES
from harjax.video.decode import VideoFile
from harjax.video.footage import Footage
from harjax.video.keypoints import Keypoints, is_keypoints, keypoints_beside, video_beside

ARCHIVE_SUFFIXES = {".zip", ".rar", ".7z", ".tar", ".gz", ".tgz", ".bz2", ".xz"}
_SIDECAR_SUFFIXES = {".csv", ".json", ".md", ".txt", ".xgtf", ".mat", ".eaf", ".xlsx"}
_SIDE_NAMES: dict[str, Side] = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CLUTTER = {"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir", "lost+found", "$RECYCLE.BIN", "System Volume Information"}

FrameRange = tuple[int, int | None]  # the first frame's number, from 0, and that after the last; None is the end


@dataclass(frozen=True)
class Sample:
    """One labelled video: a whole recording, or a span of one."""

    name: str
    label: str
    streams: Mapping[Stream, Footage]
    group: str | None = None
    official: tuple[Side, ...] = ()
    _: KW_ONLY
    span: Span | None = None
    frames: FrameRange | None = None  # in place of `span`, until the plan has the frames' times
    named_group: str | None = None
    origin: str = ""  # the line of a list that asked for it
    identities: Mapping[str, str] = field(default_factory=dict)  # that line's people, cameras and so on, by column

    def describe(self, hashes: Sequence[str]) -> VideoInfo:
        recording = recording_group(hashes[0]) if hashes else f"recording/{as_text(self.path.name)}"
        return VideoInfo(
            name=as_text(self.name),
            label=as_text(self.label).strip(),
            group=as_text(self.group) if self.group else recording if self.span else None,
            named_group=self.named_group,
            official=self.official,
            span=self.span,
            hashes=tuple(hashes),
        )

    @property
    def path(self) -> Path:
        return next(iter(self.streams.values())).path


@dataclass(frozen=True)
class Listing:
    samples: Sequence[Sample]
    protocol: str | None = None  # the dataset's usual one; without it, the best that the samples allow
    caveats: Sequence[str] = ()  # to be said beside any score


def as_text(file_name: str) -> str:
    """One spelling on every system: macOS decomposes accents, and Linux allows any bytes."""
    return unicodedata.normalize("NFC", file_name.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def files_in(sources: Iterable[Path]) -> list[Path]:
    """The files that the sources are or hold, each once, in a fixed order, less hidden ones."""
    files: dict[Path, Path] = {}
    for source in sources:
        if not source.exists():
            raise HarjaxError(f"{source} does not exist.")
        for path in _walk(source) if source.is_dir() else [source]:
            files.setdefault(path.parent.resolve() / path.name, path)
    return list(files.values())


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Follows links, but not in circles. A prepared dataset is never footage."""
    if any(folder.glob(SHARD_PATTERN)):
        return
    above |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _CLUTTER:
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in above:
            yield from _walk(path, above)


def side_named(word: str) -> tuple[Side, ...]:
    """The side that a folder, a file or a cell names, as a sample's `official`; empty if it names none."""
    stem = re.sub(r"[-_ ]?(set|data|split|videos|clips|frames)$", "", word.lower())
    return (_SIDE_NAMES[stem],) if stem in _SIDE_NAMES else ()


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def note_left_out(paths: Iterable[Path], reason: str) -> None:
    """No footage is passed over unseen."""
    if names := [str(path) for path in paths if not _is_sidecar(path)]:
        note(f"Left out {len(names)} file(s), {reason}: {first_few(names)}")


def _is_sidecar(path: Path) -> bool:
    return path.suffix.lower() in _SIDECAR_SUFFIXES or bool(is_keypoints(path) and video_beside(path))


def stream_of(footage: Footage) -> dict[Stream, Footage]:
    return {"keypoints" if isinstance(footage, Keypoints) else "frames": footage}


def with_keypoints(listing: Listing) -> Listing:
    """Gives each video the keypoints that lie beside it under its name."""
    videos = {footage for sample in listing.samples if isinstance(footage := sample.streams.get("frames"), VideoFile)}
    found: dict[Footage | None, Footage] = {video: beside for video in videos if (beside := keypoints_beside(video))}
    samples = [
        replace(sample, streams={**sample.streams, "keypoints": found[video]})
        if (video := sample.streams.get("frames")) in found
        else sample
        for sample in listing.samples
    ]
    return replace(listing, samples=samples)


def nothing_found(what: str, sources: Sequence[Path], layout: str) -> HarjaxError:
    archives = [path.name for path in files_in(sources) if path.suffix.lower() in ARCHIVE_SUFFIXES]
    advice = f" Unpack {first_few(archives)} first." if archives else ""
    indented = "\n".join(f"  {line}" for line in layout.splitlines())
    return HarjaxError(f"No {what} in {first_few([str(source) for source in sources])}.{advice} Expected:\n{indented}")
