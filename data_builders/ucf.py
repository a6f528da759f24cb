"""UCF101 (Soomro, Zamir and Shah, 2012), UCF50 (Reddy and Shah, 2013) and UCF11 (Liu, Luo and Shah, 2009).

A group is the clips cut from one source video.
"""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harjax.data.index import Side
from harjax.data.sources import Listing, Sample
from harjax.data_builders.published import Identity, PublishedBuilder, beside, listed_but_absent, one_fold_each
from harjax.errors import HarjaxError
from harjax.progress import note
from harjax.storage import read_text

_CLIP = re.compile(r"v_(?P<action>\w+?)_g(?P<group>\d\d)_c\d\d")
_UCF11_CLIP = re.compile(r"v_(?P<action>[a-z_]+)_(?P<group>\d\d)_\d\d")
_FOLDS = (1, 2, 3)
_SIDES: tuple[Side, ...] = ("train", "test")

# The classes that are not spelt as their clips' names spell them.
_RESPELT = {"HandStandPushups": "HandstandPushups", "Billards": "Billiards", "Pullup": "PullUps"}


def _label(path: Path, action: str) -> str:
    """The class folder's name. Clips that lie loose, or in folders such as train/, go by their own."""
    folder, action = path.absolute().parent.name, _RESPELT.get(action, action)
    return folder if difflib.SequenceMatcher(None, folder.lower(), action.lower()).ratio() > 0.7 else action


class HarjaxUcf101(PublishedBuilder):
    """UCF101, with its three official splits."""

    TITLE, CLASSES, PROTOCOL = "UCF101", 101, "official"
    HOMEPAGE = "https://www.crcv.ucf.edu/data/UCF101.php"
    LAYOUT = "UCF-101/<Class>/v_<Class>_g<NN>_c<NN>.avi\nucfTrainTestlist/trainlist01.txt, testlist01.txt, ..."

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        if not (match := _CLIP.match(path.stem)):
            return None
        # Splits 1, 2 and 3 test on groups 1-7, 8-14 and 15-21.
        tested_in = (int(match["group"]) + 6) // 7
        sides: tuple[Side, ...] = tuple("test" if fold == tested_in else "train" for fold in _FOLDS)
        return Identity(_label(path, match["action"]), f"ucf/{match['action']}_g{match['group']}", sides)

    @classmethod
    def files_beside(cls, sources: Sequence[Path]) -> list[Path]:
        return beside(sources, "ucfTrainTestlist")

    @classmethod
    def arrange(cls, clips: list[Sample], files: Sequence[Path]) -> Listing:
        if not (folds := _read_lists(files)):
            if clips:
                note("No split lists found, so the official splits come from the clips' group numbers.")
            return Listing(clips)
        listed = set().union(*folds)
        samples = [
            replace(clip, official=tuple(fold.get(clip.path.stem, "unused") for fold in folds))
            for clip in clips
            if clip.path.stem in listed
        ]
        return Listing(samples, caveats=listed_but_absent(listed, [clip.path.stem for clip in clips]))


def _read_lists(files: Sequence[Path]) -> list[dict[str, Side]]:
    """For each fold, the side of each clip."""
    found = {path.name: path for path in reversed(files)}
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


class HarjaxUcf50(PublishedBuilder):
    """UCF50, in 25 folds by group number."""

    TITLE, CLASSES, PROTOCOL = "UCF50", 50, "official"
    HOMEPAGE = "https://www.crcv.ucf.edu/data/UCF50.php"
    LAYOUT = "UCF50/<Class>/v_<Class>_g<NN>_c<NN>.avi"

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        identity = HarjaxUcf101.identify(path)
        return identity and identity._replace(official=one_fold_each(int(identity.group[-2:]), 25))


class HarjaxUcf11(PublishedBuilder):
    """UCF11 (YouTube Action), in 25 folds by group number."""

    TITLE, CLASSES, PROTOCOL = "UCF11", 11, "official"
    HOMEPAGE = "https://www.crcv.ucf.edu/data/UCF_YouTube_Action.php"
    LAYOUT = "<class>/v_<word>_<NN>/v_<word>_<NN>_<NN>.avi or .mpg"

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        if not (match := _UCF11_CLIP.fullmatch(path.stem)):
            return None
        # The word is not the class: basketball's clips say "shooting".
        folder = path.absolute().parent
        label = folder.parent.name if folder.name.startswith("v_") else folder.name
        return Identity(label, f"ucf11/{match['action']}_{match['group']}", one_fold_each(int(match["group"]), 25))
