"""Hybrid Criminal Action (Ahmed, Yousaf and Yasin, 2021), composed from the three datasets that it was taken from."""

from collections.abc import Sequence
from pathlib import Path

from harjax.data_builders.casia import HarjaxCasia
from harjax.data_builders.hmdb51 import HarjaxHmdb51
from harjax.data_builders.published import Identity, PublishedBuilder
from harjax.data_builders.ut import HarjaxUtInteraction

_TAKEN: dict[type[PublishedBuilder], tuple[str, ...]] = {
    HarjaxUtInteraction: ("kick", "punch", "push"),
    HarjaxHmdb51: ("shoot_gun", "sword"),
    HarjaxCasia: ("fight",),
}


class HarjaxHca(PublishedBuilder):
    """HCA. Each class comes from one source, so the scene gives part of the label away."""

    TITLE, PROTOCOL = "HCA", "grouped:10"
    CLASSES = tuple(label for labels in _TAKEN.values() for label in labels)
    HOMEPAGE = ", ".join(source.HOMEPAGE for source in _TAKEN)
    LAYOUT = "\n".join(f"{source.TITLE}: {source.LAYOUT.splitlines()[0]}" for source in _TAKEN)

    @classmethod
    def identify(cls, path: Path) -> Identity | None:
        for source, labels in _TAKEN.items():
            if (identity := source.identify(path)) and identity.label in labels:
                return Identity(identity.label, identity.group)
        return None

    @classmethod
    def name_of(cls, path: Path) -> str:
        return HarjaxCasia.name_of(path)

    @classmethod
    def note_unused(cls, videos: Sequence[Path]) -> None:
        """Most of each source is not part of HCA."""
