"""Data parallelism over the local devices."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from harjax.ops.backend import tuned_jit

AXIS = "data"


class DataMesh:
    """The most local devices that share a batch equally, or all of them if no batch size is given."""

    def __init__(self, batch_size: int | None = None) -> None:
        devices = jax.local_devices()
        self.size = max(n for n in range(1, len(devices) + 1) if batch_size is None or batch_size % n == 0)
        self._mesh = Mesh(devices[: self.size], (AXIS,), axis_types=(AxisType.Auto,))
        self.replicated = NamedSharding(self._mesh, PartitionSpec())
        self.split = NamedSharding(self._mesh, PartitionSpec(AXIS))

    def compile_step(self, step: Callable[..., Any]) -> Any:
        """Runs `step(state, batch)` on each device's share of the batch. The old state is consumed."""
        return tuned_jit(self._per_device(step, self.replicated), donate_argnums=0)

    def compile_map(self, function: Callable[..., Any]) -> Any:
        """Runs `function(variables, batch)` on each device's share of the batch, and joins the results."""
        return tuned_jit(self._per_device(function, self.split))

    def _per_device(self, function: Callable[..., Any], result: NamedSharding) -> Callable[..., Any]:
        arguments = (self.replicated.spec, self.split.spec)
        return jax.shard_map(function, mesh=self._mesh, in_specs=arguments, out_specs=result.spec, check_vma=False)

    def __str__(self) -> str:
        return f"{self.size} x {self._mesh.devices[0].device_kind}"
