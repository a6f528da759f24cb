import numpy as np
import pytest
from PIL import Image

from harjax import HarjaxError, read_video
from tests.support import numbered, numbers_in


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


def test_sixteen_bit_grey(tmp_path):
    Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)).save(tmp_path / "1.png")
    assert (read_video(tmp_path) == 100).all()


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
