from harjax.data_builders.registered import LabelledVideo as LabelledVideo, register_dataset as register_dataset
from harjax.errors import HarjaxError as HarjaxError, NoAnswerError as NoAnswerError
from harjax.inference.model import load as load
from harjax.pipeline.kinds import (
    register_classifier as register_classifier,
    register_encoder as register_encoder,
    register_features as register_features,
    register_head as register_head,
)
from harjax.pipeline.stages import Classifier as Classifier, Features as Features
from harjax.video.files import read_video as read_video
from harjax.workflows.compare import compare as compare
from harjax.workflows.crossval import crossval as crossval
from harjax.workflows.evaluate import evaluate as evaluate
from harjax.workflows.explain import explain as explain
from harjax.workflows.export import export as export
from harjax.workflows.prepare import prepare as prepare
from harjax.workflows.refit import classifier_table as classifier_table, refit as refit
from harjax.workflows.spread import spread as spread
from harjax.workflows.train import train as train
from harjax.workflows.tune import tune as tune
from harjax.workflows.watch import watch as watch
