"""The decoder, on generated videos that carry each frame's number in their pixels."""

import os
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from harjax import read_video
from harjax.video.clips import FileClip
from harjax.video.decode import VideoFile
from harjax.video.footage import VideoError
from tests.support import numbered, numbers_in, write_video

COLOURS = np.array([(200, 40, 40), (40, 190, 60), (30, 60, 210), (20, 20, 20), (235, 235, 235), (190, 140, 110)])


def at_rate(path, fps):
    clip = FileClip(VideoFile(path), fps, 256)
    return numbers_in(clip.read(range(len(clip))))


def without_b_frames(stream):
    stream.codec_context.max_b_frames = 0


def remux(source, target, change):
    """Copies the packets, through `change(packets)`."""
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in change([packet for packet in old.demux() if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return target


@pytest.mark.parametrize("length", [1, 15, 16, 17, 50])
@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.mkv", "libx264"), ("a.mpg", "mpeg2video")]
)
def test_every_frame_comes_out_once(tmp_path, name, codec, length):
    path = write_video(tmp_path / name, numbered(range(length)), codec=codec)
    frames = read_video(path)
    assert (frames.dtype, frames.shape) == (np.uint8, (length, 32, 64, 3))
    assert numbers_in(frames) == at_rate(path, 25) == list(range(length))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_rotation_tags(tmp_path, degrees, mirrored):
    upright = numbered([3, 5]).copy()
    upright[:, :8] = 128
    # The tag says: turn anticlockwise by `degrees`, then mirror.
    stored = np.rot90(upright[:, :, ::-1] if mirrored else upright, -degrees // 90, axes=(1, 2)).copy()
    path = write_video(tmp_path / "a.mp4", stored, tweak=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    assert np.abs(read_video(path).astype(int) - upright).mean() < 2


@pytest.mark.parametrize(("degrees", "shape"), [(0, (32, 96)), (90, (96, 32))])
def test_non_square_pixels(tmp_path, degrees, shape):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(degrees)

    assert read_video(write_video(tmp_path / "a.mp4", numbered([1, 2]), tweak=tag)).shape == (2, *shape, 3)


def test_one_scene_gives_the_same_moments_at_any_rate(tmp_path):
    """A frame's number is its time in hundredths of a second."""
    uneven = np.cumsum([0, *np.random.default_rng(0).choice([0.01, 0.02, 0.03], 120)])
    for name, times in {"25": np.arange(50) / 25, "60": np.arange(120) / 60, "vfr": uneven[uneven < 2]}.items():
        frames = numbered(np.round(times * 100).astype(int))
        path = write_video(tmp_path / f"{name}.mp4", frames, round(len(times) / 2), times if name == "vfr" else None)
        moments = at_rate(path, 25)
        assert len(moments) in (50, 51)
        np.testing.assert_allclose(moments[:50], np.arange(50) * 4, atol=2)


def test_a_pause_holds_the_frame_on_show(tmp_path):
    path = write_video(tmp_path / "a.mkv", numbered(range(4)), 10, times=[0, 0.1, 0.6, 0.7])
    assert at_rate(path, 10) == [0, 1, 1, 1, 1, 1, 2, 3]


def test_timestamps_that_start_late(tmp_path):
    path = write_video(tmp_path / "a.mkv", numbered(range(10)), times=3600 + np.arange(10) / 25)
    assert at_rate(path, 25) == list(range(10))


def test_timestamps_out_of_order(tmp_path):
    def with_b_frames(stream):
        stream.codec_context.max_b_frames = 2

    def stamp_in_decoding_order(packets):
        for number, packet in enumerate(packets):
            packet.pts = packet.dts = number * 40
        return packets

    source = write_video(tmp_path / "a.mkv", numbered(range(40)), codec="mpeg4", tweak=with_b_frames)
    path = remux(source, tmp_path / "b.mkv", stamp_in_decoding_order)
    with VideoFile(path).open() as video:
        stamps = [frame.pts for frame in video.frames()]
    assert stamps != sorted(stamps)
    assert at_rate(path, 25) == list(range(40))


@pytest.mark.parametrize("claimed", [3, 60])
def test_a_wrong_count_in_the_header(tmp_path, claimed):
    path = write_video(tmp_path / "a.avi", numbered(range(12)), codec="mpeg4")
    raw = bytearray(path.read_bytes())
    for place in (raw.index(b"avih") + 24, raw.index(b"strh") + 40):
        assert raw[place] == 12
        raw[place] = claimed
    path.write_bytes(raw)
    assert at_rate(path, 25) == list(range(12))


def as_yuv(rgb, matrix, full_range, depth):
    """R'G'B' from 0 to 1 as a 4:4:4 frame, by the standards' formulas."""
    red, blue = {"601": (0.299, 0.114), "709": (0.2126, 0.0722), "2020": (0.2627, 0.0593)}[matrix]
    luma = rgb @ (red, 1 - red - blue, blue)
    cb, cr = (rgb[..., 2] - luma) / (2 - 2 * blue), (rgb[..., 0] - luma) / (2 - 2 * red)
    planes = (
        [255 * luma, 128 + 255 * cb, 128 + 255 * cr]
        if full_range
        else [16 + 219 * luma, 128 + 224 * cb, 128 + 224 * cr]
    )
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], "yuv444p" if depth == 8 else "yuv444p10le")
    for plane, values in zip(frame.planes, planes, strict=True):
        target = np.frombuffer(plane, np.uint8 if depth == 8 else "<u2").reshape(frame.height, -1)
        target[:, : frame.width] = np.round(values * 2 ** (depth - 8))
    return frame


def write_patches(path, rgb, matrix, full_range=False, depth=8, **tags):
    tags = {"colorspace": {"601": 6, "709": 1, "2020": 9}[matrix], "color_range": 2 if full_range else 1, **tags}
    frame = as_yuv(np.tile(rgb.repeat(16, 0), (16, 1, 1)), matrix, full_range, depth)

    def tag(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)

    write_video(path, [frame], pixels=frame.format.name, tweak=tag)
    return read_video(path)[0, 8, 8::16]


@pytest.mark.parametrize("depth", [8, 10])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize("matrix", ["601", "709"])
def test_colour_matrices_ranges_and_depths(tmp_path, matrix, full_range, depth):
    np.testing.assert_allclose(
        write_patches(tmp_path / "a.mp4", COLOURS / 255, matrix, full_range, depth), COLOURS, atol=3
    )


def test_grey_and_odd_sizes(tmp_path):
    frames = numbered(range(3), 33, 65) // 2 + 60
    for pixels in ("gray", "yuv420p"):
        decoded = read_video(write_video(tmp_path / f"{pixels}.mkv", frames, codec="ffv1", pixels=pixels))
        np.testing.assert_allclose(decoded, frames, atol=3)


def test_a_change_of_size_and_clock_in_mid_stream(tmp_path):
    first = write_video(tmp_path / "1.ts", numbered(range(30)))
    second = write_video(tmp_path / "2.ts", numbered(range(30, 60), 64, 128))
    (tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert read_video(tmp_path / "joined.ts").shape == (60, 32, 64, 3)
    assert at_rate(tmp_path / "joined.ts", 25) == list(range(60))


def write_streams(path, videos):
    with av.open(path, "w") as output:
        audio = output.add_stream("aac", rate=8000, layout="mono")
        streams = [output.add_stream("libx264", rate=25, height=v.shape[1], width=v.shape[2]) for v in videos]
        sound = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        sound.sample_rate = 8000
        output.mux(audio.encode(sound) + audio.encode())
        for stream, frames in zip(streams, videos, strict=True):
            for frame in frames:
                output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            output.mux(stream.encode())
    return path


def test_several_streams_give_the_main_one(tmp_path):
    path = write_streams(tmp_path / "a.mp4", [numbered(range(10), 64, 128), numbered(range(100, 110))])
    assert numbers_in(read_video(path)) == list(range(10))


def test_metadata_that_is_not_utf8(tmp_path):
    def name(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "XXXX"

    path = write_video(tmp_path / "a.avi", numbered(range(3)), codec="mpeg4", tweak=name)
    assert b"XXXX" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"XXXX", b"\xe9\xff\xfe\x80"))
    assert numbers_in(read_video(path)) == [0, 1, 2]


@pytest.mark.parametrize(
    "name", ["a b#?&[1].mp4", "-i.mp4", "concat:a|b.mp4", "%03d.mp4", "動画", "wrong.avi", os.fsdecode(b"caf\xe9.mp4")]
)
def test_any_file_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "plain.mp4", numbered(range(3))).rename(name)
    assert numbers_in(read_video(name)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{path}\n#EXT-X-ENDLIST\n"),
        ("list.mp4", "ffconcat version 1.0\nfile real.ts\n"),
    ],
)
def test_a_file_never_leads_to_another(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text(text.format(path=write_video(tmp_path / "real.ts", numbered(range(30)))))
    with av.open(name) as unguarded:
        assert len(list(unguarded.decode(video=0))) == 30
    with pytest.raises(VideoError, match="not a video"):
        read_video(name)


def test_files_without_pictures_are_named_with_the_reason(tmp_path):
    (tmp_path / "empty.mp4").touch()
    os.mkfifo(tmp_path / "pipe.mp4")
    write_streams(tmp_path / "sound.mp4", [])
    for name, reason in {"empty": "the file is empty", "pipe": "it is not a file", "sound": "it has no video"}.items():
        with pytest.raises(VideoError, match=f"{name}.mp4: {reason}"):
            read_video(tmp_path / f"{name}.mp4")


@pytest.mark.parametrize("kept", [0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *((suffix, "mpeg4") for suffix in ("avi", "mp4", "mov", "mkv", "wmv", "ts", "m2ts")),
        *(("mpg", "mpeg1video"), ("vob", "mpeg2video"), ("flv", "flv"), ("gif", "gif"), ("ogv", "libvpx")),
    ],
)
def test_a_truncated_file_is_refused(tmp_path, suffix, codec, kept):
    noise = np.random.default_rng(0).integers(0, 256, (30, 32, 64, 3), np.uint8)
    path = write_video(tmp_path / f"a.{suffix}", noise, codec=codec, pixels="rgb8" if codec == "gif" else "yuv420p")
    assert len(read_video(path)) == 30
    os.truncate(path, int(kept * path.stat().st_size) | 1)
    with pytest.raises(VideoError, match="truncated"):
        read_video(path)


def test_a_download_that_stopped_in_a_file_of_full_size(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered(range(200)), codec="mpeg4")
    raw = path.read_bytes()
    path.write_bytes(raw[: len(raw) * 2 // 3].ljust(len(raw), b"\0"))
    with pytest.raises(VideoError, match="truncated"):
        read_video(path)


@pytest.mark.parametrize("name", ["a.avi", "a.mp4", "a.mkv"])
def test_a_trailer_after_the_container_does_no_harm(tmp_path, name):
    path = write_video(tmp_path / name, numbered(range(5)), codec="mpeg4")
    path.write_bytes(path.read_bytes() + b"a phone's own trailer" * 9)
    assert numbers_in(read_video(path)) == list(range(5))


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
@pytest.mark.parametrize("name", ["a.ts", "a.m2ts", "a.mpg", "a.mkv"])
def test_padding_to_a_block_does_no_harm(tmp_path, name, filler):
    path = write_video(tmp_path / name, numbered(range(30)), codec="mpeg2video")
    path.write_bytes(path.read_bytes().ljust(1 << 15, filler))
    assert numbers_in(read_video(path)) == list(range(30))


@pytest.mark.parametrize(
    ("name", "container", "codec", "pixels"),
    [
        ("a.mjpeg", "mjpeg", "mjpeg", "yuvj420p"),
        ("a.mjpg", "mpjpeg", "mjpeg", "yuvj420p"),
        ("a.ivf", "ivf", "libvpx", "yuv420p"),
        ("a.nut", "nut", "mpeg4", "yuv420p"),
    ],
)
def test_recorders_exports(tmp_path, name, container, codec, pixels):
    path = write_video(tmp_path / name, numbered(range(20)), codec=codec, pixels=pixels, container=container)
    assert at_rate(path, 25) == list(range(20))


def test_a_dahua_export(tmp_path):
    """Each DHAV record holds a packet, the date to a second, and a 16-bit count of milliseconds."""
    source = write_video(tmp_path / "a.h264", numbered(range(30)), 10, container="h264", tweak=without_b_frames)
    with av.open(source) as raw, (tmp_path / "a.dav").open("wb") as out:
        for n, packet in enumerate(packet for packet in raw.demux() if packet.size):
            kind, length = 0xFD if packet.is_keyframe else 0xFC, 40 + packet.size
            date = 24 << 26 | 1 << 22 | 1 << 17 | n // 10
            out.write(struct.pack("<4sB3xIIIHBx", b"DHAV", kind, n, length, date, 100 * n, 8))
            out.write(bytes([0x80, 0, 8, 4, 0x81, 0, 8, 10]) + bytes(packet) + b"dhav" + struct.pack("<I", length))
    assert at_rate(tmp_path / "a.dav", 10) == list(range(30))


def pq(light):
    power = (203 * light / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(light):
    display = 203 * light / 1000
    scene = display * (display @ (0.2627, 0.678, 0.0593))[:, None] ** (1 / 1.2 - 1)
    upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


@pytest.mark.parametrize(("encode", "transfer"), [(pq, 16), (hlg, 18)])
def test_hdr_looks_like_its_sdr_twin(tmp_path, encode, transfer):
    """The twin is mapped into HDR as ITU-R BT.2408 says, with BT.2087's matrix. The last patch is a highlight."""
    to_bt2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    light = np.vstack([(COLOURS / 255) ** 2.4, [4, 4, 4]]) @ to_bt2020.T
    shown = write_patches(tmp_path / "a.mp4", encode(light), "2020", depth=10, color_trc=transfer, color_primaries=9)
    np.testing.assert_allclose(shown, [*COLOURS, (255, 255, 255)], atol=6)


@pytest.mark.parametrize(("height", "width"), [(2, 20_000), (9000, 9000), (16_000, 16_000)])
def test_frames_past_the_limit_are_refused_from_the_header(tmp_path, height, width):
    (tmp_path / "a.y4m").write_text(f"YUV4MPEG2 W{width} H{height} F25:1 Ip C420\nFRAME\n")
    with pytest.raises(VideoError, match=f"{width}x{height}, past the limit"):
        read_video(tmp_path / "a.y4m")
