import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harjax import HarjaxError
from harjax.pipeline.cache import FeatureCache
from harjax.video.clips import ArrayClip


class Encoder:
    """A frame is one number, and its feature that number doubled."""

    def __init__(self, on_frame=lambda: None):
        self.seen, self.on_frame = [], on_frame

    def __call__(self, frames):
        for frame in frames:
            self.on_frame()
            self.seen.append(int(frame[0]))
            yield 2 * frame


def requests(frames, videos=20):
    clips = [ArrayClip(np.float32(1000 * video + np.arange(200))[:, None]) for video in range(videos)]
    return {f"{video:04x}"[::-1]: (clip, frames) for video, clip in enumerate(clips)}


def fill_and_check(wanted, encoder):
    cache = FeatureCache("encoder")
    cache.fill(wanted, encoder)
    for key, (clip, frames) in wanted.items():
        np.testing.assert_array_equal(list(cache.clip(key, 200).read(frames)), 2 * np.array([*clip.read(frames)]))
    return sorted(encoder.seen)


def test_only_frames_that_are_asked_for_and_absent_are_encoded(cache):
    assert fill_and_check(requests([3, 3, 64, 199], 1), Encoder()) == [3, 64, 199]
    assert fill_and_check(requests([2, 3, 63, 199], 2), Encoder()) == [2, 63, 1002, 1003, 1063, 1199]
    assert fill_and_check(requests([2, 3, 63, 64, 199], 1), Encoder()) == []
    assert cache.stat().st_mode & 0o077 == 0


def test_an_interrupted_fill_keeps_what_it_finished():
    def stop_at_the_eleventh():
        if len(first.seen) == 10:
            raise KeyboardInterrupt

    first = Encoder(stop_at_the_eleventh)
    with pytest.raises(KeyboardInterrupt):
        fill_and_check(requests([1, 2]), first)
    rest = fill_and_check(requests([1, 2]), Encoder())
    assert (len(rest), set(rest) & set(first.seen)) == (30, set())


@pytest.mark.parametrize(
    "damage", [lambda raw: b"", lambda raw: raw[:-40], lambda raw: raw.replace(b"\xc0@", b"\xc1@")]
)
def test_a_damaged_file_is_made_again(cache, damage):
    fill_and_check(requests([3, 100], 1), Encoder())
    (path,) = cache.rglob("*-0.npz")
    path.write_bytes(damage(path.read_bytes()))
    os.utime(path, (0, 0))  # the clock may not have moved since it was written
    assert fill_and_check(requests([3, 100], 1), Encoder()) == [3]


def test_two_runs_share_the_work():
    both_at_work = threading.Barrier(2, timeout=60)

    def run(_):
        encoder = Encoder(lambda: encoder.seen or both_at_work.wait())
        return fill_and_check(requests([0, 1, 70]), encoder)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, range(2))
    assert sorted(first + second) == [1000 * video + frame for video in range(20) for frame in (0, 1, 70)]


def test_a_cache_that_is_cleared_or_cannot_be_written_is_explained(cache):
    features, wanted = FeatureCache("encoder"), requests([0], 1)
    features.fill(wanted, Encoder())
    shutil.rmtree(cache)
    with pytest.raises(HarjaxError, match="cleared while in use"):
        list(features.clip("0000", 200).read([0]))
    cache.touch()
    with pytest.raises(HarjaxError, match="HARJAX_CACHE"):
        features.fill(wanted, Encoder())
