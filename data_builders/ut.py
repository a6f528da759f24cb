"""UT-Interaction (Ryoo and Aggarwal, 2010) and UT-Tower (Chen, Ryoo and Aggarwal, 2010). A group is a sequence."""

import re
from collections.abc import Sequence
from pathlib import Path

from harjax.data.index import Side
from harjax.data.sources import Listing, Sample
from harjax.data_builders.published import Identity, PublishedBuilder
from harjax.errors import HarjaxError
from harjax.video.frame_names import is_image
from harjax.video.images import FrameImages

_INTERACTIONS = ("shake_hands", "hug", "kick", "point", "punch", "push")
_INTERACTION_CLIP = re.compile(r"(0|[1-9]\d?|1[01]\d)_(?P<sequence>[1-9]|1\d|20)_(?P<label>[0-5])")
_TOWER_ACTIONS = ("pointing", "standing", "digging", "walking", "carrying", "running", "wave1", "wave2", "jumping")
_TOWER_FRAME = re.compile(r"im(?P<action>0[1-9])_(?P<sequence>\d\d)_.*")
_TOWER_FPS = 10


class HarjaxUtInteraction(PublishedBuilder):
    """UT-Interaction's segmented sets. Each is scored on its own, leaving one sequence out."""

    TITLE, CLASSES, PROTOCOL = "UT-Interaction", _INTERACTIONS, "leave-one-group-out"
    HAS_DISTINCTIVE_NAMES = False
    HOMEPAGE = "https://cvrc.ece.utexas.edu/SDHA2010/Human_Interaction.html"
    LAYOUT = "segmented_set1/<index>_<sequence>_<class>.avi\nand/or segmented_set2/..."

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        if not (match := _INTERACTION_CLIP.fullmatch(path.stem)):
            return None
        # Sequences 1-10 are set 1, and 11-20 set 2. Fold n tests sequence n and trains on the rest of its set.
        own = int(match["sequence"]) - 1
        sides: tuple[Side, ...] = tuple(
            "test" if fold == own else "train" if fold // 10 == own // 10 else "unused" for fold in range(20)
        )
        return Identity(_INTERACTIONS[int(match["label"])], f"ut_interaction/{own + 1:02d}", sides)

    @classmethod
    def arrange(cls, clips: list[Sample], files: Sequence[Path]) -> Listing:
        sequences = {clip.official.index("test") for clip in clips}
        sets = {sequence // 10 for sequence in sequences}
        expected = 10 * len(sets)
        missing = [f"{len(sequences)} of {expected} sequences are here"] if len(sequences) < expected else []
        return Listing(clips, "official" if len(sets) > 1 else None, missing)


class HarjaxUtTower(PublishedBuilder):
    """UT-Tower, from its frames."""

    TITLE, CLASSES, PROTOCOL = "UT-Tower", _TOWER_ACTIONS, "leave-one-group-out"
    HOMEPAGE = "https://cvrc.ece.utexas.edu/SDHA2010/Aerial_View_Activity.html"
    LAYOUT = "Video_Frames/im<action 01-09>_<sequence 01-12>_<frame>.bmp"

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        if not (match := _TOWER_FRAME.fullmatch(path.stem)):
            return None
        return Identity(_TOWER_ACTIONS[int(match["action"]) - 1], f"ut_tower/{match['action']}_{match['sequence']}")

    @classmethod
    def find(cls, files: Sequence[Path]) -> list[Sample]:
        images = [path for path in files if is_image(path) and cls.identify(path)]
        # The foreground masks may have the same names as the frames.
        images = [path for path in images if "Video_Frames" in path.absolute().parts] or images
        sequences: dict[Identity, list[Path]] = {}
        for path in images:
            if identity := cls.identify(path):
                sequences.setdefault(identity, []).append(path)
        for paths in sequences.values():
            if len(folders := sorted({str(path.parent) for path in paths})) > 1:
                raise HarjaxError(f"Frames of one sequence lie in both {folders[0]} and {folders[1]}. Give just one.")
        return [
            Sample(f"{it.label}/{paths[0].name[:7]}", it.label, {"frames": FrameImages.of(paths, _TOWER_FPS)}, it.group)
            for it, paths in sequences.items()
        ]
