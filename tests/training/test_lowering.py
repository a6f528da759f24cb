import json
import re

import jax
import numpy as np
import pytest
from flax import linen as nn

from harjax import models
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe
from tests.support import TINY


def traced(name, overrides):
    pipeline = Pipeline(load_recipe(name, overrides).pinned(), 3)
    trainer, variables = pipeline.trainer(), pipeline.variable_shapes()
    state, table = trainer.state_shapes(variables), trainer.table_shape(99, pipeline.input_dtype)
    return trainer.resident_steps.trace(*trainer.resident_arguments(state, table)), variables


def rounded_products(text):
    """Those that take float32 and leave their precision to the hardware."""
    lines = re.findall(r".*stablehlo\.(?:dot_general|convolution).*", text)
    return [line for line in lines if re.search(r": \(tensor<[^>]*f32>", line) and "HIGHEST" not in line]


# The others differ from one of these only in sizes.
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, "float32") for name in ("da_cnn_bigru", "inbrwsa", "mhi_cnn3d", "dinov2_bigru", "vit_lstm")),
        *((name, "bfloat16") for name in ("da_cnn_bigru_paper", "inbrwsa_paper", "mhi_cnn3d", "vit_lstm")),
    ],
)
def test_steps_lower_for_cuda_and_tpu_and_keep_float32_whole(name, dtype, weights):
    overrides = {"train.batch_size": 4, "train.dtype": dtype}
    if load_recipe(name).encoder.kind == "pretrained":
        overrides |= {"encoder.weights": weights, "encoder.output": "features", "window.size": 0}
        overrides |= {"encoder.train_blocks": 1} if name == "vit_lstm" else {}
    step = traced(name, overrides)[0]
    for platform in ("cuda", "tpu"):
        text = step.lower(lowering_platforms=(platform,)).as_text()
        assert "all_reduce" in text
        assert "dot_general" in text
        # The gradient of a bfloat16 attention's scores is the one float32 that may be rounded.
        assert rounded_products(text) == [] or (name, dtype) == ("vit_lstm", "bfloat16")


@pytest.mark.parametrize(
    "module",
    [models.ResNet(logits=True), models.VGGPose(), models.LightPose(), nn.Conv(1, 1)],
    ids=lambda m: type(m).__name__,
)
def test_frozen_networks_keep_float32_whole_under_a_users_own_jit(module):
    frames = jax.ShapeDtypeStruct((2, 16, 16, 3), np.uint8)
    traced = jax.jit(module.apply).trace(jax.eval_shape(module.init, jax.random.key(0), frames), frames)
    is_stock = isinstance(module, nn.Conv)  # which shows that the check can fail
    assert bool(rounded_products(traced.lower(lowering_platforms=("tpu",)).as_text())) == is_stock


def test_the_compiled_step_sums_only_gradients_statistics_and_metrics():
    step, variables = traced("da_cnn_bigru", TINY)
    text = step.lower().compile().as_text()
    assert not re.search(r"all-gather|all-to-all|collective-permute|reduce-scatter|collective-broadcast", text)
    results = re.findall(r"= (.*?) all-reduce(?:-start)?\(", text)
    summed = sum(
        np.prod(json.loads(shape), dtype=int) for result in results for shape in re.findall(r"f32(\[.*?\])", result)
    )
    gradients, statistics = (
        sum(leaf.size for leaf in jax.tree.leaves(variables[each])) for each in ("params", "batch_stats")
    )
    # The statistics are summed once more in the backward pass. The metrics are the loss and the accuracy.
    assert summed == gradients + 2 * statistics + 2
