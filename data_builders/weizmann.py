"""Weizmann (Gorelick, Blank, Shechtman, Irani and Basri, 2007). A group is a subject."""

import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from harjax.data.sources import Listing, Sample
from harjax.data_builders.published import Identity, PublishedBuilder
from harjax.errors import HarjaxError, first_few
from harjax.video.masks import Masks

_CLASSES = ("bend", "jack", "jump", "pjump", "run", "side", "skip", "walk", "wave1", "wave2")
_SUBJECTS = ("daria", "denis", "eli", "ido", "ira", "lena", "lyova", "moshe", "shahar")
# The digit of run1 counts takes, while that of wave1 counts hands.
_CLIP = re.compile(rf"(?P<subject>{'|'.join(_SUBJECTS)})_(?P<label>{'|'.join(_CLASSES)})[12]?")
_STRUCT = "original_masks"
_FPS = 25


class HarjaxWeizmann(PublishedBuilder):
    """Weizmann's videos, its silhouettes, or both."""

    TITLE, CLASSES, PROTOCOL = "Weizmann", _CLASSES, "leave-one-group-out"
    HOMEPAGE = "https://www.wisdom.weizmann.ac.il/~vision/SpaceTimeActions.html"
    LAYOUT = "<subject>_<class>.avi, in class folders or not\nand/or classification_masks.mat"

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        match = _CLIP.fullmatch(path.stem)
        return Identity(match["label"], f"weizmann/{match['subject']}") if match else None

    @classmethod
    def arrange(cls, clips: list[Sample], files: Sequence[Path]) -> Listing:
        samples = {clip.path.stem: replace(clip, name=f"{clip.label}/{clip.path.stem}") for clip in clips}
        for name, masks in (entry for path in files if path.suffix.lower() == ".mat" for entry in _read_masks(path)):
            if identity := cls.identify(Path(name)):
                sample = samples.get(name, Sample(f"{identity.label}/{name}", identity.label, {}, identity.group))
                paired = replace(masks, video=sample.streams.get("frames"))
                samples[name] = replace(sample, streams={**sample.streams, "masks": paired})
        groups = {sample.group for sample in samples.values()}
        absent = [subject for subject in _SUBJECTS if f"weizmann/{subject}" not in groups]
        return Listing(list(samples.values()), caveats=[f"no clips of {first_few(absent)}"] if absent else [])


def _read_masks(path: Path) -> Iterator[tuple[str, Masks]]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        struct = loadmat(path, variable_names=[_STRUCT]).get(_STRUCT)
    except (MatReadError, ValueError, TypeError, OSError, NotImplementedError, zlib.error) as error:
        raise HarjaxError(f"{path} is not a MATLAB file of version 7 or earlier, or is damaged: {error}") from error
    for name in () if struct is None else struct.dtype.names or ():
        yield name, Masks(path, np.moveaxis(np.atleast_3d(struct[name].item()), -1, 0), _FPS)
