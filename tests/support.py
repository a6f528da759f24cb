"""Generated footage and other helpers that tests share."""

import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

ROOT = Path(__file__).parent.parent
CLASSES = {"NA": (200, 40, 40), "[bold]green": (40, 200, 40), "青 007": (40, 40, 200)}
TINY = {
    "window.frames": 4,
    "window.size": 16,
    "encoder.widths": [4],
    "head.widths": [6],
    "train.epochs": 12,
    "train.batch_size": 4,
    "train.learning_rate": 0.02,
    "train.dtype": "float32",
}
_BITS = 8
# Folds follow the files' hashes. With its macroblock tree, x264 gives small frames other bytes from run to run.
_X264 = {"crf": "12", "preset": "veryfast", "mbtree": "0"}


def write_video(
    path, frames, rate=25, times=None, codec="libx264", pixels="yuv420p", tweak=None, container=None, sound_from=None
):
    """`times` are in seconds, and `tweak(stream)` may change the stream before it starts.

    With `sound_from`, a negative time, the file starts with sound alone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", format=container) as output:
        options = dict(_X264) if codec == "libx264" else {}
        frames = [f if isinstance(f, av.VideoFrame) else av.VideoFrame.from_ndarray(f, "rgb24") for f in frames]
        stream = output.add_stream(codec, rate=rate, options=options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = frames[0].height, frames[0].width, pixels
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if tweak:
            tweak(stream)
        if sound_from is not None:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 1152), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts, times = 32_000, 0, np.subtract(times, sound_from)
            sound = output.add_stream("mp2" if path.suffix == ".ts" else "pcm_s16le", rate=32_000, layout="mono")
            output.mux(sound.encode(silence) + sound.encode())
        for number, frame in enumerate(frames):
            if times is not None:
                frame.pts, frame.time_base = round(times[number] * 1000), Fraction(1, 1000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def remux(source, path):
    """The same packets in a file with another title."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as old, av.open(path, "w") as new:
        new.metadata["title"] = "x"
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.size:
                packet.stream = stream
                new.mux(packet)


def key_frames_every(count, b_frames=3):
    """A `tweak` for H.264."""
    settings = {"x264-params": f"keyint={count}:min-keyint={count}:scenecut=0:bframes={b_frames}"}
    return lambda stream: stream.codec_context.options.update(settings)


def spoil_packets(path, numbers):
    """Zeroes those packets of the video stream, counted in the file's order."""
    content = bytearray(path.read_bytes())
    with av.open(path) as video:
        packets = [(packet.pos, bytes(packet)) for packet in video.demux(video=0)]
    for place, data in (packets[number] for number in numbers):
        place = content.index(data, place)
        content[place : place + len(data)] = bytes(len(data))
    path.write_bytes(content)
    return path


def numbered(numbers, height=32, width=64):
    """Frames that show their number in binary, as black and white bars."""
    bits = (np.array(list(numbers))[:, None] >> np.arange(_BITS) & 1).astype(np.uint8) * 255
    bars = bits[:, np.arange(width) * _BITS // width]
    return np.ascontiguousarray(np.broadcast_to(bars[:, None, :, None], (len(bits), height, width, 3)))


def numbers_in(frames):
    def number(frame):
        centres = ((np.arange(_BITS) + 0.5) * frame.shape[1] / _BITS).astype(int)
        return int((frame[frame.shape[0] // 2, centres, 1] > 127) @ (1 << np.arange(_BITS)))

    return [number(frame) for frame in frames]


def tinted(colour, seed, length=10):
    """A clip that no other seed gives, and whose frames differ."""
    blocks = np.random.default_rng(seed).integers(-30, 30, (length, 2, 3, 1))
    return (blocks.repeat(16, 1).repeat(16, 2) + colour).astype(np.uint8)


def class_folders(root, per_class=7, seed=0, rate=25):
    for number, (label, colour) in enumerate(CLASSES.items()):
        for take in range(per_class):
            frames = tinted(colour, [seed, number, take], length=(3, 9, 40)[take % 3])
            write_video(root / label / f"clip {take}.mp4", frames, rate)
    return root


def command(*arguments):
    return [sys.executable, "-m", "harjax", *map(str, arguments)]


def set_options(overrides):
    return [f"--set={key}={json.dumps(value)}" for key, value in overrides.items()]


def python(code, cwd=None, **environment):
    """Runs code in a fresh interpreter, and gives what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=cwd, env={**os.environ, **environment}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]
