"""Whether a file stops before its container says that it does.

FFmpeg decodes such a file as far as it goes and reports nothing, and headers' frame counts are too often wrong
to tell. MPEG streams, and files recorded without a final size, declare nothing and always pass.
"""

import io
from typing import BinaryIO

_MP4_BOXES = {b"ftyp", b"moov", b"mdat", b"moof", b"mfra", b"free", b"skip", b"wide", b"uuid", b"sidx", b"meta"}
_MATROSKA_HEADER, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_cut_short(file: BinaryIO) -> bool:
    size, place = file.seek(0, io.SEEK_END), 0
    while place < size:
        file.seek(place)
        length = _chunk_length(file.read(16).ljust(16, b"\0"))
        if not length:
            break
        place += length
    file.seek(0)
    return place > size


def _chunk_length(header: bytes) -> int:
    """The length of the top-level chunk that starts with `header`, or 0 if it is unknown."""
    if header[:4] == b"RIFF":
        length = int.from_bytes(header[4:8], "little")
        return 0 if length in (0, 0xFFFFFFFF) else 8 + length
    if header[4:8] in _MP4_BOXES:
        length = int.from_bytes(header[:4])
        return int.from_bytes(header[8:]) if length == 1 else length
    if header[:4] in (_MATROSKA_HEADER, _MATROSKA_SEGMENT):
        width = 9 - header[4].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(header[4 : 4 + width]) & unknown
        return 0 if length == unknown else 4 + width + length
    return 0
