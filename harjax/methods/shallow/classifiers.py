"""Logistic regression, and the shallow networks of Jadoon and others (2025), fitted by full-batch L-BFGS."""

import functools
import itertools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from jax import Array
from jax.flatten_util import ravel_pytree

from harjax.errors import require_positive
from harjax.methods.shallow.lbfgs import minimise
from harjax.models.shallow import ShallowNetwork
from harjax.pipeline.embeddings import Answer, Arrays, EmbeddedClip, TrainingSet, standardiser
from harjax.pipeline.kinds import register_classifier
from harjax.pipeline.stages import Classifier

_BLOCK = 32  # rows at a time, so that clips of any length share one compilation


class DenseClassifier(Classifier):
    """Dense layers over standardised embeddings."""

    on_device = True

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
        mean, deviation = standardiser(embeddings)
        scaling = {"mean": np.float32(mean), "deviation": np.float32(deviation)}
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


@register_classifier("logistic")
class LogisticClassifier(DenseClassifier):
    search_ranges: ClassVar = {"classifier.penalty": {"low": 0.01, "high": 1000, "log": True}}

    penalty: float = 1.0
    iterations: int = 1000

    widths = ()


@register_classifier("shallow")
class ShallowClassifier(DenseClassifier):
    widths: tuple[int, ...] = (100,)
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
