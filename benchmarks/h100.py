"""XLA's real compiler for an H100, on a machine that has none. It needs `jax[cuda13]`, and no driver."""

import functools
import mmap
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jax
from jax.experimental import topologies
from jax.extend.mlir import ir

_NAME = b"NVIDIA H100 80GB HBM3"
_ATTENTION = "__cudnn$fmha"


@functools.cache
def devices(count: int = 1) -> list[jax.Device]:
    """Programs can be compiled for these, and not run."""
    found = find_spec("jax_plugins") and find_spec("jax_plugins.xla_cuda13")
    if not found or not found.origin:
        raise SystemExit("Compiling for an H100 needs the CUDA compiler: pip install '.[cuda]'")
    # The plugin holds XLA's own description of each card, as text.
    with (
        Path(found.origin).with_name("xla_cuda_plugin.so").open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as plugin,
    ):
        if (last_line := plugin.find(b'device_description_str: "%s"' % _NAME)) < 0:
            raise SystemExit(f"The plugin of jax {jax.__version__} does not describe an H100. That of 0.12.2 does.")
        end = plugin.find(b"\n", last_line)
        description = plugin[plugin.rfind(b"gpu_device_info {", 0, end) : end].decode()
    return topologies.get_topology_desc("", "cuda", target_config=description, topology=f"1x1x{count}").devices


def compiled(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    """cuDNN builds its attention kernel only with a driver. Each call to it stays in the program, with its operands,
    results and layouts, under a name that XLA leaves alone."""

    options: dict[str, Any] = {"xla_gpu_autotune_level": 0}  # autotuning would time kernels on the card

    def rename(operation: Any) -> Any:
        if operation.name == "stablehlo.custom_call":
            target = operation.attributes["call_target_name"]
            if target.value.startswith(_ATTENTION):
                name = target.value.replace(_ATTENTION, "attention")
                operation.attributes["call_target_name"] = ir.StringAttr.get(name, operation.context)
                options["xla_gpu_mock_custom_calls"] = True
        return ir.WalkResult.ADVANCE

    module: Any = lowered.compiler_ir()
    module.operation.walk(rename)
    return lowered.compile(options)
