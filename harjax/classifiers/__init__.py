"""Classifiers that are fitted on embeddings or descriptors, once any network has trained."""

from harjax.classifiers.cascade import CascadeSettings
from harjax.classifiers.neighbours import NeighbourSettings
from harjax.classifiers.shallow import (
    PAPER_NETWORKS,
    DenseClassifier,
    LogisticSettings,
    ShallowSettings,
    SoftmaxSettings,
)

__all__ = [
    "PAPER_NETWORKS",
    "CascadeSettings",
    "DenseClassifier",
    "LogisticSettings",
    "NeighbourSettings",
    "ShallowSettings",
    "SoftmaxSettings",
]
