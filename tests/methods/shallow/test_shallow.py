import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize, rosen, rosen_der
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harjax.methods.shallow import LogisticClassifier, ShallowClassifier
from harjax.methods.shallow.lbfgs import minimise
from harjax.workflows.refit import PAPER_NETWORKS


def test_lbfgs_solves_rosenbrock_in_about_as_many_iterations_as_scipy():
    start = np.array([-1.2, 1, -0.5, 0.8, 1.5, 0.3], np.float32)
    reference = minimize(rosen, start, jac=rosen_der, method="L-BFGS-B")
    solve = jax.jit(
        lambda n: minimise(lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2), start, n)
    )
    np.testing.assert_allclose(solve(2 * reference.nit), reference.x, atol=1e-2)
    assert rosen(np.asarray(solve(3))) > 0.1


def test_lbfgs_backs_away_from_where_the_function_is_not_finite():
    found = minimise(lambda x: jnp.sum(20 * x - jnp.log(x)), jnp.full(2, 0.3), 100)
    np.testing.assert_allclose(found, 0.05, atol=1e-4)


@pytest.mark.parametrize("name", ["wide", "trilayered"])
def test_as_accurate_as_scikit_learn(name):
    digits, labels = load_digits(return_X_y=True)  # some of its pixels never change
    digits, settings, ours, theirs = np.float32(digits), ShallowClassifier(widths=PAPER_NETWORKS[name]), [], []
    for seed in range(5):
        params = settings.fit(digits[::3], labels[::3], 10, seed)
        assert (settings.probabilities(params, digits[::3], 10).argmax(1) == labels[::3]).all()
        ours.append(np.mean(settings.probabilities(params, digits[1::3], 10).argmax(1) == labels[1::3]))
        peer = MLPClassifier(settings.widths, solver="lbfgs", max_iter=1000, random_state=seed)
        peer = make_pipeline(StandardScaler(), peer).fit(digits[::3], labels[::3])
        theirs.append(peer.score(digits[1::3], labels[1::3]))
    assert np.mean(ours) > np.mean(theirs) - 0.02


@pytest.mark.parametrize("count", [20, 2000])
@pytest.mark.parametrize("shares", [(0.82, 0.18), (0.25, 0.25, 0.25, 0.25)])
def test_logistic_regression_is_scikit_learns(count, shares):
    rng, classes = np.random.default_rng(0), len(shares)
    labels = np.concatenate([np.arange(classes), rng.choice(classes, count + 200 - classes, p=shares)])
    x = np.float32((rng.normal(size=(len(labels), 96)) + rng.normal(0, 0.25, (classes, 96))[labels]) * np.arange(1, 97))
    peer = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=999)).fit(x[:count], labels[:count])
    settings = LogisticClassifier()
    found = settings.probabilities(settings.fit(x[:count], labels[:count], classes), x[count:], classes)
    np.testing.assert_allclose(found, peer.predict_proba(x[count:]), atol=0.02)


def test_a_fit_ignores_the_units_of_its_features_and_a_penalty_shrinks_it():
    rng = np.random.default_rng(0)
    x, labels = np.float32(rng.normal(size=(60, 3))), np.arange(60) % 2
    x[:, 0] += 2 * labels

    def fitted(x, penalty):
        settings = ShallowClassifier(widths=(8,), penalty=penalty)
        return settings.probabilities(settings.fit(x, labels, 2), x, 2)

    np.testing.assert_allclose(fitted(np.float32(x * [1e4, 1e-4, 1] + [0, 0, 50]), 5), fitted(x, 5), atol=0.02)
    assert fitted(x, 1e4).max() < 0.51
