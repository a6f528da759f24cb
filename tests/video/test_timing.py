import pytest
from hypothesis import given, strategies as st

from harjax.video.timing import commonest_rate, measure_rate, repair_times, resample, resample_steady

RATES = st.sampled_from([5, 12.5, 15, 24000 / 1001, 25, 30000 / 1001, 30, 50, 60, 240])


@given(st.integers(1, 300), RATES, RATES)
def test_each_tick_gets_the_frame_of_its_moment(length, rate, fps):
    picked = list(resample_steady(range(length), rate, fps))
    assert abs(len(picked) - length * fps / rate) < 1
    assert picked[0] == 0
    for tick, index in enumerate(picked):
        assert abs(index - tick / fps * rate) <= (0.511 if fps <= rate else 1)


@given(st.integers(1, 2000), RATES)
def test_timestamps_rounded_to_milliseconds_change_nothing_at_the_same_rate(length, rate):
    timed = ((round(index / rate, 3), index) for index in range(length))
    assert list(resample(timed, rate, rate)) == list(enumerate(range(length)))


@pytest.mark.parametrize(
    "stamps",
    [
        [None] * 5,
        [7.0] * 5,
        [0, 0.3, 0.1, 0.2, 0.4],
        [5, 5.1, None, 5.3, 5.4],
        [0, 0.1, 9e9, 9e9 + 0.1, 9e9 + 0.2],
        [50, 50.1, 0, 0.1, 0.2],
    ],
)
def test_broken_timestamps_become_a_steady_clock(stamps):
    times, frames = zip(*repair_times(zip(stamps, "abcde", strict=True), rate=10), strict=True)
    assert "".join(frames) == "abcde"
    assert times == pytest.approx([0, 0.1, 0.2, 0.3, 0.4], abs=1e-4)


def test_a_repeated_timestamp_does_not_delay_the_frames_after_it():
    times, _ = zip(*repair_times(zip([0, 0.1, 0.1, 0.2, 0.3, 0.4], "abcdef", strict=True), rate=10), strict=True)
    assert times[3:] == pytest.approx([0.2, 0.3, 0.4])


@pytest.mark.parametrize(
    ("gaps", "stated", "rate"),
    [
        ([0.1] * 29 + [120] + [0.1] * 29, [0.476], 10),
        ([0.1, 0.1, 0.1, 20] * 9, [0.2], 10),
        ([0.04, 0.04, 0.08] * 20, [18.75], 25),
        ([0.033, 0.033, 0.034] * 20, [30000 / 1001], 30000 / 1001),
        ([0.025, 0.042, 0.033] * 30, [1000], 30),
        ([0.001, 0.001, 0.001, 0.157] * 20, [], 25),
        (([0] * 11 + [1]) * 5, [], 12),
        ([0.2] * 20 + [0.04] * 60, [12.5], 25),
        ([0] * 9, [15], 15),
        ([], [], 25),
    ],
)
def test_the_rate_follows_the_frames_spacing(gaps, stated, rate):
    assert measure_rate(gaps, stated, precision=0.001) == pytest.approx(rate)


@pytest.mark.parametrize(("rates", "fps"), [([25, 25, 30], 25), ([25, 25, 29.97, 29.98, 30.01], 29.98), ([60], 30)])
def test_the_commonest_rate(rates, fps):
    assert commonest_rate(rates) == fps
