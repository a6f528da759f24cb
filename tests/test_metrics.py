import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.dummy import DummyClassifier

from harjax.metrics import score, wilson_interval


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(6, 9), st.integers(1, 40), st.integers(0, 999))
def test_scores_match_scikit_learn(classes, videos, seed):
    rng, labels = np.random.default_rng(seed), list(range(classes))
    truth, probabilities = rng.integers(0, classes, videos), rng.dirichlet(np.ones(classes), videos)
    guesses = probabilities.argmax(1)
    ours = score(truth, probabilities, [str(label) for label in labels])

    assert ours.accuracy == ours.correct / videos == metrics.accuracy_score(truth, guesses)
    assert ours.top5 == pytest.approx(metrics.top_k_accuracy_score(truth, probabilities, k=5, labels=labels))
    assert ours.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(truth, guesses))
    dummy = DummyClassifier().fit(truth, truth)
    assert (ours.majority_class, ours.majority_accuracy) == (str(dummy.predict([0])[0]), dummy.score(truth, truth))
    assert ours.confusion == metrics.confusion_matrix(truth, guesses, labels=labels).tolist()
    by_class = metrics.precision_recall_fscore_support(truth, guesses, labels=labels, zero_division=0)
    np.testing.assert_allclose([list(vars(row).values()) for row in ours.per_class.values()], np.transpose(by_class))
    for average in ("macro", "weighted"):
        expected = metrics.precision_recall_fscore_support(truth, guesses, average=average, zero_division=0)
        assert list(vars(getattr(ours, average)).values())[:3] == pytest.approx(expected[:3])


@pytest.mark.parametrize(("correct", "total"), [(0, 1), (1, 1), (0, 63), (44, 63), (63, 63), (3000, 3783)])
def test_the_interval_is_wilsons(correct, total):
    assert wilson_interval(correct, total) == pytest.approx(binomtest(correct, total).proportion_ci(method="wilson"))
