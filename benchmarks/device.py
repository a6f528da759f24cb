"""Each network on the device alone, with its inputs resident, against its peers."""

import functools
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from benchmarks import peers
from benchmarks.machine import in_a_process, set_up_jax
from benchmarks.turns import Contest, SetUp, Start, Timing, Work

# The largest difference from harjax in a logit, a log probability or a loss.
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.25}
_HEATS = 3
_FINALISTS = {"harjax": 1, "PyTorch": 3, "OpenVINO": 1}


@dataclass(frozen=True)
class Effort:
    rounds: int = 15
    turn_seconds: float = 0.5
    compiled: bool = True  # whether PyTorch is
    seconds: float | None = None  # after which no contender may still be warming up
    rehearsal: bool = False  # a CPU takes a GPU's course, on tiny batches

    def deadline(self) -> float | None:
        return self.seconds and time.monotonic() + self.seconds


def measure(name: str, task: str, machine: dict[str, Any], effort: Effort) -> dict[str, Any]:
    deadline = effort.deadline()
    alone = in_a_process(one_clip, name, effort.rehearsal) if task == "inference" else {}
    is_cpu = machine["platform"] == "cpu" and not effort.rehearsal
    start = in_a_process(shared_start, name, effort.rehearsal)
    sizes = {"harjax" if is_cpu else f"harjax, batch {size}": size for size in start["batches"]}
    settings: dict[str, peers.Setting] = {}

    def torch_contenders(some: list[peers.Setting]) -> dict[str, SetUp]:
        titled = {peers.title(name, each): each for each in some}
        settings.update(titled)
        sizes.update({title: each.batch for title, each in titled.items()})
        work = functools.partial(peers.torch_work, name, task, start["params"], start["batch"])
        return {title: functools.partial(work, each, machine["platform"]) for title, each in titled.items()}

    def ranked() -> list[str]:
        """After a few heats, which only each framework's fastest survive."""
        heats = contest.time(min(_HEATS, effort.rounds))
        order = sorted(heats, key=lambda title: heats[title].median / sizes[title])
        contest.keep(finalists(order))
        return order

    # On a GPU each warms up alone, since autotuning times kernels.
    with closing(Contest(effort.turn_seconds)) as contest:
        contest.enter(
            {title: functools.partial(harjax_work, name, task, size, effort.rehearsal) for title, size in sizes.items()}
        )
        if not contest.starts:
            raise SystemExit(f"{name}, {task}: {contest.failures}")
        if not (no_peer := _why_no_peer(name, machine["platform"])):
            like, at_once = start["setting"], 2 if is_cpu else 1
            first = peers.first_settings(name, task, like, start["batches"], is_cpu)
            contest.enter(torch_contenders(first), at_once, deadline)
            if not is_cpu and contest.starts.keys().isdisjoint(settings):  # capturing a graph may be what failed
                first = [replace(each, graphed=False) for each in first]
                contest.enter(torch_contenders(first), at_once, deadline)
            best = first if is_cpu else [settings[title] for title in ranked() if title in settings] or first
            later = torch_contenders(peers.later_settings(best, is_cpu, effort.compiled))
            contest.enter(later, at_once, deadline)
            lost = [replace(settings[title], graphed=False) for title in later if title in contest.failures]
            if best[0].graphed and len(lost) == len(later):
                contest.enter(torch_contenders(lost), at_once, deadline)
            if is_cpu and task == "inference":
                others = peers.openvino_contenders(name, start["params"], start["batch"]["frames"], like)
                sizes.update(dict.fromkeys(others, like.batch))
                contest.enter(others, at_once, deadline)
            ranked()
        timings = contest.time(effort.rounds)

    # In training, the second loss follows an update, so it checks the gradients too.
    compared = differences(contest.starts, sizes, np.log if task == "inference" and start["trains"] else np.asarray)
    if problem := unfair(contest.starts, compared, TOLERANCE[machine["dtype"]]):
        raise SystemExit(f"{name}, {task}: {problem}")
    ours = next(title for title in timings if title.startswith("harjax"))
    flops = start["flops"] * sizes[ours] * (3 if task == "training" else 1) / timings[ours].median
    return {
        "network": name,
        "task": task,
        "tried": list(contest.starts),
        "failed": contest.failures,
        "no_peer": no_peer,
        "batch_shape": (sizes[ours], *start["batch"]["frames"].shape[1:]),
        "compile_seconds": contest.starts[ours].seconds - timings[ours].median,
        "share_of_ceiling": flops / 1e9 / machine["matmul_gflops"],
        **alone,
        "contenders": {
            "harjax" if title == ours else title: figures(each, sizes[title] * start["frames"])
            | {"difference": compared.get(title)}
            | ({"setting": asdict(settings[title])} if title in settings else {})
            for title, each in timings.items()
        },
    }


def _why_no_peer(name: str, platform: str) -> str | None:
    if name not in peers.PEERS:
        return "none is written"
    if platform not in ("cpu", "gpu"):
        return "PyTorch does not run on this device"
    return None if find_spec("torch") else "PyTorch is not installed"


def finalists(fastest_first: list[str]) -> list[str]:
    return [
        title
        for framework, count in _FINALISTS.items()
        for title in [title for title in fastest_first if title.startswith(framework)][:count]
    ]


def differences(starts: Mapping[str, Start], sizes: Mapping[str, int], scale: Any) -> dict[str, float]:
    """Of each contender's first outputs from those of harjax at the same batch size, if harjax ran at that."""
    ours = {sizes[title]: scale(each.outputs) for title, each in starts.items() if title.startswith("harjax")}
    return {
        title: float(np.abs(ours[sizes[title]] - scale(each.outputs)).max())
        for title, each in starts.items()
        if sizes[title] in ours
    }


def unfair(starts: Mapping[str, Start], compared: Mapping[str, float], tolerance: float) -> str | None:
    if len({each.device for each in starts.values()}) > 1:
        return f"the contenders ran on different devices: { {title: each.device for title, each in starts.items()} }"
    if wrong := {title: gap for title, gap in compared.items() if not gap <= tolerance}:
        return f"the outputs differ, so these are not timings of one network: {wrong}"
    return None


def figures(timing: Timing, frames: int) -> dict[str, Any]:
    rates = [round(frames / seconds, 1) for seconds in timing.seconds]
    peaks = {"peak_host_bytes": timing.peak_host_bytes, "peak_device_bytes": timing.peak_device_bytes}
    return {"fps": frames / timing.median, "rounds": rates, **peaks}


def harjax_work(
    name: str, task: str, size: int = 0, small: bool = False, forms: Mapping[str, str] | None = None
) -> Work:
    """By default at a CPU's batch size, and in the default forms."""
    network, dtype = _network(name, small)
    from harjax.ops.forms import using

    with using(**forms or {}):
        build = network.inference if task == "inference" else network.training
        work = build(network.variables(), dtype, size or network.cpu_batch)

    def in_these_forms(count: int) -> Any:
        with using(**forms or {}):
            return work(count)

    return in_these_forms


def shared_start(name: str, rehearsal: bool = False) -> dict[str, Any]:
    """The weights and the batch that every contender starts from."""
    network, dtype = _network(name, rehearsal)
    from harjax.ops.backend import platform

    sizes = (2, 4) if rehearsal else (network.cpu_batch,) if platform() == "cpu" else network.accelerator_batches
    size, is_bfloat16 = sizes[-1], dtype.name == "bfloat16"
    return {
        "params": network.variables()["params"],
        "batch": network.batch(size),
        "batches": sizes,
        "setting": peers.Setting("eager", size, size, 0, is_bfloat16, False, network.shape[-2], network.learning_rate),
        "trains": network.trains,
        "frames": network.frames,
        "flops": network.flops(),
    }


def one_clip(name: str, small: bool) -> dict[str, float]:
    """The time from one window on the host to its outputs there, and how far those lie from float32's."""
    network, dtype = _network(name, small)
    from harjax.workflows.workload import Inference, rate

    variables, window = network.variables(), network.batch(1)["frames"]
    infer = Inference(network.scorer(variables, dtype), window)
    outputs, found = infer(), {"latency_seconds": 1 / rate(lambda count: [infer() for _ in range(count)], 0.3)}
    if dtype != np.float32:
        exact = Inference(network.scorer(variables, np.float32), window)()
        found["difference_from_float32"] = gap = float(np.abs(exact - outputs)[:, : network.outputs].max())
        if not gap <= TOLERANCE[dtype.name]:
            raise SystemExit(f"{name}: in {dtype.name}, its outputs are {gap} from those in float32.")
    return found


def _network(name: str, small: bool) -> tuple[Any, Any]:
    set_up_jax()
    from benchmarks.networks import NETWORKS
    from harjax.ops.backend import resolve_dtype

    return NETWORKS[name].small() if small else NETWORKS[name], resolve_dtype("auto")
