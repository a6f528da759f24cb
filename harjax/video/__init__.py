"""Decoding, resampling and resizing. The only importer of PyAV; starts no JAX backend."""
