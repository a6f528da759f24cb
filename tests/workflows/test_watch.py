import csv
import json
import os

import av
import numpy as np
import pytest
from PIL import Image

import harjax
from harjax.errors import HarjaxError
from harjax.watching.scoring import WindowScorer
from tests.support import CLASSES, key_frames_every, spoil_packets, tinted, write_video


def joined(rate, seconds=2):
    return np.concatenate([tinted(colour, 0, seconds * rate) for colour in CLASSES.values()])


@pytest.mark.parametrize("rate", [25, 60])
def test_three_clips_joined_come_out_as_three_segments_in_every_file(rate, run, tmp_path, cli):
    video, names = write_video(tmp_path / "joined.mp4", joined(rate), rate), ("v.mkv", "s.vtt", "t.png", "s.csv")
    options = [
        f"--{option}={tmp_path / name}"
        for option, name in zip(("out", "subtitles", "timeline", "csv"), names, strict=True)
    ]
    segments = [json.loads(line) for line in cli("watch", run, video, "--json", *options).out.splitlines()]
    assert [segment["label"] for segment in segments] == list(CLASSES)
    assert [segment["end"] for segment in segments] == pytest.approx([2, 4, 6], abs=0.17)
    assert (tmp_path / "s.vtt").read_text().split("\n\n")[1].startswith("00:00:00.000 --> 00:00:0")
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["label"], float(row["end"])) for row in rows] == [(each["label"], each["end"]) for each in segments]
    annotated = harjax.read_video(tmp_path / "v.mkv")
    assert annotated[:, -1].mean(1).argmax(1).tolist() == [0] * 50 + [1] * 50 + [2] * 50
    assert annotated[75, :12, :12].mean() < 0.7 * annotated[75, -12:, :12].mean()  # the caption's band
    assert Image.open(tmp_path / "t.png").height > 3 * 34


@pytest.mark.parametrize("length", [1, 5, 24])
def test_a_window_has_the_probabilities_of_the_same_frames_as_a_clip(length, model):
    frames = tinted((120, 110, 60), 3, length)
    (segment,) = harjax.watch(model, frames, window=24 / 25, threshold=0)
    assert segment.probabilities == pytest.approx(model.predict(frames).probabilities, abs=1e-5)
    assert (segment.start, segment.end) == (0, length / 25)


def test_each_frame_goes_through_the_encoder_once_and_each_window_is_its_clip(model):
    scorer, frames = WindowScorer(model, 32 / 25, 8 / 25), tinted((120, 110, 60), 3, 104)
    prepared = dict(enumerate(map(scorer.prepare, frames)))
    scored = [*scorer(range(3), prepared), *scorer(range(3, 10), prepared)]
    assert scorer.frames_encoded == 104 // 8
    for number in (0, 4, 9):
        expected = model.predict(frames[8 * number : 8 * number + 32]).probabilities
        np.testing.assert_allclose(scored[number][0], list(expected.values()), atol=1e-5)


def test_below_the_threshold_there_is_no_label(model):
    (segment,) = harjax.watch(model, joined(25), threshold=1)
    assert (segment.label, segment.end, segment.reason) == (None, 6, "no class reaches the threshold")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "joined.mp4"}, "would overwrite"),
        ({"out": "v.gif"}, r"ends in \.mp4"),
        ({"window": 0}, "--window"),
        ({"threshold": 50}, "--threshold"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(options, message, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = write_video(tmp_path / "joined.mp4", joined(5)).read_bytes()
    with pytest.raises(HarjaxError, match=message):
        harjax.watch(model, "./joined.mp4", **options)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_damage_is_a_segment_of_its_own_and_the_rest_is_watched(model, tmp_path):
    path = write_video(tmp_path / "v.mp4", joined(25), tweak=key_frames_every(50))
    found = [(each.label or each.reason, each.end) for each in harjax.watch(model, spoil_packets(path, [50]))]
    red, _, blue = CLASSES
    assert found == [(red, 2), ("the recording is damaged here", 4), (blue, 6)]


def test_a_truncated_file_keeps_the_segments_before_its_end(model, tmp_path):
    path, found = write_video(tmp_path / "v.avi", joined(25), codec="rawvideo", pixels="bgr24"), []
    os.truncate(path, path.stat().st_size * 9 // 10)
    with pytest.raises(HarjaxError, match="truncated"):
        found.extend(harjax.watch(model, path))
    assert [segment.label for segment in found[:2]] == list(CLASSES)[:2]


def test_every_file_follows_the_players_clock_across_a_pause(model, tmp_path):
    """The last stretch is shorter than a window."""
    red, green, blue = CLASSES
    times = [*np.arange(50) / 25, *(126 + np.arange(50) / 25), *(300 + np.arange(5) / 25)]
    path = write_video(tmp_path / "v.mkv", joined(25)[:105], times=times, sound_from=-1)
    segments = list(harjax.watch(model, path, out=tmp_path / "out.mp4", subtitles=tmp_path / "s.vtt"))
    assert [(each.start, each.label) for each in segments] == [
        *((0, None), (1, red), (3, None), (127, green), (129, None), (301, blue))
    ]
    assert "00:02:07.000 --> 00:02:09.000" in (tmp_path / "s.vtt").read_text()
    with av.open(tmp_path / "out.mp4") as copy:
        shown = {round(frame.time, 2): frame.to_ndarray(format="rgb24")[-1].mean(0) for frame in copy.decode()}
    assert [shown[time].argmax() for time in (1, 127, 301)] == [0, 1, 2]
    assert max(shown[time].max() for time in (0, 3, 129)) < 30
