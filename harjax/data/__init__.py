"""Frame records, their index, protocols, and the input pipeline."""

from harjax.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(__name__, __file__)
