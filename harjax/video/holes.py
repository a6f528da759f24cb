"""Damage that a demuxer passes over in silence.

In Matroska and AVI, FFmpeg goes on at the next packet that it can find. Matroska's lost frames then look like a pause,
and AVI's later frames, which are timed by counting, come early. What gives it away is bytes that no packet holds.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

import av
from av.container import InputContainer
from av.video.stream import VideoStream

_CLUSTER_BYTES, _PACKET_BYTES = 64, 24  # the most that the container adds
_AVI_CHUNK_BYTES = 8
_MOST_REORDERED = 4  # frames by which a key frame may be shown after those that are stored before it


class Holes:
    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self._container, self._stream, self._is_avi = container, stream, container.format.name == "avi"
        self._sizes: dict[int | None, int] = {}  # in bytes, by the place of the packet that follows

    def demux(self) -> Iterator[av.Packet]:
        """The stream's packets. It notes the holes between them, and times an AVI's by its index after one."""
        if not self._is_avi and not self._container.format.name.startswith("matroska"):
            yield from self._container.demux(self._stream)
            return
        explained, shift, index = None, 0, self._stream.index
        for packet in self._container.demux():
            if packet.stream_index != index or (place := packet.pos) is None:
                explained = explained and explained + packet.size + _PACKET_BYTES
                continue
            if explained and place > explained + _CLUSTER_BYTES:
                if not self._is_avi:
                    self._sizes[place] = place - explained
                elif (late := self._index_shift(packet)) > shift:
                    self._sizes[place], shift = place - explained, late
            if shift:
                packet.pts, packet.dts = _shifted_stamps(packet, shift)
            has_extras = packet.has_sidedata("matroska_block_additional")  # as transparency is, of any size
            explained = None if has_extras else place + packet.size + _PACKET_BYTES
            yield packet

    def filled(self, packets: Iterable[av.Packet], step: float) -> Iterator[av.Packet]:
        """Adds an empty packet for each frame that a hole took. Frames lie `step` apart in the stream's time base."""
        latest = None
        for packet in packets:
            stamp = packet.dts if self._is_avi else packet.pts
            if stamp is not None and latest is not None and packet.pos in self._sizes:
                lost = min(round((stamp - latest) / step) - 1, self._sizes[packet.pos])
                is_reordered = not self._is_avi and self._stream.codec_context.has_b_frames
                for number in range(lost if lost > _MOST_REORDERED * is_reordered else 0):
                    empty = av.Packet()
                    empty.pts, empty.dts = _shifted_stamps(packet, -round((lost - number) * step))
                    yield empty
            if stamp is not None:
                latest = stamp if latest is None else max(latest, stamp)
            yield packet

    def _index_shift(self, packet: av.Packet) -> int:
        entries, place = self._stream.index_entries, (packet.pos or 0) - _AVI_CHUNK_BYTES
        found = bisect_left(entries, place, key=lambda entry: entry.pos)
        is_listed = found < len(entries) and entries[found].pos == place
        return entries[found].timestamp - packet.dts if is_listed and packet.dts is not None else 0


def _shifted_stamps(packet: av.Packet, shift: int) -> list[int | None]:
    return [None if stamp is None else stamp + shift for stamp in (packet.pts, packet.dts)]
