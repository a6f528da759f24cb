import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.signal import savgol_filter

from harjax.errors import NoAnswerError
from harjax.methods.pose.descriptor import PoseDescriptor, TrackFeatures
from harjax.methods.pose.tracking import Tracks, savitzky_golay, track
from harjax.pipeline.stages import Spec
from harjax.video.skeleton import LEFT, RIGHT
from tests.scenes import STANDING, perform

SKELETONS = Spec("keypoints", 1, (24, 18, 3), "float32", 15)


def seen(*people, seed=0):
    """Each frame lists its people in an order of its own."""
    rng, frames = np.random.default_rng(seed), np.stack(people, 1)
    return [rng.permutation(np.dstack([frame, frame[..., :1] * 0 + 1])) for frame in frames]


def walker(start, end, length=40):
    return STANDING + np.linspace([start, 0.5], [end, 0.5], length)[:, None]


@given(st.integers(0, 99), st.integers(7, 30))
def test_smoothing_is_scipys(seed, length):
    series = np.random.default_rng(seed).normal(size=(length, 2))
    np.testing.assert_allclose(savitzky_golay(series), savgol_filter(series, 7, 2, axis=0), atol=1e-9)


def test_the_two_of_a_crowd_who_move_most_are_kept_left_to_right():
    right, left, crowd = walker(1.0, 0.3), walker(-0.2, -0.8), [walker(x, x + 0.01) for x in (-2, -1.4, 1.6, 2.2)]
    np.testing.assert_allclose(track(seen(*crowd, right, left)).places, np.stack([left, right], 1), atol=1e-9)


def test_a_short_gap_is_filled_and_a_long_one_has_no_gradient():
    person = walker(0, 0.39, length=60)
    person[8:11, 4] = person[25:40, 7] = np.nan
    tracks = track(seen(person))
    assert np.isnan(tracks.places[:, 1]).all()
    assert np.argwhere(np.isnan(tracks.places[:, 0, :, 0])).tolist() == [[frame, 7] for frame in range(25, 40)]
    assert not tracks.gradients[24:40, 0, 7].any()
    np.testing.assert_allclose(tracks.gradients[[23, 40], 0, 7], [[0.39 / 59, 0]] * 2, atol=1e-9)


def test_someone_who_leaves_and_returns_is_one_actor_and_crowds_nobody_out():
    leaver, other = (
        np.concatenate([walker(-1, -2, 20), np.full((20, 18, 2), np.nan), walker(-2, -1, 20)]),
        walker(1, 1.3, 60),
    )
    tracks = track(seen(leaver, other))
    np.testing.assert_allclose(tracks.places, np.stack([leaver, other], 1), atol=1e-9)
    assert abs(tracks.gradients).max() < 0.06


def test_someone_whose_legs_are_lost_stays_one_actor():
    person = walker(0, 0.4) * 1.8
    person[20:, 8:14] = np.nan
    assert np.isnan(track(seen(person)).places[:, 1]).all()


def test_a_few_frames_are_too_short():
    with pytest.raises(NoAnswerError, match="too short"):
        track(seen(walker(0, 0.1, 4)))


def test_quiet_ends_are_trimmed_but_eight_frames_stay():
    for lively, kept in ((20, range(24, 29)), (2, range(8, 13))):
        person = np.concatenate([walker(0, 0, 20), walker(0, 0.2, lively), walker(0.2, 0.2, 20)])
        tracks = track(seen(person))
        assert len(tracks.places) in kept
        assert tracks.first_frame + len(tracks.places) / 2 == pytest.approx(20 + lively / 2, abs=1)


def test_a_flicker_or_a_few_joints_are_nobody():
    flicker, scrap = walker(0, 1), walker(0, 1)
    flicker[4:], scrap[:, 5:] = np.nan, np.nan
    for frames in (seen(flicker), seen(scrap), [np.zeros((0, 18, 3))] * 9):
        with pytest.raises(NoAnswerError, match="nobody"):
            track(frames)


def test_the_papers_descriptor_matches_a_loop():
    places = np.random.default_rng(0).normal(size=(22, 2, 18, 2))
    expected = []
    for part in np.split(np.arange(20), 4):
        for moment in (np.mean, np.std):
            for actor, joint, frame, axis in np.ndindex(2, 18, 2, 2):
                if joint != 1:
                    expected.append(
                        moment([np.diff(places[t + frame : t + frame + 2, actor, joint, axis]) for t in part])
                    )
    assert len(expected) == 1088
    np.testing.assert_allclose(PoseDescriptor(extended=False).of_tracks(Tracks(places)), [expected], atol=1e-6)


def test_each_group_holds_the_values_of_one_actors_joint():
    places, settings = np.zeros((12, 2, 18, 2)), PoseDescriptor(extended=False)
    places[:, 1, 4] = np.random.default_rng(0).normal(size=(12, 2))
    assert (settings.of_tracks(Tracks(places))[0] != 0).tolist() == (settings.groups == 17 + 3).tolist()


@pytest.mark.parametrize(("settings", "width"), [(PoseDescriptor(), 1088 + 544 + 16), (TrackFeatures(), 142)])
def test_the_features_ignore_place_size_and_which_side_the_network_calls_left(settings, width):
    places = np.stack([perform("kick", 0), perform("wave", 1) + np.array([1, 0])], 1)
    confused = places.copy()
    confused[:, :, RIGHT + LEFT] = places[:, :, LEFT + RIGHT]
    rows = settings.of_tracks(Tracks(places))
    assert rows.shape[1:] == settings.output_spec(SKELETONS).shape == (width,)
    np.testing.assert_allclose(settings.of_tracks(Tracks(confused * 0.4 + 3)), rows, atol=1e-5)
    assert abs(settings.of_tracks(Tracks(places).mirrored()) - rows).max() > 0.5


@pytest.mark.parametrize("settings", [PoseDescriptor(), PoseDescriptor(extended=False), TrackFeatures()])
@pytest.mark.parametrize("length", [5, 6, 24])
def test_a_lone_legless_person_in_a_clip_of_any_length_has_finite_features(settings, length):
    person = perform("wave", 0, length)
    person[:, 8:14] = np.nan
    rows = settings.of_tracks(track(seen(person)))
    assert np.isfinite(rows).all()
    assert rows.shape[1:] == settings.output_spec(SKELETONS).shape


def test_the_mirror_image_is_what_the_mirrored_skeletons_give():
    people = [perform("kick", 0), perform("wave", 1) + np.array([1, 0])]
    mirrored = [person * (-1, 1) for person in people]
    for person in mirrored:
        person[:, RIGHT + LEFT] = person[:, LEFT + RIGHT]
    np.testing.assert_allclose(track(seen(*people)).mirrored().places, track(seen(*mirrored)).places, atol=1e-9)
