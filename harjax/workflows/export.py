"""A run as one `jax.export` file, which runs where harjax is not installed."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax import Array

from harjax.buckets import PathLike, local
from harjax.errors import HarjaxError
from harjax.inference.model import Model
from harjax.ops import forms
from harjax.runs.run import Run
from harjax.storage import replacing
from harjax.video.containers import VIDEO_SUFFIXES
from harjax.workflows.outputs import PICTURE_SUFFIXES, output_path

PLATFORMS = ("cpu", "cuda", "tpu")
# Endings that would pass the file off as something else.
_OTHER_FORMATS = {
    *(".onnx", ".ort", ".pt", ".pt2", ".pth", ".ptl", ".pte", ".ts", ".torchscript", ".ckpt", ".safetensors", ".gguf"),
    *(".pb", ".tflite", ".h5", ".hdf5", ".keras", ".savedmodel", ".engine", ".plan", ".trt", ".mlmodel", ".mlpackage"),
    *(".xml", ".mlir", ".msgpack", ".pkl", ".pickle", ".joblib", ".npy", ".npz", ".json", ".toml", ".csv", ".txt"),
    *(".zip", ".tar", ".gz", ".html", ".py", *PICTURE_SUFFIXES, *VIDEO_SUFFIXES),
}


@forms.using(attention="plain")  # a call to cuDNN cannot be serialised
def export(run: PathLike, out: PathLike) -> dict[str, Any]:
    """Writes a finished run to `out`, as a `jax.export` file that runs without harjax.

    The file maps uint8 RGB windows `[B, T, S, S, 3]` to a dictionary from class name to probabilities `[B]`.
    It returns the facts needed to prepare those windows, and writes them to `out`.json too.
    """
    if (suffix := Path(out).suffix.lower()) in _OTHER_FORMATS:
        raise HarjaxError(f"export writes a jax.export file, and cannot write {suffix}. Name it {Path(out).stem}.jax.")
    directory = local(run)
    _require_on_device(Run.open(directory))
    path = output_path(out, "--out", None)
    notes = output_path(path.with_name(f"{path.name}.json"), "--out", None, begins='{\n "recipe"')
    model = Model(directory, portable=True)
    if model.unfinished:
        raise HarjaxError(f"{directory} is unfinished: {model.unfinished}. Run its `harjax train` command to go on.")
    framing, window, variables = model.pipeline.fixed.framing, model.run.recipe.window, jax.device_get(model.variables)
    assert framing
    side, middle = framing.size + framing.margin, slice(framing.margin // 2, framing.margin // 2 + framing.size)

    def of_window(frames: Array) -> Array:
        return nn.softmax(jnp.asarray(model.module.apply(variables, frames[None, :, middle, middle])))[0]

    def probabilities(windows: Array) -> dict[str, Array]:
        return dict(zip(model.classes, jax.vmap(of_window)(windows).T, strict=True))

    windows = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), window.frames, side, side, 3), jnp.uint8)
    artifact = jax.export.export(jax.jit(probabilities), platforms=PLATFORMS)(windows)
    facts = {
        "recipe": model.run.recipe.name,
        "classes": model.classes,
        "input": ["batch", *windows.shape[1:]],
        "resize": {"keep_aspect": framing.keep_aspect, "filter": framing.filter},
        "fps": model.run.fps,
        "clip_seconds": model.lengths.usual_seconds,
        "window": {key: value for key, value in dataclasses.asdict(window).items() if key != "size"},
        "dtype": model.pipeline.dtype.name,
        "platforms": PLATFORMS,
        "jax": jax.__version__,
    }
    with replacing(path) as partial:
        partial.write_bytes(artifact.serialize())
    with replacing(notes) as partial:
        partial.write_text(json.dumps(facts, indent=1), encoding="utf-8")
    return facts


def _require_on_device(run: Run) -> None:
    on_host = [str(stage) for stage in run.recipe.stages if not stage.on_device]
    if not on_host and run.stream == "masks":
        on_host.append("the background subtraction that a run on masks needs")
    if on_host:
        raise HarjaxError(
            f"Cannot export {run.recipe.name}: an export holds only a network, and harjax runs {' and '.join(on_host)} "
            "on the host. Deploy the run directory, and use harjax.load."
        )
