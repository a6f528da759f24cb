"""Placeholders for the stages that a recipe leaves out."""

import dataclasses

import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.pipeline.embeddings import Answer, Arrays
from harjax.pipeline.kinds import register_classifier, register_encoder, register_features, register_head
from harjax.pipeline.stages import Classifier, Encoder, Features, Head, Spec, Stage


@register_encoder("none")
class NoEncoder(Encoder):
    is_absent, uses_tuned_kernels, trains = True, True, False
    output_spec = Stage.output_spec


@register_features("none")
class NoFeatures(Features):
    is_absent = on_device = has_mirror = True
    output_spec = Stage.output_spec


@register_head("none")
class NoHead(Head):
    """Nothing trains, and the classifier is fitted on each window's mean."""

    is_absent, uses_tuned_kernels, trains, learns_embedding = True, True, False, False

    def output_spec(self, given: Spec) -> Spec:
        given.require("a vector")
        return dataclasses.replace(given, steps=1)

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        return MeanOverTime(classes)


class MeanOverTime(nn.Module):
    classes: int

    def __call__(self, features: Array, *, train: bool = False) -> tuple[Array, Array]:
        return jnp.zeros((len(features), self.classes)), features.mean(1)


@register_classifier("softmax")
class NoClassifier(Classifier):
    """The head's own softmax answers."""

    is_absent = on_device = True

    def load(self, arrays: Arrays, classes: int) -> Answer:
        return lambda clip: clip.head_probabilities
