"""HMDB51 (Kuehne, Jhuang, Garrote, Poggio and Serre, 2011). A group is one class's clips of one source video."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harjax.data.index import Side
from harjax.data.sources import Listing, Sample
from harjax.data_builders.published import Identity, PublishedBuilder, beside, listed_but_absent
from harjax.errors import HarjaxError
from harjax.progress import note
from harjax.storage import read_text

_CLIP = re.compile(r"(?P<source_and_class>.+)_[fuhl]_[cn]m_np\d+_(fr|ba|le|ri)_(goo|med|bad)_\d+")
_LIST = re.compile(r"(?P<label>.+)_test_split(?P<fold>[123])\.txt")
_SIDES: dict[str, Side] = {"0": "unused", "1": "train", "2": "test"}


class HarjaxHmdb51(PublishedBuilder):
    """HMDB51, with its three official splits."""

    TITLE, CLASSES, PROTOCOL = "HMDB51", 51, "official"
    HOMEPAGE = "https://serre-lab.clps.brown.edu/resource/hmdb-a-large-human-motion-database/"
    LAYOUT = (
        "<class>/<source>_<class>_f_nm_np1_fr_med_<N>.avi (each <class>.rar unpacked too)\n"
        "testTrainMulti_7030_splits/<class>_test_split<1-3>.txt"
    )

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        match = _CLIP.fullmatch(path.stem)
        # The name cannot give the class: "sword" is how "sword_exercise" starts and "draw_sword" ends.
        return Identity(path.absolute().parent.name, f"hmdb51/{match['source_and_class']}") if match else None

    @classmethod
    def files_beside(cls, sources: Sequence[Path]) -> list[Path]:
        return beside(sources, "testTrainMulti_7030_splits")

    @classmethod
    def arrange(cls, clips: list[Sample], files: Sequence[Path]) -> Listing:
        lists = {(match["label"], int(match["fold"])): path for path in files if (match := _LIST.fullmatch(path.name))}
        if not lists:
            if clips:
                note("No testTrainMulti_7030_splits folder found, so there are no official folds.")
            return Listing(clips, "grouped")
        folds = range(1, 1 + max(fold for _, fold in lists))
        if missing := sorted({(clip.label, fold) for clip in clips for fold in folds} - set(lists)):
            label, fold = missing[0]
            raise HarjaxError(f"There is no {label}_test_split{fold}.txt for the clips in the folder '{label}'.")
        sides = {(clip, fold): side for (_, fold), path in lists.items() for clip, side in _read_list(path).items()}
        listed = {clip for clip, _ in sides}
        samples = [
            replace(clip, official=tuple(sides.get((clip.path.stem, fold), "unused") for fold in folds))
            for clip in clips
            if clip.path.stem in listed
        ]
        return Listing(samples, caveats=listed_but_absent(listed, [clip.path.stem for clip in clips]))


def _read_list(path: Path) -> dict[str, Side]:
    sides = {}
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if match := re.fullmatch(r"(.+)\.avi\s+([012])", line.strip()):
            sides[match[1]] = _SIDES[match[2]]
        elif line.strip():
            raise HarjaxError(f"{path}, line {number}: expected <clip>.avi and 0, 1 or 2, not {line[:60]!r}.")
    return sides
