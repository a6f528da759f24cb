"""Logistic regression and shallow networks, fitted to embeddings."""

from harjax.methods.shallow.classifiers import LogisticClassifier, ShallowClassifier
