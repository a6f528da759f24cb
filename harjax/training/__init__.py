"""The step, the loop, the device mesh and checkpoints."""

from typing import TYPE_CHECKING

from harjax.lazy import lazy_exports

if TYPE_CHECKING:
    from harjax.training.step import TrainState, init_state, make_step

__all__ = ["TrainState", "init_state", "make_step"]

__getattr__ = lazy_exports(__name__, TrainState="step", init_state="step", make_step="step")
