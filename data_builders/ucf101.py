"""UCF101 (Soomro, Zamir and Shah, 2012)."""

import re
from collections.abc import Sequence
from pathlib import Path

from harjax.data.builder import VideoDatasetBuilder
from harjax.data.index import Side
from harjax.data.sources import SourceVideo, find_videos, note_left_out, source_video, walk
from harjax.errors import HarjaxError
from harjax.progress import note
from harjax.storage import read_text

_CLIP = re.compile(r"v_(?P<action>\w+?)_g(?P<group>\d\d)_c\d\d")
_FOLDS = (1, 2, 3)
_SIDES: tuple[Side, ...] = ("train", "test")
_LAYOUT = """\
  UCF-101/<Class>/v_<Class>_g<NN>_c<NN>.avi
  ucfTrainTestlist/trainlist01.txt, testlist01.txt, ..."""


class HarjaxUcf101(VideoDatasetBuilder):
    """UCF101, or whichever of its clips are on disk, with the three official splits."""

    @classmethod
    def list_videos(cls, sources: Sequence[Path]) -> list[SourceVideo]:
        paths = [path for source in sources for path in find_videos(source)]
        clips = [(path, match) for path in paths if (match := _CLIP.fullmatch(path.stem))]
        if not clips:
            raise HarjaxError(f"No UCF101 clips in {', '.join(map(str, sources))}. Expected:\n{_LAYOUT}")
        note_left_out([path for path in paths if not _CLIP.fullmatch(path.stem)], "not named like a UCF101 clip")
        folds = _read_lists(sources)
        if folds:
            listed = set().union(*folds)
            note(f"Found {len(listed & {path.stem for path, _ in clips})} of the {len(listed)} listed clips.")
            note_left_out([path for path, _ in clips if path.stem not in listed], "in no official list")
            clips = [(path, match) for path, match in clips if path.stem in listed]
        else:
            note("No split lists found, so the official splits come from the clips' group numbers.")
        videos = []
        for path, match in clips:
            label = _label(path, match["action"])
            sides = tuple(fold.get(path.stem, "unused") for fold in folds) or official_sides(int(match["group"]))
            videos.append(source_video(path, f"{label}/{path.name}", label, group_of(path), sides))
        return videos


def group_of(path: Path) -> str | None:
    """The recording that a clip was cut from, if it is named as UCF names them."""
    match = _CLIP.match(path.stem)
    return f"{match['action']}_g{match['group']}" if match else None


def official_sides(group: int) -> tuple[Side, ...]:
    """Splits 1, 2 and 3 test on groups 1-7, 8-14 and 15-21."""
    return tuple("test" if (group + 6) // 7 == fold else "train" for fold in _FOLDS)


def _label(path: Path, action: str) -> str:
    """The folder's spelling (HandstandPushups holds v_HandStandPushups_*), if clips are in class folders."""
    return path.parent.name if path.parent.name.lower() == action.lower() else action


def _read_lists(sources: Sequence[Path]) -> list[dict[str, Side]]:
    """For each fold, the side of each clip. The lists may also lie beside a source, as they unpack."""
    beside = [source.absolute().parent / "ucfTrainTestlist" for source in sources]
    found = {path.name: path for folder in (*beside, *sources) if folder.is_dir() for path in walk(folder)}
    names = {(fold, side): f"{side}list{fold:02d}.txt" for fold in _FOLDS for side in _SIDES}
    folds = range(1, 1 + max((fold for (fold, _), name in names.items() if name in found), default=0))
    if missing := [names[fold, side] for fold in folds for side in _SIDES if names[fold, side] not in found]:
        raise HarjaxError(f"Some UCF101 split lists are missing: {', '.join(missing)}.")
    return [{clip: side for side in _SIDES for clip in _read_list(found[names[fold, side]])} for fold in folds]


def _read_list(path: Path) -> list[str]:
    clips = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if match := _CLIP.search(line):
            clips.append(match[0])
        elif line.strip():
            raise HarjaxError(f"{path}, line {number}: expected <Class>/<clip>.avi, not {line[:60]!r}.")
    return clips
