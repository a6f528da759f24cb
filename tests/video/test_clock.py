"""Pictures, keypoints, masks, a list's times and `watch` all follow the time that a player shows."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, strategies as st

import harjax
from harjax.data import Dataset
from harjax.video.decode import VideoFile
from harjax.video.keypoints import Keypoints
from harjax.video.masks import Masks
from tests.scenes import STANDING, write_openpose
from tests.support import CLASSES, numbered, numbers_in, tinted, write_video

FPS = 25


@st.composite
def timestamps(draw):
    """Up to three runs of frames, each at its own rate and with jitter, after a late start and with pauses between."""
    random, times = np.random.default_rng(draw(st.integers(0, 999))), []
    moment = draw(st.sampled_from([0.0, 0.013, 0.31, 2.5, 75.0]))
    for _ in range(draw(st.integers(1, 3))):
        rate, jitter = draw(st.sampled_from([10, 12.5, 25, 30])), draw(st.sampled_from([0, 0.3]))
        run = moment + np.cumsum([0, *random.uniform(1 - jitter, 1 + jitter, round(2.5 * rate)) / rate])
        times.append(run.round(3))
        moment = run[-1] + 1 / rate + draw(st.sampled_from([0, 1.7, 61, 4000]))
    return times


def write_stamped(path, frames, runs):
    times = np.concatenate(runs)
    return write_video(path, frames, times=times - times[0], sound_from=-times[0])


def counting_keypoints(count):
    """The nose's score carries the row's number."""
    people = np.tile(np.column_stack([STANDING * 40 + 50, np.ones(18)]), (count, 1, 1))
    people[:, 0, 2] = 0.5 + np.arange(count) / 1000
    return people


def stored(dataset, video):
    frames, people = (dataset.clip(video, stream).read(range(video.lengths[stream])) for stream in video.lengths)
    return numbers_in(frames), [round(1000 * (float(each[0, 0, 2]) - 0.5)) for each in people]


@given(timestamps(), st.sampled_from(["mp4", "mkv", "ts"]), st.integers(0, 999))
def test_any_cut_holds_the_frames_and_keypoints_that_a_player_shows(tmp_path_factory, runs, suffix, seed):
    folder, times = tmp_path_factory.mktemp("clock"), np.concatenate(runs)
    path = write_stamped(folder / f"a.{suffix}", numbered(range(len(times))), runs)
    np.save(folder / "a.npy", counting_keypoints(len(times)))
    with av.open(path) as file:  # a transport stream's sound starts a little before its first packet's time
        times = times + (file.streams.video[0].start_time * file.streams.video[0].time_base) - times[0]
        times = times.astype(float) - file.start_time / av.time_base
    random = np.random.default_rng(seed)
    spans = {tuple(np.add(np.sort(random.choice(times, 2, replace=False)), (0.011, 0.023))) for _ in range(4)}
    (folder / "list.csv").write_text("path,label,start,end\n" + "".join(f"{path.name},x,{a},{b}\n" for a, b in spans))
    index = harjax.prepare(folder / "list.csv", folder / "data", fps=FPS)
    assert len(index.videos) + len(index.skipped) == len(spans)
    assert all(video.span[1] - video.span[0] < 0.2 for video in index.skipped)
    for video in index.videos:
        frames, people = stored(Dataset(folder / "data"), video)
        start, end = video.span
        # A player shows the latest frame. Ticks are 0.04 s apart, and each takes the frame that is nearest.
        earliest, latest = np.searchsorted(times, [[start - 0.02, end - 0.06], [start + 0.04, end]], "right") - 1
        assert max(earliest[0], 0) <= frames[0] <= latest[0] + (np.diff(times, append=np.inf)[latest[0]] > 60)
        assert earliest[1] - 1 <= frames[-1] <= latest[1] + 1
        gaps = np.diff(np.clip(times, start, end))
        is_pause = np.diff(times) > 60
        assert len(frames) == pytest.approx((end - start - gaps[is_pause].sum()) * FPS, abs=1.01 + 3 * is_pause.sum())
        assert set(np.diff(frames)) <= {0, 1, 2}
        assert people == frames


@given(timestamps())
def test_watch_reports_the_times_that_a_player_shows(tmp_path_factory, model, runs):
    frames = np.concatenate([tinted(colour, 0, len(run)) for colour, run in zip(CLASSES.values(), runs, strict=False)])
    segments = list(harjax.watch(model, write_stamped(tmp_path_factory.mktemp("clock") / "a.mkv", frames, runs)))
    labelled = [each for each in segments if each.label]
    assert [each.label for each in labelled] == list(CLASSES)[: len(runs)]
    assert [each.start for each in segments] == [0, *(each.end for each in segments[:-1])]
    for segment, run, following in zip(labelled, runs, [*(run[0] for run in runs[1:]), np.inf], strict=True):
        assert segment.start == pytest.approx(run[0] * (run[0] > 0.5), abs=0.2)
        assert segment.end == pytest.approx(following if following - run[-1] < 60 else run[-1], abs=0.2)


@pytest.mark.parametrize(("name", "codec"), [("a.h264", "libx264"), ("a.hevc", "libx265"), ("a.m2v", "mpeg2video")])
def test_a_raw_stream_runs_at_the_rate_in_its_own_header(tmp_path, name, codec):
    write_video(tmp_path / name, numbered(range(60)), 10, codec=codec)
    (tmp_path / "list.csv").write_text(f"path,label,start,end\n{name},x,4,5\n")
    (video,) = (index := harjax.prepare(tmp_path / "list.csv", tmp_path / "data")).videos
    assert (index.fps, numbers_in(Dataset(tmp_path / "data").clip(video).read(range(10)))) == (10, [*range(40, 50)])


def test_a_pause_neither_lowers_the_rate_nor_is_stored(tmp_path):
    runs = [1 + np.arange(30) / 10, 124 + np.arange(30) / 10]
    write_stamped(tmp_path / "a.mp4", numbered(range(60)), runs)
    (tmp_path / "list.csv").write_text("path,label,start,end\na.mp4,x,,\na.mp4,x,0,0.5\na.mp4,x,50,60\n")
    index = harjax.prepare(tmp_path / "list.csv", tmp_path / "data")
    assert (index.fps, [video.lengths["frames"] for video in index.videos]) == (10, [60])
    reasons = [video.reason.partition(" (")[0] for video in index.skipped]
    assert reasons == ["the pictures only start at 1.0 s", "the recording is paused"]


def test_an_avis_first_frame_is_at_0_though_its_decoder_holds_frames_back(tmp_path):
    def with_b_frames(stream):
        stream.codec_context.max_b_frames = 2

    path = write_video(tmp_path / "a.avi", numbered(range(9)), Fraction(30), codec="mpeg4", tweak=with_b_frames)
    for times in (lambda reader: [time for time, _ in reader.timed()], lambda reader: reader.times()):
        with VideoFile(path).open() as reader:
            assert times(reader) == pytest.approx(np.arange(9) / 30)


@pytest.fixture
def uneven(tmp_path):
    times = np.array([*range(10), *range(30, 40)]) / 10
    return VideoFile(write_video(tmp_path / "a.mkv", numbered(range(20)), 10, times)), times


def times_of(footage):
    with footage.open() as reader:
        return [time for time, _ in reader.timed()]


def test_masks_take_their_videos_times(uneven):
    video, times = uneven
    assert times_of(Masks(video.path, np.ones((20, 4, 4)), 25, video)) == pytest.approx(times)


def test_keypoints_from_frames_at_a_steady_rate_and_from_a_part_of_the_video(uneven, tmp_path):
    video, times = uneven
    np.save(tmp_path / "a.npy", counting_keypoints(40))
    assert times_of(Keypoints(tmp_path / "a.npy", video)) == pytest.approx(np.arange(40) / 10)
    folder = write_openpose(tmp_path / "clip", counting_keypoints(15)[:, None])
    for path in sorted(folder.iterdir())[:12]:
        path.unlink()
    with Keypoints(folder, video).open() as reader:
        assert [time for time, people in reader.timed() if len(reader.picture(people))] == pytest.approx(times[12:15])


def test_keypoints_that_do_not_match_their_video_are_refused(uneven, tmp_path):
    np.save(tmp_path / "a.npy", counting_keypoints(10))
    with pytest.raises(harjax.HarjaxError, match=r"it has 10 frames, and a\.mkv has 20"):
        times_of(Keypoints(tmp_path / "a.npy", uneven[0]))
