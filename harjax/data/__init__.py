"""Frame records, their index, protocols, and the input pipeline."""

from typing import TYPE_CHECKING

from harjax.lazy import lazy_exports

if TYPE_CHECKING:
    from harjax.data.augment import Augmentation
    from harjax.data.own_loops import batches
    from harjax.data.records import Dataset
    from harjax.data.windows import Window

__all__ = ["Augmentation", "Dataset", "Window", "batches"]

__getattr__ = lazy_exports(__name__, Augmentation="augment", Dataset="records", Window="windows", batches="own_loops")
