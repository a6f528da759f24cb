"""Tuned kernels, each beside the plain formula that a test holds it to, and the Flax layers that use them."""
