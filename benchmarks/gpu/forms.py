"""Times the default CUDA forms beside each other candidate, one change at a time."""

import functools
from contextlib import closing
from typing import Any

import numpy as np

from benchmarks.device import TOLERANCE, Effort, harjax_work, shared_start
from benchmarks.machine import in_a_process
from benchmarks.turns import Contest
from harjax.process import usable_cores

# The choices that bear on each.
CHOICES = {
    ("da_cnn", "training"): ("pool", "relu", "recurrence", "convolutions", "products", "step_loop"),
    ("inbrwsa", "training"): ("groups", "pointwise", "relu", "convolutions", "products"),
    ("cnn3d", "training"): ("pool", "volume_channels", "convolutions", "step_loop"),
    ("vit", "inference"): ("attention", "gelu", "products"),
    ("da_cnn", "inference"): ("pool", "recurrence", "convolutions"),
    ("inbrwsa", "inference"): ("groups", "pointwise", "convolutions"),
    ("cnn3d", "inference"): ("volume_channels", "convolutions"),
}


def compare(name: str, task: str, effort: Effort) -> dict[str, Any]:
    from harjax.ops.forms import CANDIDATES

    start = in_a_process(shared_start, name, effort.rehearsal)
    size, changes = start["batches"][0], {"default": dict[str, str]()}
    changes |= {f"{choice}={form}": {choice: form} for choice in CHOICES[name, task] for form in CANDIDATES[choice][1:]}
    if effort.rehearsal:  # on a CPU they are all the same program
        changes = dict(list(changes.items())[:2])
    work = functools.partial(harjax_work, name, task, size, effort.rehearsal)
    with closing(Contest(effort.turn_seconds)) as contest:
        # Several compile at once, or there would be no time for them all. That can disturb autotuning a little.
        contenders = {title: functools.partial(work, forms) for title, forms in changes.items()}
        contest.enter(contenders, max(1, usable_cores() // 4), effort.deadline())
        timings = contest.time(effort.rounds)
    if "default" not in timings:
        return {"problem": f"the default forms failed: {contest.failures['default']}", "failed": contest.failures}
    scale: Any = np.log if task == "inference" and start["trains"] else np.asarray
    outputs = {title: scale(contest.starts[title].outputs) for title in timings}
    found = {
        title: {
            "fps": size * start["frames"] / timing.median,
            "against_default": timings["default"].median / timing.median,
            "difference": float(np.abs(outputs[title] - outputs["default"]).max()),
        }
        for title, timing in timings.items()
    }
    said = [f"{title} {each['against_default']:.2f}x" for title, each in found.items() if title != "default"]
    wrong = [title for title, each in found.items() if not each["difference"] <= TOLERANCE["bfloat16"]]
    return {
        "batch": size,
        "forms": found,
        "failed": contest.failures,
        "summary": ", ".join(
            [f"{found['default']['fps']:,.0f} frames/s", *said, *(f"{t} failed" for t in contest.failures)]
        ),
        "problem": f"these give other outputs than the default: {wrong}" if wrong else None,
    }
