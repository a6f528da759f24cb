"""A record, as bytes: a run of consecutive frames of one video, in a TFDS example."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

import cv2
import numpy as np
import simplejpeg
import tensorflow_datasets as tfds
from tensorflow_datasets.proto import tf_example_pb2

from harjax.data.index import Stream, VideoInfo
from harjax.video.footage import Reader
from harjax.video.skeleton import JOINTS

FRAMES_PER_RECORD = 32
JPEG_QUALITY = 90


def features() -> tfds.features.FeaturesDict:
    # Sequence(Image) would decode every frame, and Video needs TensorFlow.
    def images(doc: str) -> tfds.features.Tensor:
        return tfds.features.Tensor(shape=(None,), dtype=np.str_, doc=doc)

    return tfds.features.FeaturesDict(
        {
            "video": tfds.features.Text(doc="The video's name in index.json"),
            "label": tfds.features.Text(doc="The class's name"),
            "start": tfds.features.Scalar(np.int64, doc="The place of the first frame in the video"),
            "frames": images("Consecutive frames, as JPEG; may be empty"),
            "masks": images("Their silhouettes, as PNG; may be empty"),
            "keypoints": images("Their skeletons, as little-endian float32 [people, 18, 3]; may be empty"),
        }
    )


def encode_record(video: VideoInfo, start: int, streams: Mapping[Stream, Sequence[bytes]]) -> bytes:
    example = tf_example_pb2.Example()
    fields = example.features.feature
    fields["video"].bytes_list.value.append(video.name.encode())
    fields["label"].bytes_list.value.append(video.label.encode())
    fields["start"].int64_list.value.append(start)
    for stream in get_args(Stream):
        fields[stream].bytes_list.SetInParent()
    for stream, images in streams.items():
        fields[stream].bytes_list.value.extend(images)
    return example.SerializeToString(deterministic=True)


class FrameRun(NamedTuple):
    video: str
    start: int
    images: Sequence[bytes]


def decode_record(record: bytes, stream: Stream) -> FrameRun:
    fields = tf_example_pb2.Example.FromString(record).features.feature
    name, start = fields["video"].bytes_list.value[0], fields["start"].int64_list.value[0]
    return FrameRun(name.decode(), start, fields[stream].bytes_list.value)


def pixels_of(reader: Reader, frame: Any, stream: Stream) -> np.ndarray | list[np.ndarray]:
    """JPEG's own planes where they can be had, and otherwise the picture."""
    return (stream == "frames" and reader.planes(frame)) or reader.picture(frame)


def encode_picture(pixels: np.ndarray | list[np.ndarray], stream: Stream) -> bytes:
    # At this quality the fast DCT's error is far below that of the quantisation.
    if isinstance(pixels, list):
        return simplejpeg.encode_jpeg_yuv_planes(*pixels, JPEG_QUALITY, fastdct=True)
    if stream == "keypoints":
        return pixels.astype("<f4").tobytes()
    if stream == "masks":
        return cv2.imencode(".png", pixels[..., 0], [cv2.IMWRITE_PNG_BILEVEL, 1])[1].tobytes()
    return simplejpeg.encode_jpeg(pixels, JPEG_QUALITY, colorsubsampling="420", fastdct=True)


def decode_picture(image: bytes, stream: Stream, at_least: int | None = None) -> np.ndarray:
    """uint8 RGB, or skeletons. With `at_least`, a JPEG may come out smaller, down to that many pixels a side."""
    if stream == "keypoints":
        return np.frombuffer(image, "<f4").reshape(-1, JOINTS, 3)
    if stream == "masks":
        return np.asarray(cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR))
    if not at_least:
        return simplejpeg.decode_jpeg(image)
    height, width, *_ = simplejpeg.decode_jpeg_header(image)
    # Halving is nearly free in the DCT, unlike libjpeg's other ratios.
    factor = next((f for f in (8, 4, 2) if min(height, width) >= f * at_least), 1)
    return simplejpeg.decode_jpeg(
        image, fastdct=True, fastupsample=True, min_height=-(-height // factor), min_width=-(-width // factor)
    )
