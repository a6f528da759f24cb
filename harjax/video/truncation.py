"""Whether a file stops before its container says that it does.

FFmpeg decodes such a file as far as it goes and reports nothing, and headers' frame counts are too often wrong
to tell. So this walks the container's chunks, and sees whether the last one runs past the end. A raw stream, or a
file recorded without its sizes, declares nothing and always passes.
"""

import io
from collections.abc import Callable
from typing import BinaryIO

_MP4_BOXES = {b"ftyp", b"moov", b"mdat", b"moof", b"mfra", b"free", b"skip", b"wide", b"uuid", b"sidx", b"meta"}
_MATROSKA_HEADER, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_ASF_GUID_ENDS = bytes.fromhex("26b2758e66cf11a6d900aa0062ce6c")  # of its header and its data
_MPEG_START, _MPEG_PACK = b"\0\0\1", 0xBA
_AVI_HAS_INDEX = 0x10
_TS_SYNC = b"\x47"
_MOST_PADDING = 1 << 16
_HEADER_BYTES = 288  # enough for Ogg's table of segments


def is_cut_short(file: BinaryIO) -> bool:
    size, start = file.seek(0, io.SEEK_END), _read(file, 0, 1024).ljust(1024, b"\0")
    try:
        if start.startswith(b"GIF8"):
            return not _read(file, max(0, size - _MOST_PADDING), _MOST_PADDING).rstrip(b"\0\r\n").endswith(b";")
        for offset, packet in ((0, 188), (4, 192), (0, 204)):
            if start[offset::packet][:5] == 5 * _TS_SYNC:
                rest = _read(file, size - size % packet, packet)
                return bool(rest) and rest[offset : offset + 1] in (b"", _TS_SYNC)  # padding starts no packet
        if start.startswith(b"RIFF") and _lacks_its_index(file, start):
            return True
        is_flv = start.startswith(b"FLV")
        return _end_of_chunks(file, 13 if is_flv else 0, size, _flv_tag_length if is_flv else _chunk_length) > size
    finally:
        file.seek(0)


def _read(file: BinaryIO, place: int, count: int) -> bytes:
    file.seek(place)
    return file.read(count)


def _end_of_chunks(file: BinaryIO, place: int, end: int, length_of: Callable[[bytes], int]) -> int:
    """Goes from chunk to chunk, until `end` or one whose length is unknown, which `length_of` gives as 0."""
    while place < end and (length := length_of(_read(file, place, _HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"))):
        place += length
    return place


def _chunk_length(header: bytes) -> int:
    if header[:4] == b"RIFF":
        length = int.from_bytes(header[4:8], "little")
        return 0 if length in (0, 0xFFFFFFFF) else 8 + length
    if header[4:8] in _MP4_BOXES:
        length = int.from_bytes(header[:4])
        return int.from_bytes(header[8:16]) if length == 1 else length
    if header[:4] in (_MATROSKA_HEADER, _MATROSKA_SEGMENT):
        width = 9 - header[4].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(header[4 : 4 + width]) & unknown
        return 0 if length == unknown else 4 + width + length
    if header[:3] == _MPEG_START and header[3] == _MPEG_PACK:
        return 14 + (header[13] & 7) if header[4] >> 6 == 1 else 12
    if header[:3] == _MPEG_START and header[3] > _MPEG_PACK:
        return 6 + int.from_bytes(header[4:6])
    if header[1:16] == _ASF_GUID_ENDS:
        return int.from_bytes(header[16:24], "little")
    if header[:4] == b"OggS":
        return 27 + header[26] + sum(header[27 : 27 + header[26]])
    return 0


def _flv_tag_length(header: bytes) -> int:
    return 15 + int.from_bytes(header[1:4]) if header[0] in (8, 9, 18) else 0


def _lacks_its_index(file: BinaryIO, start: bytes) -> bool:
    """A download that reserved an AVI's size and then stopped leaves zeros where its index belongs."""
    place, end = 12, _chunk_length(start)
    while place < end and (header := _read(file, place, 8)) and header[:4] != b"idx1":
        if not any(header):
            return start[24:28] == b"avih" and bool(start[44] & _AVI_HAS_INDEX)
        place += 8 + (int.from_bytes(header[4:], "little") + 1) // 2 * 2
    return False
