"""Files and directories: writes that survive a kill, by one job at a time."""

import abc
import io
import json
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import charset_normalizer
from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict

from harjax.buckets import LOCK, publish
from harjax.errors import DamageError, HarjaxError, first_few
from harjax.progress import note

MAX_TEXT_BYTES = 256 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PARTIAL = ".partial"


def require_short(path: Path) -> None:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise HarjaxError(f"{path} is larger than {MAX_TEXT_BYTES >> 20} MB, the limit for a list.")


def read_text(path: Path) -> str:
    """A file that a user wrote or saved."""
    require_short(path)
    # It lists each encoding that fits. Its own choice among them takes some short UTF-8 files for Windows-1252.
    fitting = charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := io.StringIO(str(match), newline=None).read()):
        raise HarjaxError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if not text.strip():
        raise HarjaxError(f"{path} is empty.")
    if match.encoding == "cp1252":
        note(f"Reading {path} as Windows-1252. If its letters come out wrong, save it as UTF-8.")
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which becomes `path` only once it is whole and on the disk."""
    partial = path.with_name(path.name + _PARTIAL)
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def claim(directory: Path, *markers: str) -> Iterator[None]:
    """Locks a directory that is new, empty, or ours because it holds one of the files `markers`.

    A bucket's copy is published at the end.
    """
    if directory.exists() and not directory.is_dir():
        raise HarjaxError(f"{directory} is a file. Choose a folder for the output.")
    directory.mkdir(parents=True, exist_ok=True)
    harmless = {LOCK, ".DS_Store", "lost+found", *(marker + _PARTIAL for marker in markers)}
    names = {path.name for path in directory.iterdir()} - harmless
    if names and names.isdisjoint(markers):
        raise HarjaxError(f"{directory} already holds other files. Choose a new or empty folder.")
    try:
        lock = FileLock(directory / LOCK).acquire(blocking=False)
    except Timeout:
        raise HarjaxError(f"Another harjax process is writing to {directory}.") from None
    with lock:
        try:
            yield
        finally:
            publish(directory)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Document(Record):
    """A JSON file with a fixed name, a format version and a checksum."""

    FILE: ClassVar[str]
    FORMAT_VERSION: ClassVar[int] = 3
    UNCHECKED: ClassVar[tuple[str, ...]] = ()  # fields that the checksum leaves out, as a user may edit them

    def write(self, directory: Path) -> None:
        fields = self.model_dump()
        stored = {"format_version": self.FORMAT_VERSION, "checksum": self._checksum(fields), **fields}
        with replacing(directory / self.FILE) as path:
            path.write_text(json.dumps(stored, indent=1), encoding="utf-8")

    @classmethod
    def read(cls, directory: Path) -> Self:
        path = directory / cls.FILE
        try:
            fields = dict(json.loads(path.read_bytes()))
            if (version := fields.pop("format_version")) > cls.FORMAT_VERSION:
                raise HarjaxError(f"{path} has format version {version}. Upgrade harjax to open it.")
            if version >= 3 and fields.pop("checksum") != cls._checksum(fields):
                raise ValueError("it does not match its checksum")
            return cls.model_validate(cls.migrated(fields, version))
        except (ValueError, KeyError, TypeError) as error:
            raise DamageError(f"{path} is damaged: {str(error).splitlines()[0].rstrip('.')}.") from error

    @classmethod
    def read_if_there(cls, directory: Path) -> Self | None:
        return cls.read(directory) if (directory / cls.FILE).is_file() else None

    @classmethod
    def migrated(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """The fields of a file of that format version, as the current one would have them."""
        return fields

    @classmethod
    def _checksum(cls, fields: dict[str, Any]) -> int:
        checked = {name: value for name, value in fields.items() if name not in cls.UNCHECKED}
        return zlib.crc32(json.dumps(checked, sort_keys=True).encode())


class Resumable(Document):
    """Describes the work that owns a directory. Only the same work may go on there."""

    WORK: ClassVar[str]  # as messages name it

    @abc.abstractmethod
    def differences(self, other: Self) -> list[str]:
        """Why `other` is not this work going on."""

    def begun_in(self, directory: Path) -> Self | None:
        """What a claimed directory holds of this work, if anything. Other work is refused."""
        earlier = self.read_if_there(directory)
        if earlier and (differences := earlier.differences(self)):
            raise HarjaxError(f"{directory} holds another {self.WORK}: {first_few(differences)}. Choose another --out.")
        return earlier

    def write_or_match(self, directory: Path) -> None:
        if self.begun_in(directory) is None:
            self.write(directory)
            publish(directory)
