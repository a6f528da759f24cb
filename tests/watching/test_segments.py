import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

from harjax.data.windows import Sampler, Window
from harjax.errors import NoAnswerError
from harjax.watching.grid import Grid
from harjax.watching.segments import UNSURE, UNWATCHED, Segmenter, Smoother

GRID = Grid(40, 10, tuple(range(40)))


def segments(windows, ticks=None):
    smoother, segmenter = Smoother(GRID, 3), Segmenter("abc", 10, 0.5, 24)
    ticks = ticks or 30 + 10 * len(windows)
    cells = [*map(smoother.add, windows), *smoother.rest(ticks)]
    return [*filter(None, map(segmenter.add, cells)), *segmenter.finish(ticks)]


def sliding(truth):
    """A model that answers with each class's share of the window."""
    return [np.eye(3)[truth[start : start + 40]].mean(0)[None] for start in range(0, len(truth) - 39, 10)]


@given(st.permutations([0, 1, 2]), st.lists(st.integers(45, 200), min_size=3, max_size=3))
def test_actions_in_a_row_come_out_as_their_segments_to_within_a_hop(order, lengths):
    found = segments(sliding(np.repeat(order, lengths)), sum(lengths))
    assert [segment.label for segment in found] == ["abc"[number] for number in order]
    assert [segment.end for segment in found] == pytest.approx(np.cumsum(lengths) / 10, abs=1.01)


@given(st.integers(0, 9999), st.integers(1, 60))
def test_any_answers_give_segments_that_tile_the_video_and_keep_to_the_threshold(seed, count):
    rng = np.random.default_rng(seed)
    kinds = [
        lambda: rng.dirichlet([0.3] * 3, 1),
        lambda: rng.dirichlet([9] * 3, 1),
        lambda: None,
        lambda: NoAnswerError("x"),
    ]
    found = segments([kinds[kind]() for kind in rng.integers(0, 4, count).repeat(rng.integers(1, 5, count))[:count]])
    assert (found[0].start, found[-1].end) == (0, 3 + count)
    for before, after in itertools.pairwise(found):
        assert before.start < before.end == after.start
        assert before.label != after.label
    assert all((s.label is None) == (s.confidence < 0.5) == (s.reason is not None) for s in found)


def test_one_stray_window_does_not_break_a_segment():
    windows = sliding(np.zeros(200, int))
    windows[8] = np.eye(3)[[1]]
    assert [(segment.label, segment.end) for segment in segments(windows)] == [("a", 20)]


@pytest.mark.parametrize(
    ("window", "reason"),
    [(np.array([[0.45, 0.3, 0.25]]), UNSURE), (NoAnswerError("nobody"), "nobody"), (None, UNWATCHED)],
)
def test_a_stretch_without_a_label_says_why(window, reason):
    sure = [np.array([[0.9, 0.1, 0]])] * 8
    assert [(s.label, s.reason) for s in segments(sure + [window] * 12 + sure)] == [
        ("a", None),
        (None, reason),
        ("a", None),
    ]


@pytest.mark.parametrize("fps", [15, 25, 29.97])
@pytest.mark.parametrize("window", [Window(16), Window(4), Window(1, sampling="consecutive", rate=3)])
@pytest.mark.parametrize("seconds", [2, 3.9, 10])
def test_overlapping_windows_take_the_same_frames(window, fps, seconds):
    sampler = Sampler(window, fps)
    grid = Grid.near(seconds * fps, seconds * fps / 4, sampler.span, sampler.sampled)
    assert abs(grid.length - seconds * fps) <= sampler.span / 2 + 1
    assert grid.hop <= 0.51 * grid.length
    taken = {tick for number in range(40) for tick in grid.frames(number)}
    assert len(taken) <= 1.1 * (39 * grid.hop / grid.length + 1) * len(grid.offsets)
    assert {tick for tick in range(39 * grid.hop) if grid.takes(tick)} == {t for t in taken if t < 39 * grid.hop}
