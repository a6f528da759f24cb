"""Pretrained files, into Flax parameters."""
