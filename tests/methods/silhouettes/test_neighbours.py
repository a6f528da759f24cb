import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize

from harjax.methods.silhouettes import NearestNeighbours
from harjax.pipeline.embeddings import EmbeddedClip, Example, TrainingSet


def answers(clips, query, speed=0.0, classes=3, **settings):
    """`clips` holds rows, a label and a speed for each."""
    examples = [Example(np.float32(rows), label, 0, pace) for rows, label, pace in clips]
    knn = NearestNeighbours(**settings)
    return knn.load(knn.fit_clips(TrainingSet(examples, classes)), classes)(
        EmbeddedClip(np.float32(query), None, None, speed)
    )


def test_the_vote_is_scikit_learns():
    rng = np.random.default_rng(0)
    rows, labels, query = rng.normal(size=(30, 4, 6)), rng.integers(0, 3, 30), rng.normal(size=(9, 6))
    peer = KNeighborsClassifier(5).fit(normalize(rows.reshape(-1, 6)), labels.repeat(4))
    found = answers(zip(rows, labels, [0] * 30, strict=True), query)
    np.testing.assert_allclose(found, peer.predict_proba(normalize(query)), atol=1e-4)


@pytest.mark.parametrize("near", [0, 1])
def test_a_tied_vote_goes_to_the_nearer_class(near):
    clips = [([[0.0]], near, 0), ([[10.0]], 1 - near, 0)]
    assert answers(clips, [[0.1], [7]], neighbours=1, normalise=False).mean(0).argmax() == near


def test_only_time_warping_tells_a_rise_from_a_fall_at_any_pace():
    rise, options = np.linspace(0, 1, 12)[:, None], {"neighbours": 1, "normalise": False, "distance": "chi_squared"}
    clips = [(rise[::-1], 0, 0), (rise, 1, 0), (rise + 2, 2, 0)]
    assert answers(clips, rise.repeat(3, 0), matcher="dtw", **options)[0, 1] > 0.99
    np.testing.assert_allclose(answers(clips, rise**2, matcher="histogram", **options), [[0.5, 0.5, 0]], atol=1e-3)


def test_dropping_the_furthest_dimensions_forgives_one_that_is_far_out():
    clips, options = [([[0, 9]], 0, 0), ([[1, 1]], 1, 0)], {"matcher": "dtw", "normalise": False}
    assert [answers(clips, [[0, 0]], drop_share=share, **options).argmax() for share in (0, 0.5)] == [1, 0]


@pytest.mark.parametrize("matcher", ["vote", "histogram", "dtw"])
def test_the_velocity_gate_keeps_out_classes_of_another_speed(matcher):
    clips = [([[1, 0]], 0, 0.0), ([[1, 0]], 0, 0.1), ([[0, 1]], 1, 1.0), ([[0, 1]], 1, 1.4)]
    ungated, gated = (
        answers(clips, [[1, 0.1]], 30.0, matcher=matcher, neighbours=1, velocity_gate=gate) for gate in (False, True)
    )
    assert ungated.argmax() == 0
    np.testing.assert_allclose(gated, [[0, 1, 0]])  # the last class has no clips
