"""The CASIA action database. A group is a take, in all three views."""

import re
from pathlib import Path

from harjax.data_builders.published import Identity, PublishedBuilder

_VIEWS = ("angleview", "horizontalview", "topdownview")
_CLIP = re.compile(rf"(({'|'.join(_VIEWS)})_)?(?P<take>p\d\d(p\d\d)?_(?P<label>[a-z]+)_a\d+)")


class HarjaxCasia(PublishedBuilder):
    """CASIA's actions and interactions, in whichever views are given."""

    TITLE, PROTOCOL = "CASIA", "grouped"
    CLASSES = ("rob", "fight", "followalways", "followtogether", "meetapart", "meettogether", "overtake")
    HOMEPAGE = "http://www.cbsr.ia.ac.cn/english/Action%20Databases%20EN.asp"
    LAYOUT = "<view>_p<NN>[p<NN>]_<action>_a<N>.avi\nor <view>/p<NN>[p<NN>]_<action>_a<N>.avi"

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        match = _CLIP.fullmatch(path.stem.lower())
        return Identity(match["label"], f"casia/{match['take']}") if match else None

    @classmethod
    def name_of(cls, path: Path) -> str:
        folders = [folder.lower() for folder in path.absolute().parent.parts if folder.lower() in _VIEWS]
        return path.name if path.name.lower().startswith(_VIEWS) or not folders else f"{folders[-1]}_{path.name}"
