import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

import harjax
from harjax.data import Dataset, Window
from harjax.data.pipeline import Examples
from harjax.data.windows import Sampler
from harjax.video.clips import ArrayClip, DescribedClip
from tests.support import CLASSES, numbered, numbers_in


@pytest.mark.parametrize(
    ("sampling", "length", "expected"),
    [
        ("segments", 1, [[0, 0, 0, 0]]),
        ("segments", 3, [[0, 1, 2, 2]]),
        ("segments", 4, [[0, 1, 2, 3]]),
        ("segments", 5, [[0, 1, 3, 4]]),
        ("segments", 40, [[5, 15, 25, 35]]),
        ("consecutive", 1, [[0, 0, 0, 0]]),
        ("consecutive", 3, [[0, 1, 2, 2]]),
        ("consecutive", 5, [[0, 1, 2, 3], [1, 2, 3, 4]]),
        ("consecutive", 8, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        ("consecutive", 9, [[0, 1, 2, 3], [4, 5, 6, 7], [5, 6, 7, 8]]),
    ],
)
def test_windows(sampling, length, expected):
    windows = Sampler(Window(4, 32, sampling), 25).cut(ArrayClip(numbered(range(length))))
    assert [numbers_in(window) for window in windows] == expected


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 99))
def test_a_random_frame_comes_from_each_segment(frames, segment, seed):
    indices = drawn(Window(frames), frames * segment, 1, seed)[0]
    assert [index // segment for index in indices] == list(range(frames))


@pytest.mark.parametrize(
    ("fps", "length", "expected"),
    [(25, 25, [4, 12, 20]), (30, 39, [5, 15, 25]), (60, 60, [10, 30, 50]), (25, 5, [2]), (2, 3, [0, 1, 2])],
)
def test_three_frames_a_second(fps, length, expected):
    assert Sampler(Window(1, 32, "consecutive", rate=3), fps).sampled(length) == expected


def drawn(window, length, count, seed=0, **options):
    """The frames of training windows from one clip."""
    examples = Examples([ArrayClip(np.arange(length))], [0], Sampler(window, 25), **options)
    return examples.index_batches(count, seed)[0]["rows"]


def examples():
    clips = [ArrayClip(numbered(range(20 * clip, 20 * clip + 20), 16, 16)) for clip in range(7)]
    return Examples(clips, range(7), Sampler(Window(2, 16), 25))


def take(batches, count):
    return [(b["labels"].tolist(), [numbers_in(w) for w in b["frames"]]) for b in itertools.islice(batches, count)]


def test_each_epoch_holds_every_clip_once_with_its_own_label():
    batches = take(examples().batches(3, seed=0), 7)
    labels = [label for labels, _ in batches for label in labels]
    epochs = [labels[:7], labels[7:14], labels[14:]]
    assert all(sorted(epoch) == list(range(7)) for epoch in epochs)
    assert epochs[0] != epochs[1]
    assert [window[0] // 20 for _, windows in batches for window in windows] == labels


def test_a_batch_depends_only_on_the_seed_and_its_number():
    whole = take(examples().batches(3, seed=1), 9)
    assert take(examples().batches(3, seed=1, start=5), 4) == whole[5:]
    assert take(examples().batches(3, seed=2), 9) != whole


@pytest.mark.parametrize("jitter", [False, True])
def test_a_subset_draws_what_it_would_alone_and_mirrors_about_half(jitter):
    clips = [
        DescribedClip(*(ArrayClip(sign * np.arange(100 * n, 100 * n + 9 + n)) for sign in (1, -1))) for n in range(1, 7)
    ]
    options, some = {"sampler": Sampler(Window(3), 25), "jitter": jitter, "flip": True}, [4, 1, 2]
    shared = next(Examples(clips, range(6), **options).of_clips(some).batches(200, 0))
    np.testing.assert_equal(shared, next(Examples([clips[n] for n in some], some, **options).batches(200, 0)))
    np.testing.assert_array_equal(abs(shared["frames"]) // 100 - 1, shared["labels"][:, None].repeat(3, 1))
    assert 0.4 < np.mean(shared["frames"] < 0) < 0.6
    assert jitter or shared["frames"][shared["labels"] == 1][0].tolist() in ([201, 205, 209], [-201, -205, -209])


def test_batches_of_a_prepared_dataset(data):
    batch = next(harjax.data.batches(data, 30, Window(4, 16)))
    assert (batch["frames"].dtype, batch["frames"].shape) == (np.uint8, (30, 4, 16, 16, 3))
    colours = [CLASSES[Dataset(data).index.classes[label]] for label in batch["labels"]]
    np.testing.assert_allclose(batch["frames"].mean((1, 2, 3)), colours, atol=20)


@given(st.integers(1, 9), st.integers(1, 12), st.integers(9, 60), st.sampled_from(["cover", "drop"]))
def test_windows_start_a_hop_apart_and_reach_the_end_or_start_anywhere_with_a_shift(frames, hop, length, remainder):
    sampler = Sampler(Window(frames, 32, "consecutive", hop=hop, remainder=remainder), 25)
    starts = {*range(0, length - frames + 1, hop), length - frames if remainder == "cover" else 0}
    expected = [list(range(start, start + frames)) for start in sorted(starts)]
    assert [window.tolist() for window in sampler.cut(ArrayClip(np.arange(length)))] == expected
    assert set(drawn(sampler.window, length, 600, shift=True)[:, 0]) == set(range(length - frames + 1))
