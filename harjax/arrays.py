"""Named arrays in an .npz file, with a checksum over them all."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from harjax.errors import DamageError
from harjax.storage import replacing

_CHECKSUM = "checksum"
# What NumPy and zipfile raise, by where the damage lies.
_DAMAGE = (ValueError, EOFError, OSError, RuntimeError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    # The checksum comes first, so that it is not lost with a damaged end of the file's directory.
    members: dict[str, Any] = {_CHECKSUM: _checksum(arrays), **arrays}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **members)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """A file from before format version 3 has only its members' own CRCs."""
    with path.open("rb") as file:
        try:
            with np.load(file) as stored:
                arrays = dict(stored)
            checksum = arrays.pop(_CHECKSUM, None)
            if not arrays or (checksum is not None and checksum != _checksum(arrays)):
                raise ValueError("the checksum differs")
        except _DAMAGE as error:
            raise DamageError(f"{path} is damaged.") from error
    return arrays


def _checksum(arrays: Mapping[str, Any]) -> int:
    crc = 0
    for name in sorted(arrays):
        array = np.ascontiguousarray(arrays[name])
        crc = zlib.crc32(array.data, zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), crc))
    return crc
