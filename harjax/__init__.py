"""Human action recognition in video, in JAX and Flax."""

from harjax.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
