import itertools
import json
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

import harjax
from harjax.errors import HarjaxError
from harjax.video.addresses import shown
from harjax.watching.feed import Feed
from harjax.watching.grid import Grid
from harjax.watching.scoring import WindowScorer
from tests.cameras import PASSWORD, camera
from tests.support import CLASSES, command, contents, tinted

RED, GREEN, _ = CLASSES


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def red_then_green(seconds):
    return tinted(CLASSES[RED if seconds < 2 else GREEN], 0, 1)[0]


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_a_cut_connection_is_reopened_and_one_that_stays_away_is_an_error(scheme, model, tmp_path, capsys):
    found = []
    with (
        camera(scheme, red_then_green, [2, 2]) as address,
        pytest.raises(HarjaxError, match="did not come back") as error,
    ):
        found.extend(harjax.watch(model, address, patience=1, out=tmp_path / "v.mp4", csv=tmp_path / "s.csv"))
    assert [label for label, _ in itertools.groupby(each.label for each in found if each.label)] == [RED, GREEN]
    assert 90 <= len(harjax.read_video(tmp_path / "v.mp4")) <= 104
    said = capsys.readouterr().err
    assert "reopened 1 time(s)" in said
    assert PASSWORD not in said + str(error.getrepr(style="no", chain=True))
    assert not any(PASSWORD.encode() in content for content in contents(tmp_path).values())


def test_a_camera_without_timestamps_runs_by_the_clock(model):
    found = []
    with (
        camera("http", red_then_green, [4], motion_jpeg=True) as address,
        pytest.raises(HarjaxError, match="come back"),
    ):
        found.extend(harjax.watch(model, address, patience=0))
    assert found[-1].end > 2  # its 20 frames would last 0.8 s at the rate that FFmpeg assumes


def test_a_slow_model_drops_frames_and_counts_them(model, monkeypatch, capsys):
    score, scored = WindowScorer.__call__, []
    monkeypatch.setattr(
        WindowScorer, "__call__", lambda s, w, f: scored.append(w[-1]) or time.sleep(0.7 * len(w)) or score(s, w, f)
    )
    with camera("http", red_then_green) as address:
        list(harjax.watch(model, address, stop=lambda: len(scored) == 4))
    assert min(np.diff(scored[1:])) >= 4  # it went on to the newest window each time
    assert int(capsys.readouterr().err.split(" frames dropped;")[0].split()[-1]) >= 6


def test_however_far_the_model_is_behind_it_gets_the_newest_window_and_memory_stays_bounded():
    grid = Grid(8, 2, (1, 3, 5, 7))
    feed = Feed(((tick, lambda: np.zeros(1)) for tick in range(10_000)), grid, 2, True, threading.Event())
    feed._thread.join()
    assert len(feed._frames) == 18  # 15 seconds of windows
    (batch,) = feed.batches(lambda: False)
    assert (sorted(batch.frames), feed.dropped) == (list(range(9991, 10_000, 2)), 4995)


def test_ctrl_c_leaves_playable_output(run, tmp_path):
    files = ["--out", tmp_path / "v.mp4", "--subtitles", tmp_path / "s.vtt", "--timeline", tmp_path / "t.png"]
    with camera("http", red_then_green) as address:
        process = subprocess.Popen(
            command("watch", run, address, "--json", "--window=0.8", *files), stdout=-1, stderr=-1, text=True
        )
        first = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        rest, said = process.communicate()
    segments = [json.loads(line) for line in (first + rest).splitlines()]
    assert (process.returncode, [segment["label"] for segment in segments]) == (130, [RED, GREEN])
    assert len(harjax.read_video(tmp_path / "v.mp4")) == round(25 * segments[-1]["end"])
    assert (tmp_path / "s.vtt").read_text().count("-->") == 2
    assert (tmp_path / "t.png").stat().st_size
    assert PASSWORD not in said
    assert "Traceback" not in said


def test_no_message_shows_a_password(run, cli):
    with camera("rtsp", red_then_green) as address:
        wrong = address.replace("admin", "nobody")
        slips = [
            wrong,
            address.replace("rtsp", "rtps"),
            address.replace("//", "/"),
            address.partition("//")[2],
            address.partition("@")[2],
        ]
        tries = [
            *(["watch", run, each] for each in slips),
            ["watch", address, run],
            ["predict", run, address],
            ["watch", run, "x", address],
        ]
        done = [cli(*arguments) for arguments in tries]
    assert "Cannot open rtsp://127.0.0.1" in done[0].err
    assert "401" in done[0].err
    assert [(each.status, PASSWORD in each.err + each.out) for each in done] == [(1, False)] * 8


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://a:se/cret@h/x",
        "rtsp://a:1234/secret@h",
        "http://h/user=a&pw=secret",
        "http://h?pw=a@secret",
        "rtsp://a:se@cret@h",
    ],
)
def test_an_address_is_shown_without_any_part_that_could_be_secret(address):
    assert shown(address).partition("://")[2] in ("h", "...")


def test_a_recording_of_a_stream_is_never_overwritten(model, tmp_path):
    (tmp_path / "v.mp4").write_bytes(b"yesterday")
    with camera("http", red_then_green) as address, pytest.raises(HarjaxError, match="cannot be watched again"):
        harjax.watch(model, address, out=tmp_path / "v.mp4")
