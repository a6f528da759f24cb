"""Human action recognition in video, in JAX and Flax."""

from typing import TYPE_CHECKING

from harjax.errors import HarjaxError
from harjax.lazy import lazy_exports

if TYPE_CHECKING:
    from harjax.inference.model import load
    from harjax.video.decode import read_video
    from harjax.workflows.crossval import crossval
    from harjax.workflows.evaluate import evaluate
    from harjax.workflows.prepare import prepare
    from harjax.workflows.train import train

__all__ = ["HarjaxError", "crossval", "evaluate", "load", "prepare", "read_video", "train"]

__getattr__ = lazy_exports(
    __name__,
    crossval="workflows.crossval",
    evaluate="workflows.evaluate",
    load="inference.model",
    prepare="workflows.prepare",
    read_video="video.decode",
    train="workflows.train",
)
