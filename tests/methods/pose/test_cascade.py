import numpy as np
import pytest
from sklearn.calibration import _sigmoid_calibration
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from harjax.methods.pose import SVMCascade, cascade
from harjax.pipeline.embeddings import EmbeddedClip, Example, TrainingSet
from harjax.runs.classifier_file import read_classifier, write_classifier


def blobs(seed, labels):
    """Of 8 columns, 2 to 5 tell the class, and the last is constant."""
    rows = np.random.default_rng(seed).normal(size=(len(labels), 8))
    rows[:, 2:6] += 4 * np.eye(4)[labels]
    rows[:, -1] = 0.3
    return np.float32(rows * np.arange(1, 9))


def training(labels, classes=4, copies=1):
    examples = [
        Example(row[None], label, n // 4) for n, (row, label) in enumerate(zip(blobs(0, labels), labels, strict=True))
    ]
    return TrainingSet(examples * copies, classes, column_groups=np.arange(8) // 2)


@pytest.mark.parametrize("kernel", ["rbf", "sigmoid"])
def test_a_stored_cascade_gives_scikit_learns_decision_values(kernel, tmp_path):
    labels, settings = np.arange(48) % 4, SVMCascade(kernel=kernel, scales=(0.5,))
    write_classifier(tmp_path, settings.fit_clips(training(labels)))
    stored, query, scaler = (
        read_classifier(tmp_path),
        blobs(1, labels),
        StandardScaler().fit(np.float64(blobs(0, labels))),
    )
    query[:, -1] = 99  # a feature that was constant counts for nothing
    rows, scaled = (scaler.transform(np.float64(each)) * (np.arange(8) < 7) for each in (blobs(0, labels), query))
    peers = [
        SVC(C=10, kernel=kernel, gamma=0.5 / 8, class_weight="balanced").fit(
            rows[labels >= k], labels[labels >= k] == k
        )
        for k in range(3)
    ]
    decisions = np.stack([peer.decision_function(scaled) for peer in peers], 1)
    np.testing.assert_allclose(settings.decisions(stored, query), decisions, atol=1e-5)

    a, b, c = (1 / (1 + np.exp(-np.polyval(stored["stages"][str(k)]["platt"], decisions[:, k]))) for k in range(3))
    found = settings.load(stored, 4)(EmbeddedClip(query, None))
    np.testing.assert_allclose(found.T, [a, (1 - a) * b, (1 - a) * (1 - b) * c, (1 - a) * (1 - b) * (1 - c)], atol=1e-5)
    assert np.mean(found.argmax(1) == labels) > 0.9
    both = settings.load(stored, 4)(EmbeddedClip(query, None, query[::-1]))
    np.testing.assert_allclose(both, (found + found[::-1]) / 2)


def test_platts_sigmoid_is_scikit_learns():
    is_class = np.arange(40) % 3 == 0
    decisions = np.random.default_rng(0).normal(is_class, 0.7)
    np.testing.assert_allclose(
        cascade._platt(decisions, is_class), -np.array(_sigmoid_calibration(decisions, is_class)), atol=1e-3
    )


def test_copies_of_a_clip_never_vouch_for_each_other_in_inner_folds():
    noise = np.random.default_rng(0).normal(size=(60, 1, 30))
    examples = [Example(rows, number % 2, number) for number, rows in enumerate(noise)] * 2
    settings = SVMCascade()
    found = settings.load(settings.fit_clips(TrainingSet(examples, 2)), 2)(EmbeddedClip(noise[:, 0], None))
    assert found.max() < 0.85  # it has learnt them by heart, and knows that it can do no more


def test_forward_selection_finds_the_features_that_tell():
    stages = SVMCascade(select=True).fit_clips(training(np.arange(96) % 4))["stages"]
    for stage, telling in (("0", 2), ("2", 4)):
        assert telling in stages[stage]["columns"]
        assert len(stages[stage]["columns"]) <= 6


def test_the_sweep_passes_over_scales_that_are_far_out(capsys):
    assert SVMCascade(scales=(1e-5, 1, 1e3)).fit_clips(training(np.arange(48) % 4))["scale"] == 1
    assert "1e-05: " in capsys.readouterr().err


def test_one_clip_a_class_fits_and_a_class_without_clips_is_never_the_answer():
    labels, settings = np.array([0, 2, 3]), SVMCascade(select=True)
    found = settings.load(settings.fit_clips(training(labels)), 4)(EmbeddedClip(blobs(0, labels), None))
    assert found.argmax(1).tolist() == [0, 2, 3]
    assert not found[:, 1].any()
