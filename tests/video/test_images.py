from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from harjax import HarjaxError, prepare, read_video
from harjax.data import Dataset
from harjax.video.frame_names import frames_among
from tests.support import numbered, numbers_in, touch, write_video


def test_frames_come_in_the_order_people_number_them_at_the_first_ones_size(tmp_path):
    for number in range(12):
        frame = numbered([number], 32 * (1 + number % 2), 64 * (1 + number % 2))[0]
        Image.fromarray(frame).convert(("RGB", "L", "RGBA", "P")[number % 4]).save(tmp_path / f"take2_{number}.png")
    frames = read_video(tmp_path)
    assert (frames.shape, numbers_in(frames)) == ((12, 32, 64, 3), list(range(12)))


def test_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # shown after a quarter turn clockwise
    Image.fromarray(np.rot90(numbered([77])[0])).save(tmp_path / "1.jpg", exif=exif)
    assert numbers_in(read_video(tmp_path)) == [77]


def squares(ground, figures, kind, channels=()):
    pictures = np.full((len(figures), 16, 24, *channels), ground, kind)
    for picture, figure in zip(pictures, figures, strict=True):
        picture[4:12, 4:12] = figure
    return pictures


@pytest.mark.parametrize(
    ("ground", "figures", "kind", "suffix", "shown"),
    [
        (20 * 257, [100 * 257, 200 * 257], np.uint16, "png", [20, 100, 200]),
        (80, [401, 920], np.uint16, "tif", [20, 100, 229]),
        (321, [1606, 3212], np.uint16, "pgm", [20, 100, 200]),
        (7950, [8000, 8150], np.uint16, "png", [0, 64, 255]),
        (-20, [0, 60], np.int16, "tif", [0, 64, 255]),
        (0.2, [0.4, 0.8], np.float32, "tif", [51, 102, 204]),
        (21.0, [25.0, 37.0], np.float64, "tif", [0, 64, 255]),
    ],
)
def test_deep_frames_share_one_scale_that_a_hot_pixel_does_not_set(tmp_path, ground, figures, kind, suffix, shown):
    pictures = squares(ground, figures, kind)
    pictures[0, 14, 20] = 30_000
    for number, picture in enumerate(pictures):
        cv2.imwrite(tmp_path / f"{number}.{suffix}", picture)
    frames = read_video(tmp_path)
    assert [frames[0, 0, 0, 0], *frames[:, 8, 8, 1]] == shown


@pytest.mark.parametrize(("kind", "white", "suffix"), [("u2", 1023, "png"), ("u2", 4095, "tif"), ("f4", 1, "tif")])
def test_deep_colour(tmp_path, kind, white, suffix):
    cv2.imwrite(tmp_path / f"1.{suffix}", squares(0, [np.array([0.2, 0.4, 0.8]) * white], kind, [3])[0])
    assert read_video(tmp_path)[0, 8, 8].tolist() == [204, 102, 51]


def test_a_thermal_video_and_a_stack_of_pages(tmp_path):
    pictures = squares(7950, [8000, 8150], np.uint16)
    frames = [av.VideoFrame.from_ndarray(picture, "gray16le") for picture in pictures]
    write_video(tmp_path / "a.mkv", frames, codec="ffv1", pixels="gray16le")
    cv2.imwritemulti(str(tmp_path / "a.tif"), list(pictures))
    assert [read_video(tmp_path / name)[:, 8, 8, 0].tolist() for name in ("a.mkv", "a.tif")] == [[64, 255]] * 2


@pytest.mark.parametrize(
    "names",
    [
        "0.0 0.05 0.1 0.15 0.9 1.0 1.25 1.5 10.0",
        "t_1617181920.95 t_1617181921.0 t_1617181921.033 t_1617181921.1",
        "cam1.8 cam1.9 cam1.10 cam1.11",
        "1617181920.66000000 1617181920.100000000 1617181921.0",
        "frame_-10 frame_-2 frame_0 frame_3",
        "clip_-001 clip_-002 clip_-010",
        "take1.1 take1.6 take1.11 take1.16",
        "2024-01-31_12-59-59_PM 2024-01-31_01-00-00_PM",
        "clip-2 clip-9 clip-10",
        "img_1 IMG_2 img_3",
        "shot shot(1) shot(2) shot(10)",
        "walk_1 walk_2 fall_3 lie_4",
        "a_0.5s a_0.75s a_1s a_1.25s a_10s",
        "31-01-2024_23-59-59 01-02-2024_00-00-00",
        "12-31-2023_23-59-59 01-01-2024_00-00-00 01-13-2024_00-00-00",
        "at_11.59.59AM at_12.00.00PM at_12.59.59PM at_1.00.00PM",
        "2024-01-05_09.59.59.5 2024-01-05_09.59.59.75 2024-01-05_10.00.00.0",
        "a b c",
    ],
)
def test_frames_keep_their_order_however_they_are_numbered_or_timed(names):
    paths = [Path(f"clip/{name}.png") for name in names.split()]
    assert frames_among(paths[::-1]) == frames_among(sorted(paths)) == paths


@pytest.mark.parametrize(
    "others", ["flow_x_{0} flow_y_{0}", "x_{0} y_{0}", "{0}_u {0}_v", "{0}x {0}y", "flow_{0}", "img_{0}_flow", "cover"]
)
def test_optical_flow_and_a_cover_are_not_frames(others):
    frames = [Path(f"clip/img_{number}.jpg") for number in range(3)]
    images = {Path(f"clip/{name.format(number)}.jpg") for name in others.split() for number in range(2)}
    assert frames_among([*images, *frames]) == frames


def test_folders_of_flow_and_of_two_series_are_refused_and_a_name_with_flow_in_it_is_not(tmp_path):
    for folder, names, cause in (("a", "xy", "only optical flow"), ("b", ["rgb", "depth"], "two series")):
        touch(tmp_path / folder, *(f"{name}_{number}.png" for name in names for number in range(3)))
        with pytest.raises(HarjaxError, match=cause):
            read_video(tmp_path / folder)
    assert len(frames_among([Path(f"clip/traffic_flow_{number}.jpg") for number in range(3)])) == 3
    assert not frames_among([Path("clip/flow_x/1.jpg")])


@pytest.mark.parametrize("suffix", ["webp", "png"])
def test_an_animated_image_is_a_video_with_its_own_times(tmp_path, suffix):
    (tmp_path / "videos/walk/monday").mkdir(parents=True)
    for clip in range(2):
        first, *rest = map(Image.fromarray, numbered(range(10 * clip, 10 * clip + 5)))
        path = tmp_path / f"videos/walk/monday/{clip}.{suffix}"
        first.save(path, save_all=True, append_images=rest, duration=[100, 100, 300, 100, 100], lossless=True)
    index = prepare(tmp_path / "videos", tmp_path / "data")
    clip = Dataset(tmp_path / "data").clip(index.videos[1])
    assert (index.fps, numbers_in(clip.read(range(len(clip))))) == (10, [10, 11, 12, 12, 12, 13, 14])
    with pytest.raises(HarjaxError, match="it is animated"):
        read_video(path.parent)
    first.save(path)
    with pytest.raises(HarjaxError, match="still image"):
        read_video(path)


def test_an_empty_folder_a_cut_image_and_an_oversized_one(tmp_path):
    with pytest.raises(HarjaxError, match="no frame images"):
        read_video(tmp_path)
    Image.effect_noise((64, 64), 50).save(tmp_path / "1.jpg")
    (tmp_path / "1.jpg").write_bytes((tmp_path / "1.jpg").read_bytes()[:900])
    with pytest.raises(HarjaxError, match=r"frame 1\.jpg: it is damaged"):
        read_video(tmp_path)
    Image.new("L", (20_000, 2)).save(tmp_path / "0.png")
    with pytest.raises(HarjaxError, match="20000x2, past the limit"):
        read_video(tmp_path)


def test_deep_colour_in_a_ppm_and_a_tiff_stack_and_a_border_of_no_readings(tmp_path):
    colour, thermal = squares(80, [401, 920], np.uint16, [3]), squares(7950, [8000, 8150], np.uint16)
    thermal[:, -1] = 0
    cv2.imwritemulti(str(tmp_path / "stack.tif"), list(colour))
    for suffix, pictures in (("ppm", colour), ("png", thermal)):
        (tmp_path / suffix).mkdir()
        for number, picture in enumerate(pictures):
            cv2.imwrite(tmp_path / suffix / f"{number}.{suffix}", picture)
    shown = [read_video(tmp_path / name)[:, 8, 8, 1].tolist() for name in ("stack.tif", "ppm", "png")]
    assert shown == [[100, 229], [100, 229], [64, 255]]
