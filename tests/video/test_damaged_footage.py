"""Damage costs only the frames that it touches."""

import os

import av
import pytest
from PIL import Image

import harjax
from harjax.data import Dataset
from tests.support import key_frames_every, numbered, numbers_in, spoil_packets, write_video


def cut(path, *spans):
    """The frames of each span, or why it was skipped; and what is said of those that were kept."""
    table = path.with_name("list.csv")
    table.write_text("path,label,start,end\n" + "".join(f"{path.name},{n},{span}\n" for n, span in enumerate(spans)))
    harjax.prepare(table, path.with_name("data"))
    dataset = Dataset(path.with_name("data"))
    found = {video.label: video.reason for video in dataset.index.skipped}
    for video in dataset.index.videos:
        found[video.label] = numbers_in(dataset.clip(video).read(range(video.lengths["frames"])))
    return [found[label] for label in sorted(found)], [v.problem for v in dataset.index.videos if v.problem]


@pytest.mark.parametrize("b_frames", [0, 3])
@pytest.mark.parametrize("packet", [0, 40, 43, 49])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_one_bad_packet_costs_its_group_of_pictures_at_most(tmp_path, suffix, packet, b_frames):
    path = write_video(tmp_path / f"a.{suffix}", numbered(range(120)), tweak=key_frames_every(10, b_frames))
    (before, after, whole), problems = cut(spoil_packets(path, [packet]), "0.4,1.6", "2,3.6", ",")
    assert (before, after) == ([*range(10, 40)], [*range(50, 90)])
    lost = set(range(120)) - set(whole)
    assert ({number // 10 for number in lost}, whole) == ({packet // 10}, sorted(set(whole)))
    assert problems == [f"it is damaged, and {len(lost)} of its 120 frames cannot be decoded"]


def test_a_clip_that_loses_over_a_tenth_is_refused_and_one_that_loses_less_is_named(tmp_path, model, capsys):
    path = write_video(tmp_path / "a.mp4", numbered(range(100)), tweak=key_frames_every(10, 0))
    (hit, _), _ = cut(spoil_packets(path, [45]), "1.6,2.4", "3,4")
    assert hit.startswith("it is damaged, and 5 of its 20 frames")
    assert numbers_in(harjax.read_video(path)) == [*range(45), *range(50, 100)]
    assert model.predict(path).label
    assert capsys.readouterr().err.count("5 of its 100 frames cannot be decoded") == 2
    for read in (harjax.read_video, model.predict):
        with pytest.raises(harjax.HarjaxError, match="15 of its 100 frames"):
            read(spoil_packets(path, [70]))


def test_the_rows_before_a_files_truncated_end_are_kept(tmp_path):
    path = write_video(tmp_path / "a.avi", numbered(range(100)), codec="rawvideo", pixels="bgr24")
    os.truncate(path, path.stat().st_size * 3 // 4)
    (early, late, whole), _ = cut(path, "0,2", "2,4", ",")
    assert (early, late[:15], whole[:15]) == ([*range(50)], "it is truncated", "it is truncated")


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "libx264"), ("webm", "libvpx"), ("avi", "rawvideo")])
def test_frames_that_the_demuxer_passes_over_are_neither_a_pause_nor_a_shift(tmp_path, suffix, codec):
    path = write_video(tmp_path / f"a.{suffix}", numbered(range(250)), codec=codec)
    with av.open(path) as video:
        places = [packet.pos for packet in video.demux() if packet.size]
    with path.open("r+b") as file:
        file.seek(places[50] - 8)
        file.write(bytes(places[60] - places[50]))
    (before, hit, after), _ = cut(path, "0,1.6", "2,2.4", "8,10")
    assert (before, hit[:13], after) == ([*range(40)], "it is damaged", [*range(200, 250)])


@pytest.mark.parametrize("content", [b"", b"\x89PNG"])
def test_a_bad_frame_image_costs_only_itself(tmp_path, content):
    (folder := tmp_path / "clip").mkdir()
    for number, frame in enumerate(numbered(range(50))):
        Image.fromarray(frame).save(folder / f"{number}.png")
    (folder / "0.png").write_bytes(content)
    (first, second), (problem,) = cut(folder, "0,1", "1,2")
    assert (first, second) == ([*range(1, 25)], [*range(25, 50)])
    assert "1 of its 25 frames cannot be decoded (frame 0.png" in problem
