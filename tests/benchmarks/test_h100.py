"""XLA's real H100 compiler, on the programs that `train` and `evaluate` build, at their real sizes."""

import json
import subprocess
import sys
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks import h100, hlo
from benchmarks.compile import count, programs
from benchmarks.recipes import offline_recipe
from harjax.ops import distances, forms
from harjax.ops.attention import attention
from harjax.ops.backend import compiler_options, targeting
from harjax.parallel.mesh import DataMesh
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import shipped_recipes
from harjax.training.settings import ADJUSTABLE
from harjax.training.trainer import shapes_of
from tests.support import ROOT

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(
        not find_spec("jax_plugins") or jax.__version_info__ < (0, 12), reason="needs the cuda extra, with jax 0.12"
    ),
]

# The most megabytes a frame, and launches. A frozen encoder's training is only its head's.
BUDGETS = {
    ("da_cnn_bigru_paper", "training"): (15, 500),
    ("inbrwsa_paper", "inference"): (28, 100),
    ("inbrwsa_paper", "training"): (125, np.inf),
    ("mhi_cnn3d", "training"): (0.85, 100),
    ("vit_lstm", "inference"): (130, np.inf),
}
SMALL = {"window.size": 32, "encoder.widths": [16], "window.frames": 4}


def kernels_of(name, task, overrides=None, devices=1):
    return [kernel for _, kernel in count(name, task, programs(name, overrides, devices)[task])[1]]


def on_the_card(*shape, dtype=jnp.bfloat16):
    with targeting(h100.devices()):
        return jax.ShapeDtypeStruct(shape, dtype, sharding=DataMesh().replicated)


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_recipe_compiles_within_its_budget(name):
    for task, parts in programs(name).items():
        row, (megabytes, launches) = count(name, task, parts)[0], BUDGETS.get((name, task), (np.inf, np.inf))
        assert 0 < row.bytes_per_frame <= megabytes * 1e6, row
        assert 0 < row.launches <= launches, row
        assert row.temporary_bytes < 16e9, row


@pytest.mark.parametrize(
    ("name", "devices", "more"),
    [
        ("dinov2_linear", 1, {"train.accumulate": 4}),
        ("vit_lstm", 4, {}),
        ("resnet18", 1, {}),
        ("da_cnn_bigru", 4, None),
    ],
)
def test_fine_tuning_and_four_devices_compile(name, devices, more):
    overrides = None if more is None else {"encoder.train_blocks": 2, **more}
    (step,) = programs(name, overrides, devices)["training"]
    text = h100.compiled(step.lowered).as_text()
    assert ("all-reduce" in text) == (devices > 1)
    assert ("attentionSoftmaxBackward" in text) == (name in ("dinov2_linear", "vit_lstm"))


@pytest.mark.parametrize(("name", "overrides"), [("da_cnn_bigru", SMALL), ("inbrwsa", SMALL), ("mhi_cnn3d", {})])
def test_the_other_candidate_forms_compile(name, overrides):
    others = {choice: candidates[1] for choice, candidates in forms.CANDIDATES.items()}
    with targeting(h100.devices()):
        usual = compiler_options()
    with forms.using(**others):
        with targeting(h100.devices()):
            assert compiler_options() != usual
            assert "xla_gpu_enable_command_buffer" in compiler_options()
        changed = kernels_of(name, "training", overrides)
    assert [each.bytes for each in changed] != [each.bytes for each in kernels_of(name, "training", overrides)]


def test_a_table_of_40_gb_is_not_copied_and_the_streamed_step_compiles_in_float32():
    with targeting(h100.devices()):
        pipeline = Pipeline(offline_recipe("da_cnn_bigru", SMALL | {"train.dtype": "float32"}), 5)
        trainer = pipeline.trainer()
        state, table = trainer.state_shapes(pipeline.variable_shapes()), trainer.table_shape(8_400_000, np.uint8)
        resident = trainer.resident_steps.lower(*trainer.resident_arguments(state, table))
        batch = {"frames": np.empty((8, *pipeline.training_shape), np.uint8), "labels": np.empty(8, np.int32)}
        streamed = trainer.step.lower(
            *shapes_of((state, batch, dict.fromkeys(ADJUSTABLE, np.float32(0))), trainer.mesh.replicated)
        )
    memory = h100.compiled(resident).memory_analysis()
    assert (memory.argument_size_in_bytes > 40e9, memory.temp_size_in_bytes < 1e8) == (True, True)
    assert "bf16[" not in h100.compiled(streamed).as_text()


@pytest.mark.parametrize(
    ("dtype", "depth", "fused"), [("bfloat16", 80, True), ("bfloat16", 20, False), ("float32", 64, False)]
)
def test_cudnn_attends_where_it_can(dtype, depth, fused):
    gradient = jax.jit(jax.grad(lambda x: attention(x, x, x).astype(jnp.float32).sum()))
    with targeting(h100.devices()):
        assert ("fmhaSoftmaxBackward" in gradient.lower(on_the_card(2, 197, 2, depth, dtype=dtype)).as_text()) == fused


@pytest.mark.parametrize("distance", ["euclidean", "chi_squared"])
def test_distances_take_few_launches(distance):
    def floats(*shape):
        return on_the_card(*shape, dtype=jnp.float32)

    best = floats(32, 13), on_the_card(32, 13, dtype=jnp.int32)
    nearer = distances._nearer.lower(
        best, floats(32, 108), floats(108, 65536), on_the_card(65536, dtype=bool), 0, distance
    )
    warp = distances._warp.lower(floats(64, 108), 60, floats(96, 256, 108), on_the_card(256, dtype=jnp.int32), distance)
    # The second counts one diagonal.
    assert max(sum(each.launches for each in hlo.kernels(h100.compiled(one).as_text())) for one in (nearer, warp)) < 20


def test_the_counts_are_those_of_a_loop_worked_by_hand():
    def looped(x, kernel):
        def convolve(x, _):
            return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, ("NHWC", "OHWI", "NHWC")), None

        return jax.lax.scan(convolve, x, length=5)[0].reshape(-1, 32) @ kernel[:, 0, 0]

    found = hlo.kernels(
        h100.compiled(jax.jit(looped).lower(on_the_card(4, 16, 16, 32), on_the_card(32, 3, 3, 32))).as_text()
    )
    convolution, product = sorted((each for each in found if each.flops), key=lambda each: -each.flops)
    maps, kernel = 4 * 16 * 16 * 32, 32 * 3 * 3 * 32
    assert (convolution.launches, convolution.bytes, convolution.flops) == (
        5,
        2 * (2 * maps + kernel),
        2 * maps * 9 * 32,
    )
    assert (product.launches, product.flops) == (1, 2 * maps * 32)


def test_the_command_prints_a_row_for_each_task():
    command = [sys.executable, "-m", "benchmarks.compile", "mhi_cnn3d_paper", "--json"]
    rows = json.loads(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)
    assert [(row["recipe"], row["task"]) for row in rows] == [
        ("mhi_cnn3d_paper", task) for task in ("training", "inference")
    ]
    assert list(rows[0])[2:] == ["launches", "bytes_per_frame", "flops_per_frame", "temporary_bytes"]
    assert 2 < rows[0]["flops_per_frame"] / rows[1]["flops_per_frame"] < 3
