"""The one device that every contender runs on."""

import os
import platform
import re
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from benchmarks.turns import device_in_use, new_process
from harjax.process import cpu_info, tune_for_cpu, usable_cores


def in_a_process(function: Any, *arguments: Any) -> Any:
    """So that this process starts no backend, and holds no device memory."""
    with new_process() as process:
        return process.submit(function, *arguments).result()


def set_up_jax() -> None:
    tune_for_cpu()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the peers need the accelerator's memory too
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"


def choose_machine() -> dict[str, Any]:
    """Describes it. Refuses to go on if JAX and PyTorch would not meet on one device."""
    # harjax would use every GPU, and its peers use one.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    machine = in_a_process(_describe)
    torch_has_gpu = in_a_process(_torch_has_gpu) if find_spec("torch") else None
    if problem := mismatch(machine["platform"], torch_has_gpu, os.environ.get("JAX_PLATFORMS", "")):
        raise SystemExit(problem)
    return machine


def mismatch(jax_platform: str, torch_has_gpu: bool | None, asked_for: str) -> str | None:
    if jax_platform == "cpu" and torch_has_gpu and asked_for != "cpu":
        return "PyTorch sees a GPU and JAX does not. Install '.[cuda]', or set JAX_PLATFORMS=cpu to time the CPU."
    if jax_platform == "gpu" and torch_has_gpu is False:
        return "JAX sees a GPU and PyTorch does not. Install PyTorch's CUDA build."
    return None


def _torch_has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()


def _describe() -> dict[str, Any]:
    set_up_jax()
    import jax

    from harjax.ops.backend import resolve_dtype

    dtype, is_cpu = resolve_dtype("auto"), jax.default_backend() == "cpu"
    cpu = re.findall(r"model name\s*: (.*)", cpu_info())[:1] or [platform.machine()]
    return {
        "device": f"{usable_cores()} cores of {cpu[0]}" if is_cpu else device_in_use()[0],
        "platform": jax.default_backend(),
        "dtype": dtype.name,
        "matmul_gflops": max(_matmul_gflops(side, dtype) for side in ((512, 1024, 2048) if is_cpu else (4096, 8192))),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("jax", "torch", "openvino") if find_spec(name)},
    }


def _matmul_gflops(side: int, dtype: Any) -> float:
    import jax
    import jax.numpy as jnp

    from harjax.ops.backend import full_precision
    from harjax.parallel.mesh import DataMesh
    from harjax.workflows.workload import rate

    mesh, square = DataMesh(), jax.random.normal(jax.random.key(0), (side, side), dtype)
    arguments = mesh.replicate(square), mesh.distribute(jnp.tile(square, (mesh.size, 1)))
    product = mesh.compile_map(lambda weights, rows: jnp.matmul(rows, weights, precision=full_precision(dtype)))

    def multiply(count: int) -> None:
        result = None
        for _ in range(count):
            before, result = result, product(*arguments)
            jax.block_until_ready(before)
        jax.block_until_ready(result)

    multiply(1)
    return rate(multiply, 0.5) * mesh.size * 2 * side**3 / 1e9
