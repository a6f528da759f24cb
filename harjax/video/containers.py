"""The kinds of video file that are read, and how FFmpeg is kept inside the one that it is given."""

from typing import Any, BinaryIO

import av
from av.container import InputContainer

from harjax.video.footage import MAX_PIXELS

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".avi", ".divx", ".mkv", ".webm", ".wmv", ".asf"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".flv", ".ogv", ".mxf", ".dv", ".rm", ".rmvb", ".gif"),
    *(".m2t", ".mod", ".tod", ".264", ".265", ".h264", ".h265", ".hevc", ".m2v", ".y4m", ".avc", ".h263", ".obu"),
    *(".dav", ".mjpeg", ".mjpg", ".ivf", ".nut", ".wtv", ".mxg", ".ifv", ".cine"),
}
# Left to itself, FFmpeg shows a text file as a video, and follows playlists to other files and addresses.
_DEMUXERS = (
    "asf,av1,avi,cine,dhav,dv,flv,gif,h263,h264,hevc,ifv,ivf,jpeg_pipe,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,"
    "mpjpeg,mxf,mxg,nut,obu,ogg,rm,wtv,yuv4mpegpipe"
)
# Twice the limit, so that a file a little past it still opens and is refused by its size.
DECODER_OPTIONS = {"max_pixels": str(2 * MAX_PIXELS)}
# PyAV 18 fails on metadata that is not UTF-8 without this argument, and PyAV 19 has dropped it.
OPEN_ARGUMENTS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


def open_container(file: BinaryIO) -> InputContainer:
    """No protocol is allowed, so a demuxer can open nothing beside `file`."""
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none", **DECODER_OPTIONS}
    return av.open(file, "r", options=options, **OPEN_ARGUMENTS)
