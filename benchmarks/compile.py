"""Compiles recipes' training steps and scorers for an H100, with no GPU, and prints the compiler's counts."""

import argparse
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import jax
import numpy as np

from benchmarks import h100, hlo
from benchmarks.networks import CLASSES
from benchmarks.recipes import offline_recipe
from harjax.cli.options import parse_overrides
from harjax.errors import HarjaxError
from harjax.inference.scorer import window_batch_sizes, window_scorer
from harjax.methods.pose.estimator import PoseEstimator
from harjax.models.network import join_frozen
from harjax.ops import forms
from harjax.ops.backend import targeting
from harjax.parallel.device_map import DeviceMap
from harjax.pipeline.pipeline import Pipeline
from harjax.training.step import variable_shapes
from harjax.training.trainer import shapes_of

_FOOTAGE = (240, 320, 3)  # UCF101's, which sets the width of a pose network's input


@dataclass(frozen=True)
class Program:
    lowered: jax.stages.Lowered
    frames: int  # that each device takes in a launch


@dataclass(frozen=True)
class Row:
    """For one device. Inference takes in any frozen encoder, and training is then the head's alone."""

    recipe: str
    task: str
    launches: int
    bytes_per_frame: float
    flops_per_frame: float
    temporary_bytes: int


def programs(name: str, overrides: Mapping[str, Any] | None = None, devices: int = 1) -> dict[str, list[Program]]:
    """By task, as `train` and `evaluate` build them on that many H100s."""
    with targeting(h100.devices(devices)):
        pipeline = Pipeline(offline_recipe(name, overrides), CLASSES)
        variables = pipeline.variable_shapes()
        training = {"training": [_step(pipeline, variables)]} if pipeline.recipe.trains else {}
        return training | {"inference": list(_inference(pipeline, variables))}


def _step(pipeline: Pipeline, variables: dict[str, Any]) -> Program:
    """The resident one. Its table has as many rows as a step reads, so the gather's bytes are counted rightly."""
    trainer = pipeline.trainer()
    frames = trainer.frames_per_step // trainer.mesh.size
    state, table = trainer.state_shapes(variables), trainer.table_shape(frames, pipeline.input_dtype)
    return Program(trainer.resident_steps.lower(*trainer.resident_arguments(state, table)), frames)


def _inference(pipeline: Pipeline, variables: dict[str, Any]) -> Iterator[Program]:
    window, encoder, dtype = pipeline.recipe.window, pipeline.recipe.encoder, pipeline.dtype
    if pipeline.recipe.is_frozen:
        runner: Any = encoder.runner(dtype, {})
        if isinstance(runner, PoseEstimator):
            shape = runner.canvas(np.zeros(_FOOTAGE, np.uint8)).shape
            yield _mapped(runner.network, variable_shapes(encoder.build(dtype), shape), shape, np.uint8, 1)
        else:
            yield _mapped(runner, encoder.load(dtype), window.shape[1:], np.uint8, 1)
    scorer = window_scorer(pipeline.network, None, window_batch_sizes(pipeline.network, window.frames))
    yield _mapped(scorer, join_frozen(variables), pipeline.input_shape, pipeline.input_dtype, window.frames)


def _mapped(device_map: DeviceMap, variables: Any, shape: tuple[int, ...], dtype: Any, frames: int) -> Program:
    mesh, size = device_map.mesh, device_map.batch_sizes[-1]
    batch = jax.ShapeDtypeStruct((size, *shape), dtype, sharding=mesh.split)
    return Program(device_map.function.lower(shapes_of(variables, mesh.replicated), batch), size // mesh.size * frames)


def count(recipe: str, task: str, parts: list[Program]) -> tuple[Row, list[tuple[float, hlo.Kernel]]]:
    """Also gives each kernel, after its bytes a frame."""
    kernels, flops, temporary = [], 0.0, 0
    for part in parts:
        compiled: Any = h100.compiled(part.lowered)
        found = hlo.kernels(compiled.as_text())
        kernels += [(each.launches * each.bytes / part.frames, each) for each in found]
        flops += sum(each.launches * each.flops for each in found) / part.frames
        temporary = max(temporary, compiled.memory_analysis().temp_size_in_bytes)
    launches, moved = sum(each.launches for _, each in kernels), sum(moved for moved, _ in kernels)
    return Row(recipe, task, launches, moved, flops, temporary), kernels


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compile", description=__doc__)
    parser.add_argument("recipes", nargs="+", metavar="RECIPE")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for harjax train")
    parser.add_argument("--form", action="append", default=[], metavar="CHOICE=FORM", help="see harjax/ops/forms.py")
    parser.add_argument("--task", choices=("training", "inference"), help="default: both")
    parser.add_argument("--devices", type=int, choices=(1, 2, 4, 8), default=1)
    parser.add_argument("--kernels", type=int, default=0, metavar="N", help="list the N that move the most bytes")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")

    rows = []
    try:
        with forms.using(**dict(each.partition("=")[::2] for each in options.form)):
            for name in options.recipes:
                for task, parts in programs(name, parse_overrides(options.set), options.devices).items():
                    if options.task in (None, task):
                        rows.append(count(name, task, parts))
    except HarjaxError as error:
        raise SystemExit(f"Error: {error}") from None
    if options.json:
        print(json.dumps([asdict(row) for row, _ in rows], indent=1))
        return
    print(markdown([row for row, _ in rows]))
    for row, kernels in rows if options.kernels else ():
        print(f"\n{row.recipe}, {row.task}: MB a frame, by kernel")
        for moved, kernel in sorted(kernels, key=lambda pair: -pair[0])[: options.kernels]:
            print(f"{moved / 1e6:9.3f}  {kernel.name:40} {kernel.source[-90:]}")


def markdown(rows: list[Row]) -> str:
    lines = ["| Recipe | Task | Launches | MB a frame | GFLOP a frame | Temporary GB |", "|---" * 6 + "|"]
    for row in rows:
        counts = f"{row.bytes_per_frame / 1e6:.2f} | {row.flops_per_frame / 1e9:.2f} | {row.temporary_bytes / 1e9:.2f}"
        lines.append(f"| `{row.recipe}` | {row.task} | {row.launches:,} | {counts} |")
    return "\n".join(lines)


if __name__ == "__main__":
    main()
