"""Human action recognition in video, in JAX and Flax."""

from typing import TYPE_CHECKING

from harjax.errors import HarjaxError, NoAnswerError
from harjax.lazy import lazy_exports

if TYPE_CHECKING:
    from harjax.data_builders.registered import LabelledVideo, register_dataset
    from harjax.inference.model import load
    from harjax.pipeline.kinds import register_classifier, register_encoder, register_features, register_head
    from harjax.pipeline.stages import Classifier, Encoder, Features, Head
    from harjax.video.files import read_video
    from harjax.workflows.compare import compare
    from harjax.workflows.crossval import crossval
    from harjax.workflows.evaluate import evaluate
    from harjax.workflows.explain import explain
    from harjax.workflows.export import export
    from harjax.workflows.prepare import prepare
    from harjax.workflows.refit import classifier_table, refit
    from harjax.workflows.spread import spread
    from harjax.workflows.train import train
    from harjax.workflows.tune import tune
    from harjax.workflows.watch import watch

__all__ = [
    "Classifier",
    "Encoder",
    "Features",
    "HarjaxError",
    "Head",
    "LabelledVideo",
    "NoAnswerError",
    "classifier_table",
    "compare",
    "crossval",
    "evaluate",
    "explain",
    "export",
    "load",
    "prepare",
    "read_video",
    "refit",
    "register_classifier",
    "register_dataset",
    "register_encoder",
    "register_features",
    "register_head",
    "spread",
    "train",
    "tune",
    "watch",
]

__getattr__ = lazy_exports(
    __name__,
    Classifier="pipeline.stages",
    Encoder="pipeline.stages",
    Features="pipeline.stages",
    Head="pipeline.stages",
    LabelledVideo="data_builders.registered",
    register_classifier="pipeline.kinds",
    register_dataset="data_builders.registered",
    register_encoder="pipeline.kinds",
    register_features="pipeline.kinds",
    register_head="pipeline.kinds",
    classifier_table="workflows.refit",
    compare="workflows.compare",
    crossval="workflows.crossval",
    evaluate="workflows.evaluate",
    explain="workflows.explain",
    export="workflows.export",
    load="inference.model",
    prepare="workflows.prepare",
    read_video="video.files",
    refit="workflows.refit",
    spread="workflows.spread",
    train="workflows.train",
    tune="workflows.tune",
    watch="workflows.watch",
)
