"""Classifiers that are fitted on embeddings, once a network has trained."""

from harjax.classifiers.shallow import PAPER_NETWORKS, ShallowSettings, SoftmaxSettings

__all__ = ["PAPER_NETWORKS", "ShallowSettings", "SoftmaxSettings"]
