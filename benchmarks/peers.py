"""The other frameworks' settings for each network. Each is tried, and the best is the peer."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal

import numpy as np

from benchmarks.turns import SetUp, Work
from harjax.process import keep_freed_memory

Mode = Literal["eager", "compiled", "max-autotune"]


@dataclass(frozen=True)
class Setting:
    mode: Mode
    batch: int
    at_once: int  # the size of the parts that a batch is taken in
    variant: int  # which each peer gives its own meaning
    bfloat16: bool
    graphed: bool = False
    side: int = 224  # of a frame
    learning_rate: float = 1e-5


@dataclass(frozen=True)
class _Peer:
    module: str
    cpu_parts: tuple[int, ...]  # an accelerator takes its batch whole
    variants: Mapping[int, str] = field(default_factory=lambda: {0: ""})
    trains_in_parts: bool = True


_ATTENTION = {1: "fused attention", 0: "plain attention"}
# A network that is not here has no peer, and its row says so.
PEERS = {
    "da_cnn": _Peer("torch_da_cnn", (2, 8)),
    # Batch norm needs the whole batch.
    "inbrwsa": _Peer("torch_inbrwsa", (8, 32), {n: f"groups of {n} or more" for n in (1, 8)}, trains_in_parts=False),
    "vit": _Peer("torch_vit", (2, 8), _ATTENTION),
    "cnn3d": _Peer("torch_cnn3d", (8, 32), {0: "", 1: "padded"}),
    "dinov2": _Peer("torch_vit", (2, 8), _ATTENTION),
    "resnet18": _Peer("torch_resnet", (4, 16)),
}


def first_settings(name: str, task: str, like: Setting, batches: Sequence[int], is_cpu: bool) -> list[Setting]:
    """On a GPU these are the eager ones, which start in seconds. They choose the batch to compile for."""
    peer = PEERS[name]
    if not is_cpu:
        pairs = itertools.product(batches, peer.variants)
        return [replace(like, batch=size, at_once=size, variant=variant, graphed=True) for size, variant in pairs]
    parts = peer.cpu_parts if task == "inference" or peer.trains_in_parts else (like.batch,)
    return [replace(like, at_once=size, variant=variant) for size, variant in itertools.product(parts, peer.variants)]


def later_settings(first: Sequence[Setting], is_cpu: bool, compiled: bool) -> list[Setting]:
    """`first` are in order of speed. On a GPU every variant is compiled at the best batch, and the best autotuned."""
    if not compiled:
        return []
    alike = [replace(each, mode="compiled") for each in first if is_cpu or each.batch == first[0].batch]
    return alike if is_cpu else [*alike, replace(first[0], mode="max-autotune")]


def title(name: str, setting: Setting) -> str:
    size = f"batch {setting.batch}" if setting.at_once == setting.batch else f"{setting.at_once} at once"
    parts = [f"PyTorch {setting.mode}", "CUDA graph" * setting.graphed, PEERS[name].variants[setting.variant], size]
    return ", ".join(filter(None, parts))


def torch_work(
    name: str, task: str, params: Any, batch: Mapping[str, np.ndarray], setting: Setting, platform: str
) -> Any:
    from benchmarks.torch_workload import TorchWorkload

    keep_freed_memory()
    some = {part: each[: setting.batch] for part, each in batch.items()}
    rate = setting.learning_rate if task == "training" else None
    return TorchWorkload(_peer(name, params, setting), some, rate, "cuda" if platform == "gpu" else "cpu")


def openvino_contenders(name: str, params: Any, frames: np.ndarray, like: Setting) -> dict[str, SetUp]:
    sizes = ((2, 8) if name in ("inbrwsa", "cnn3d") else (1, 2)) if find_spec("openvino") else ()
    return {
        f"OpenVINO, {size} at once": functools.partial(
            _openvino_work, name, params, frames, replace(like, at_once=size)
        )
        for size in sizes
    }


def _openvino_work(name: str, params: Any, frames: np.ndarray, setting: Setting) -> Work:
    from benchmarks.openvino_peer import OpenVINOWorkload

    keep_freed_memory()
    peer = _peer(name, params, replace(setting, variant=max(PEERS[name].variants), bfloat16=False))
    return OpenVINOWorkload(peer, frames, setting.at_once, "bfloat16" if setting.bfloat16 else "float32").infer


def _peer(name: str, params: Any, setting: Setting) -> Any:
    return import_module(f"benchmarks.{PEERS[name].module}").Peer(params, setting)
