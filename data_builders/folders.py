"""A user's own footage, in a folder for each class."""

from collections.abc import Sequence
from pathlib import Path

from harjax.data.builder import VideoDatasetBuilder
from harjax.data.index import Side
from harjax.data.sources import SourceVideo, find_videos, note_left_out, source_video
from harjax.data_builders.ucf101 import group_of
from harjax.errors import HarjaxError, first_few
from harjax.progress import note

_TRAIN, _VALIDATION, _TEST = {"train", "training"}, {"val", "valid", "validation"}, {"test", "testing"}
_LAYOUT = """\
  <class>/<video>
  or train/<class>/<video> and test/<class>/<video>"""


class HarjaxFolders(VideoDatasetBuilder):
    """Videos in class folders, with or without train, val and test folders above them."""

    @classmethod
    def list_videos(cls, sources: Sequence[Path]) -> list[SourceVideo]:
        placed = [entry for source in sources for entry in _place(source)]
        splits = {split for _, split, _ in placed}
        if None in splits and len(splits) > 1:
            raise HarjaxError("Some videos are under train, val or test folders and some are not. Move them in.")
        # A lone train or test folder divides nothing, and val stands in for a missing test.
        has_fold = bool(splits & _TRAIN) and len(splits - _TRAIN) > 0
        tested = splits & _TEST or _VALIDATION

        def sides(split: str | None) -> tuple[Side, ...]:
            return ("train" if split in _TRAIN else "test" if split in tested else "unused",) if has_fold else ()

        return [
            source_video(path, "/".join([split, *parts] if split else parts), parts[0], group_of(path), sides(split))
            for path, split, parts in placed
        ]


def _place(source: Path) -> list[tuple[Path, str | None, tuple[str, ...]]]:
    """Each video with its split folder, if any, and its path from its class folder down."""
    paths = find_videos(source)
    root = source
    # Archives unpack into a folder of their own.
    while paths and len({path.relative_to(root).parts[0] for path in paths}) == 1:
        if min(len(path.relative_to(root).parts) for path in paths) < 3:
            break
        root /= paths[0].relative_to(root).parts[0]
    placed, loose = [], []
    for path in paths:
        parts, split = path.relative_to(root).parts, _as_split(root.resolve().name)
        if len(parts) > 2 and _as_split(parts[0]):
            parts, split = parts[1:], _as_split(parts[0])
        if len(parts) > 1:
            placed.append((path, split, parts))
        else:
            loose.append(path)
    if not placed:
        found = "no class folders with videos" if paths else "no videos"
        raise HarjaxError(f"{source} holds {found}. Expected:\n{_LAYOUT}")
    note_left_out(loose, "in no class folder")
    filled = {path.relative_to(root).parts[0] for path in paths}
    if empty := sorted(p.name for p in root.iterdir() if p.is_dir() and p.name[0] not in "._" and p.name not in filled):
        note(f"No videos in the folder(s) {first_few(empty)}.")
    return placed


def _as_split(folder: str) -> str | None:
    return folder.lower() if folder.lower() in _TRAIN | _VALIDATION | _TEST else None
