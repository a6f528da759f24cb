import os
import re
import shutil
import signal
import subprocess
import time
from importlib.util import find_spec

import numpy as np
import pytest
import simplejpeg
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core.utils import gcs_utils

import harjax
from harjax import HarjaxError
from harjax.data import Dataset
from harjax.data.index import Index
from harjax.data.protocols import make_splits
from harjax.data.shards import ShardJob
from harjax.storage import claim
from tests.support import CLASSES, class_folders, command, contents, numbered, numbers_in, tinted, touch, write_video


def stored_numbers(directory):
    dataset = Dataset(directory)
    return {v.name: numbers_in(dataset.clip(v).read(range(v.lengths["frames"]))) for v in dataset.index.videos}


def tfds_records(directory):
    return list(tfds.builder_from_directory(directory).as_data_source("videos"))


def test_the_directory_is_a_tfds_dataset_made_without_its_bucket(tmp_path, monkeypatch):
    monkeypatch.setattr(gcs_utils, "gcs_dataset_info_files", lambda name: pytest.fail("TFDS went to its bucket"))
    write_video(tmp_path / "videos/NA/long.mp4", numbered(range(70)))
    touch(tmp_path / "videos", "NA/empty.mp4")
    harjax.prepare(tmp_path / "videos", tmp_path / "data")
    records = tfds_records(tmp_path / "data")
    assert [(r["video"], r["label"], r["start"]) for r in records] == [(b"NA/long.mp4", b"NA", n) for n in (0, 32, 64)]
    assert numbers_in(simplejpeg.decode_jpeg(jpeg) for record in records for jpeg in record["frames"]) == list(
        range(70)
    )


def test_one_frame_rate_and_a_cap_that_never_enlarges(tmp_path):
    write_video(tmp_path / "videos/a/large.mp4", numbered(range(40), 96, 192), rate=20)
    write_video(tmp_path / "videos/a/small.mp4", numbered(range(9)), rate=10)
    write_video(tmp_path / "videos/b/small.mp4", numbered(range(50, 53)), rate=10)
    for number, frame in enumerate(numbered(range(11)), start=1):
        Image.fromarray(frame).save(*touch(tmp_path / "videos/b/frames", f"{number}.png"))
    index = harjax.prepare(tmp_path / "videos", tmp_path / "data", short_side=48)
    assert index.fps == 10
    assert list(stored_numbers(tmp_path / "data").values()) == [
        [*range(0, 40, 2)],
        [*range(9)],
        [*range(11)],
        [50, 51, 52],
    ]
    dataset = Dataset(tmp_path / "data")
    assert [next(dataset.clip(video).read([0])).shape[:2] for video in index.videos[:2]] == [(48, 96), (32, 64)]


@pytest.mark.parametrize(("colorspace", "color_range"), [(2, 0), (6, 1), (6, 2), (1, 1)])
def test_only_jpeg_separates_a_record_from_its_file(tmp_path, colorspace, color_range):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = colorspace, color_range

    colours = np.random.default_rng(0).integers(0, 256, (2, 3, 5, 3), np.uint8)
    colours[:, 0, :2] = [[0], [255]]
    path = write_video(tmp_path / "videos/a/a.mp4", colours.repeat(16, 1).repeat(16, 2)[:, :, :70].copy(), tweak=tag)
    (video,) = harjax.prepare(tmp_path / "videos", tmp_path / "data").videos
    stored = np.stack(list(Dataset(tmp_path / "data").clip(video).read([0, 1])))
    np.testing.assert_allclose(stored[:, 8::16, 4::16], harjax.read_video(path)[:, 8::16, 4::16], atol=7)


def test_segments_of_a_recording(tmp_path):
    write_video(tmp_path / "long.mp4", numbered(range(200)), rate=20)
    write_video(tmp_path / "other.mp4", numbered(range(200, 240)), rate=20)
    rows = ["long.mp4,a,8,", "long.mp4,b,0:00:01,5", "long.mp4,a,,1.5", "long.mp4,b,9.5,10.4", "other.mp4,a,1,1.01"]
    rows += ["long.mp4,a,9,30", "long.mp4,a,12,13", "gone.mp4,a,0,1"]
    (tmp_path / "cuts.csv").write_text("\n".join(["path,label,start,end", *rows]))
    index = harjax.prepare(tmp_path / "cuts.csv", tmp_path / "data", fps=10)
    assert stored_numbers(tmp_path / "data") == {
        "long.mp4 0-1.5 s": [*range(0, 30, 2)],
        "long.mp4 1-5 s": [*range(20, 100, 2)],
        "long.mp4 8-end s": [*range(160, 200, 2)],
        "long.mp4 9.5-10.4 s": [*range(190, 200, 2)],
        "other.mp4 1-1.01 s": [220],
    }
    assert [video.reason for video in index.skipped] == [
        "there is no such file (cuts.csv, line 9)",
        "it runs past the end of the recording, at 10.0 s (cuts.csv, line 8)",
        "it runs past the end of the recording, at 10.0 s (cuts.csv, line 7)",
    ]
    assert (index.protocol, sorted(len(split.test) for split in make_splits(index))) == ("grouped", [1, 4])


def test_a_lists_times_count_a_long_pause(tmp_path):
    write_video(tmp_path / "camera.mkv", numbered(range(20)), 1, times=[*range(10), *range(600, 610)])
    (tmp_path / "cuts.csv").write_text("path,label,start,end\ncamera.mkv,a,10:01,10:04")
    harjax.prepare(tmp_path / "cuts.csv", tmp_path / "data", fps=1)
    assert list(stored_numbers(tmp_path / "data").values()) == [[11, 12, 13]]


def test_a_dataset_inside_its_source_is_not_footage(videos, tmp_path):
    source = shutil.copytree(videos, tmp_path / "videos")
    assert harjax.prepare(source, source / "data/mine") == harjax.prepare(source, source / "data/mine", update=True)


def test_a_video_that_breaks_late_leaves_no_record(tmp_path):
    for name in ("good", "bad"):
        for number, frame in enumerate(numbered(range(40))):
            Image.fromarray(frame).save(*touch(tmp_path / "videos" / name / "clip", f"{number}.png"))
    for number in range(35, 40):
        (tmp_path / f"videos/bad/clip/{number}.png").write_text("no image")
    index = harjax.prepare(tmp_path / "videos", tmp_path / "data")
    assert [(video.name, video.reason[:23]) for video in index.skipped] == [("bad/clip", "it is damaged, and 5 of")]
    assert {record["video"] for record in tfds_records(tmp_path / "data")} == {b"good/clip"}


def test_the_same_name_in_two_sources_and_a_name_that_is_not_utf8(tmp_path):
    write_video(tmp_path / "one/walk/1.mp4", numbered([1]))
    write_video(tmp_path / "two/walk/1.mp4", numbered([2]))
    write_video(tmp_path / "plain.mp4", numbered([3])).rename(*touch(tmp_path / "two", os.fsdecode(b"caf\xe9/1.mp4")))
    harjax.prepare([tmp_path / "two", tmp_path / "one", tmp_path / "one"], tmp_path / "data")
    assert stored_numbers(tmp_path / "data") == {"caf\\xe9/1.mp4": [3], "walk/1.mp4": [1], "walk/1.mp4 (2)": [2]}


def test_the_contact_sheet_has_a_row_of_each_class(data):
    sheet = np.asarray(Image.open(data / "contact_sheet.jpg"))
    rows = [band[50:130, 20:150].mean((0, 1)) for band in np.array_split(sheet, 3)]
    np.testing.assert_allclose(rows, [CLASSES[label] for label in sorted(CLASSES)], atol=30)


def test_a_killed_build_resumes_by_shard_and_ends_like_an_unbroken_one(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1, 240, 320, 3), np.uint8).repeat(50, 0)
    original = write_video(tmp_path / "original.avi", noise, codec="mpeg4")
    for path in touch(tmp_path / "videos", *(f"{label}/{number}.avi" for label in "ab" for number in range(8))):
        shutil.copy(original, path)
    out = tmp_path / "data"
    with subprocess.Popen(command("prepare", tmp_path / "videos", "--out", out)) as process:
        while not (reports := list(out.glob("*-of-*.json"))):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    with pytest.raises(HarjaxError, match="unfinished"):
        Dataset(out)
    with pytest.raises(HarjaxError, match=r"--fps was 25\.0, not 5"):
        harjax.prepare(tmp_path / "videos", out, fps=5)
    done = reports[0].with_suffix("")
    written = done.stat().st_mtime_ns
    harjax.prepare(tmp_path / "videos", out)
    harjax.prepare(tmp_path / "videos", tmp_path / "unbroken")
    assert done.stat().st_mtime_ns == written
    assert contents(out) == contents(tmp_path / "unbroken")


def test_a_second_process_is_refused(videos, tmp_path):
    with claim(tmp_path, Index.FILE), pytest.raises(HarjaxError, match="Another harjax process"):
        harjax.prepare(videos, tmp_path)


def test_changes_are_named_and_an_update_swaps_only_when_whole(tmp_path, monkeypatch):
    videos, out = class_folders(tmp_path / "videos", per_class=2), tmp_path / "data"
    old = harjax.prepare(videos, out)
    running_job, before = Dataset(out), contents(out)
    # The same size and time: only the content tells.
    changed = videos / "NA/clip 0.mp4"
    status = changed.stat()
    changed.write_bytes(changed.read_bytes().replace(b"Lavf", b"Lavg"))
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    (videos / "NA/clip 1.mp4").unlink()
    write_video(videos / "grey/new.mp4", tinted((99, 99, 99), 0))
    with pytest.raises(
        HarjaxError, match=r"(?s)new: grey/new\.mp4.*gone: NA/clip 1\.mp4.*changed: NA/clip 0\.mp4.*--update"
    ):
        harjax.prepare(videos, out)
    assert contents(out) == before

    def fail_on_the_last(job, *callbacks, run=ShardJob.run):
        if job.number == 5:
            raise OSError("No space left on device")
        run(job, *callbacks)

    with monkeypatch.context() as patch:
        patch.setattr("harjax.data.workers.usable_cores", lambda: 1)
        patch.setattr(ShardJob, "run", fail_on_the_last)
        with pytest.raises(OSError, match="No space"):
            harjax.prepare(videos, out, update=True)
    assert before.items() < contents(out).items()

    new = harjax.prepare(videos, out, update=True)
    assert (new.lineage, "grey" in new.classes) == (old.lineage, True)
    assert {record["video"].decode() for record in tfds_records(out)} == {video.name for video in new.videos}
    assert {path.name for path in out.glob("harjax_*")} == set(new.shards)
    assert all(next(running_job.clip(video).read([0])).any() for video in old.videos)


def test_a_missing_or_damaged_shard_is_named(data, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data")
    shard = copy / Index.open(copy).shards[0]
    for damage in (lambda: os.truncate(shard, 100), shard.unlink):
        damage()
        with pytest.raises(HarjaxError, match=re.escape(f"{shard} is missing or damaged")):
            Dataset(copy)


@pytest.mark.skipif(not find_spec("apache_beam"), reason="needs the beam extra")
def test_beam_writes_the_same_dataset(videos, data, tmp_path):
    with pytest.raises(HarjaxError, match="must name a runner"):
        harjax.prepare(videos, tmp_path, beam=[])
    harjax.prepare(videos, tmp_path, beam=["--runner=FnApiRunner"])
    assert contents(tmp_path) == contents(data)
