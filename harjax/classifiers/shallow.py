"""Logistic regression, and the shallow networks of Jadoon and others (2025), fitted by full-batch L-BFGS."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jax import Array
from jax.flatten_util import ravel_pytree

from harjax.classifiers.clips import Answer, Arrays, EmbeddedClip, TrainingSet
from harjax.classifiers.lbfgs import minimise
from harjax.errors import require_positive
from harjax.models.shallow import ShallowNetwork

PAPER_NETWORKS = {"narrow": (10,), "medium": (25,), "wide": (100,), "bilayered": (10, 10), "trilayered": (10, 10, 10)}
_BLOCK = 32  # rows at a time, so that clips of any length share one compilation


@dataclass(frozen=True)
class SoftmaxSettings:
    """No classifier: the head's own output answers."""

    averages_mirror: ClassVar[bool] = False

    kind: Literal["softmax"] = "softmax"

    def fit_clips(self, training: TrainingSet) -> Arrays:
        return {}

    def load(self, arrays: Arrays, classes: int) -> Answer:
        return lambda clip: clip.head_probabilities


class DenseClassifier:
    """Dense layers over standardised embeddings."""

    averages_mirror: ClassVar[bool] = False

    widths: tuple[int, ...]  # of the hidden layers
    penalty: float  # times half the kernels' squares, beside the sum of the losses
    iterations: int

    def __post_init__(self) -> None:
        require_positive(self, "iterations")
        if self.penalty < 0:
            raise ValueError(f"penalty must be at least 0, not {self.penalty}")

    def build(self, classes: int) -> nn.Module:
        return ShallowNetwork(classes, self.widths)

    def fit_clips(self, training: TrainingSet) -> Arrays:
        return self.fit(*training.stacked(), training.classes, training.seed)

    def load(self, arrays: Arrays, classes: int) -> Answer:
        params = jax.device_put(arrays)

        def answer(clip: EmbeddedClip) -> np.ndarray:
            padded = np.pad(clip.rows, ((0, -len(clip.rows) % _BLOCK), (0, 0)))
            blocks = padded.reshape(-1, _BLOCK, padded.shape[1])
            return np.concatenate([self.probabilities(params, block, classes) for block in blocks])[: len(clip.rows)]

        return answer

    def fit(self, embeddings: np.ndarray, labels: np.ndarray, classes: int, seed: int = 0) -> dict[str, Any]:
        """The parameters of `build(classes)`, for `embeddings` `[N, F]` and `labels` `[N]` from 0."""
        mean, deviation = embeddings.mean(0, dtype=np.float64), embeddings.std(0, dtype=np.float64)
        is_constant = deviation <= 1e-6 * np.abs(mean)  # to within float32's rounding
        scaling = {"mean": np.float32(mean), "deviation": np.float32(np.where(is_constant, 1, deviation))}
        rng, layers = np.random.default_rng(seed), {}
        for depth, shape in enumerate(itertools.pairwise((embeddings.shape[1], *self.widths, classes)), start=1):
            limit = np.sqrt(6 / sum(shape)) if self.widths else 0  # Glorot's, to tell hidden units apart
            kernel, bias = np.float32(rng.uniform(-limit, limit, shape)), np.zeros(shape[1], np.float32)
            layers[f"layer{depth}"] = {"kernel": kernel, "bias": bias}
        # Rows of no class fill up to a round number, so that folds of nearly one size share a compilation.
        filling = -len(labels) % max(_BLOCK, 1 << len(labels).bit_length() >> 4)
        inputs = np.pad(np.float32((embeddings - scaling["mean"]) / scaling["deviation"]), ((0, filling), (0, 0)))
        labels = np.pad(labels, (0, filling), constant_values=-1)
        # Binary logistic regression has one column of weights, which a softmax shares out between two.
        penalty = self.penalty * (2 if classes == 2 and not self.widths else 1)
        fitted = _fit(self.build(classes), layers, inputs, labels, penalty, self.iterations)
        return scaling | jax.device_get(fitted)

    def probabilities(self, params: dict[str, Any], embeddings: np.ndarray, classes: int) -> np.ndarray:
        return np.asarray(_probabilities(self.build(classes), params, embeddings))


@dataclass(frozen=True)
class LogisticSettings(DenseClassifier):
    kind: Literal["logistic"] = "logistic"
    penalty: float = 1.0
    iterations: int = 1000

    widths = ()


@dataclass(frozen=True)
class ShallowSettings(DenseClassifier):
    kind: Literal["shallow"] = "shallow"
    widths: tuple[int, ...] = PAPER_NETWORKS["wide"]
    penalty: float = 1e-4
    iterations: int = 1000

    def __post_init__(self) -> None:
        require_positive(self, "widths")
        super().__post_init__()


@functools.partial(jax.jit, static_argnums=0)
def _probabilities(module: Any, params: Any, embeddings: Array) -> Array:
    return nn.softmax(module.apply({"params": params}, embeddings))


@functools.partial(jax.jit, static_argnums=0)
def _fit(module: Any, layers: Any, inputs: Array, labels: Array, penalty: float, iterations: int) -> Any:
    """`inputs` are standardised already. A label of -1 has no loss."""
    start, unravel = ravel_pytree(layers)
    unit = {"mean": jnp.zeros(inputs.shape[1]), "deviation": jnp.ones(inputs.shape[1])}

    def loss(vector: Array) -> Array:
        weights = unravel(vector)
        logits = module.apply({"params": weights | unit}, inputs)
        losses = optax.softmax_cross_entropy(logits, nn.one_hot(labels, module.classes))
        squares = sum(jnp.sum(layer["kernel"] ** 2) for layer in weights.values())
        return (losses.sum() + penalty / 2 * squares) / jnp.sum(labels >= 0)

    return unravel(minimise(loss, start, iterations))
