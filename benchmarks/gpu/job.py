"""The commands that a user runs, on real clips, for every family of recipe. Pretrained encoders get random weights."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.device import Effort

# Each one's recipe and settings. A rehearsal adds the last.
FAMILIES = {
    "da_cnn": ("da_cnn_bigru", ["train.epochs=12"], ["window.size=16", "encoder.widths=[8]", "head.widths=[8]"]),
    "resuming": ("da_cnn_bigru", ["train.epochs=60", "window.size=32", "encoder.widths=[16]", "head.widths=[8]"], []),
    "inbrwsa": ("inbrwsa", ["train.epochs=10"], ["window.size=16", "encoder.widths=[8]"]),
    "frozen": ("dinov2_bigru", ["train.epochs=10"], ["window.size=28"]),
    "fine_tuning": (
        "dinov2_linear",
        ["encoder.train_blocks=2", "train.epochs=3", "train.accumulate=4"],
        ["window.size=28"],
    ),
    "cnn3d": ("mhi_cnn3d", ["train.epochs=10"], ["window.size=16"]),
    "dtw": ("hor", ["classifier.matcher=dtw"], ["window.size=16"]),
    "pose": ("pose_bigru", ["train.epochs=10", "encoder.rate=5"], ["encoder.height=128", "encoder.rate=2"]),
}
_ON_HOST = ("cnn3d", "dtw", "pose")  # which cannot be exported
_DETERMINISTIC = {"XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true"}
_MOST_APART = 0.15  # a probability in bfloat16 from the CPU's


class _Commands:
    def __init__(self, scratch: Path) -> None:
        self.log: list[dict[str, Any]] = []
        self._environment = os.environ | {
            "HARJAX_CACHE": str(scratch / "cache"),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

    def start(self, *arguments: object, **environment: str) -> subprocess.Popen[str]:
        command, pipe = [sys.executable, "-m", "harjax", *map(str, arguments)], subprocess.PIPE
        return subprocess.Popen(command, env=self._environment | environment, stdout=pipe, stderr=pipe, text=True)

    def __call__(self, *arguments: object, **environment: str) -> str:
        start, process = time.monotonic(), self.start(*arguments, **environment)
        out, said = process.communicate()
        if process.returncode:
            raise RuntimeError(f"harjax {arguments[0]} exited with {process.returncode}: {said[-900:]}")
        progress = re.findall(r"(?m)^(?:Training|Resuming|.* steps of ).*", said)
        self.log.append({"command": arguments[0], "seconds": round(time.monotonic() - start, 1), "said": progress[-3:]})
        return out


def run(family: str, videos: Any, effort: Effort) -> dict[str, Any]:
    recipe, settings, smaller = FAMILIES[family]
    if family == "pose" and not os.environ.get("HARJAX_POSE_WEIGHTS"):
        return {"problem": "HARJAX_POSE_WEIGHTS does not name the light pose network's weights"}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        harjax, settings = _Commands(scratch), settings + smaller * effort.rehearsal
        if family in ("cnn3d", "dtw"):  # which need a fixed camera
            videos = _figures(scratch / "videos")
        if recipe.startswith("dinov2"):
            settings.append(f"encoder.weights={_random_dinov2(scratch / 'weights')}")
        harjax("prepare", videos, "--out", scratch / "data")
        train = ["train", recipe, "--data", scratch / "data", *(f"--set={each}" for each in settings), "--out"]
        found = (
            _resume(harjax, train, scratch) if family == "resuming" else _use(harjax, family, train, scratch, videos)
        )
    return {**found, "commands": harjax.log}


def _use(harjax: _Commands, family: str, train: list[Any], scratch: Path, videos: Path) -> dict[str, Any]:
    harjax(*train, run := scratch / "run")
    score = json.loads(harjax("evaluate", run, "--json"))
    clip = videos / next(each["video"] for each in score["predictions"] if each["label"])
    here, on_cpu = (
        np.array(list(json.loads(harjax("predict", run, clip, "--json", **where))["probabilities"].values()))
        for where in ({}, {"JAX_PLATFORMS": "cpu"})
    )
    harjax("watch", run, clip)
    if family not in _ON_HOST:
        harjax("export", run, "--out", scratch / "model.jax")
    apart = float(np.abs(here - on_cpu).max())
    said = f"{score['correct']}/{score['videos']} right; a prediction is within {apart:.1e} of the CPU's"
    return {"summary": said, "problem": None if apart <= _MOST_APART else said}


def _resume(harjax: _Commands, train: list[Any], scratch: Path) -> dict[str, Any]:
    """A resident run that is killed, beside an unbroken streamed one."""
    broken, unbroken = scratch / "broken", scratch / "unbroken"
    with harjax.start(*train, broken, "--checkpoint-seconds=0", **_DETERMINISTIC) as process:
        while process.poll() is None and not any(path.name.isdecimal() for path in broken.glob("checkpoints/*")):
            time.sleep(0.01)
        process.kill()
    harjax(*train, broken, **_DETERMINISTIC)
    if not any("Resuming" in line for line in harjax.log[-1]["said"]):
        return {"problem": f"the run did not resume: {harjax.log[-1]['said']}"}
    harjax(*train, unbroken, HARJAX_DEVICE_MEMORY_GB="0", **_DETERMINISTIC)
    ours, expected = (
        np.array([json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()])
        for run in (broken, unbroken)
    )
    if np.array_equal(ours, expected):
        return {"summary": f"all {len(ours)} losses are the same, bit for bit"}
    return {"problem": f"the losses part at step {np.argmax(ours != expected) + 1}, by {np.abs(ours - expected).max()}"}


def _figures(folder: Path) -> Path:
    from harjax.video.encode import write_video
    from harjax.workflows.figures import ACTIONS, FPS, Figure

    for number in range(5):
        figure = Figure.random(rng := np.random.default_rng(number))
        for action in ACTIONS:
            (folder / action).mkdir(parents=True, exist_ok=True)
            write_video(folder / action / f"figure{number}.mp4", figure.perform(action, rng), FPS)
    return folder


def _random_dinov2(folder: Path) -> Path:
    import transformers

    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518, patch_size=14)
    transformers.Dinov2Model(config).save_pretrained(folder)
    processor = {"size": {"shortest_edge": 256}, "do_center_crop": True, "crop_size": {"height": 224, "width": 224}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor | {"image_mean": 0.45, "image_std": 0.22}))
    return folder
