"""Finds the footage that a list names."""

import functools
import os
import unicodedata
from collections.abc import Iterable
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath

from harjax.data.sources import as_text, files_in, is_video
from harjax.video.frame_names import is_image
from harjax.video.keypoints import ARRAY_SUFFIXES

_TRIED_NAMES = 200


class Finder:
    """`root` is the folder that paths start from, and below which videos are looked for by name."""

    def __init__(self, listed: Path, root: Path | None) -> None:
        self._listed, self._is_given, self.root = listed, root is not None, root or listed.parent
        self._taken: dict[Path, str] = {}

    def start_from(self, names: Iterable[str]) -> None:
        """The root is the list's own folder, unless its paths start from MMAction2's folders or the working folder."""
        stem, own = self._listed.stem, self._listed.parent
        kinds = ("rawframes", "videos") if "rawframes" in stem else ("videos", "rawframes")
        folders = [f"{kind}{suffix}" for kind in kinds for suffix in ("", *(f"_{word}" for word in stem.split("_")))]
        tried = list(islice(filter(None, names), _TRIED_NAMES))
        roots = [] if self._is_given else [own, *(own / folder for folder in folders), Path()]
        self.root = next((root for root in roots if any(os.path.lexists(_spelt(root, n)) for n in tried)), self.root)

    def at(self, written: str) -> Path:
        """The path that a user wrote, whether it exists or not. A video's suffix may be left off."""
        path = _spelt(self.root, written)
        if is_video(path) or os.path.lexists(path):
            return path
        return self._search(written, least=len(_parts(written))) or path

    def anywhere(self, *names: str) -> tuple[str, Path]:
        """The name and path of the first of these that is there. Each is an id, or a path on another machine."""
        for written in names:
            path = _spelt(self.root, written)
            if found := path if is_video(path) and os.path.lexists(path) else self._search(written, least=1):
                if written != names[0] or self._taken.setdefault(found, written) == written:
                    return (found.relative_to(self.root) if self.root in found.parents else found).as_posix(), found
                raise ValueError(f"{found} could be either {self._taken[found]} or {written}. Give it their folders")
        return (name := PurePosixPath(names[0].replace("\\", "/")).name), self.root / name

    def _search(self, written: str, least: int) -> Path | None:
        """The footage whose path ends most like the written one, and in at least `least` parts."""
        *folders, name = _parts(written) or [""]

        def likeness(path: Path) -> tuple[int, bool, bool]:
            pairs = zip(reversed(folders), reversed(_parts(str(path.parent))), strict=False)
            alike = 1 + sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            return alike, is_video(path), path.is_dir()  # frames and keypoints may be made from a video beside them

        ranked = sorted((likeness(path), path) for path in self._by_name.get(name, ()))
        if not ranked or ranked[-1][0][0] < least:
            return None
        if len(ranked) > 1 and ranked[-2][0] == ranked[-1][0]:
            raise ValueError(f"'{written}' could be {ranked[-2][1]} or {ranked[-1][1]}. Choose a folder with --root")
        return ranked[-1][1]

    @functools.cached_property
    def _by_name(self) -> dict[str, set[Path]]:
        found: dict[str, set[Path]] = {}
        for path in files_in([self.root]):
            if is_video(path) or path.suffix.lower() in ARRAY_SUFFIXES:
                for name in (path.name, path.stem):
                    found.setdefault(as_text(name), set()).add(path)
            elif is_image(path):
                found.setdefault(as_text(path.parent.name), set()).add(path.parent)
        return found


def _parts(written: str) -> tuple[str, ...]:
    return PurePosixPath(as_text(written.replace("\\", "/"))).parts


def _spelt(root: Path, written: str) -> Path:
    """A list may come from Windows or macOS, which spell paths their own way."""
    slashed = written.replace("\\", "/")
    spellings = (slashed, written, *(unicodedata.normalize(form, slashed) for form in ("NFC", "NFD")))
    paths = [root / os.path.expanduser(each) for each in dict.fromkeys(spellings)]  # noqa: PTH111 (Path's may raise)
    return next((path for path in paths if os.path.lexists(path)), paths[0])
