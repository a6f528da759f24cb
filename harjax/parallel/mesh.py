"""Data parallelism."""

import functools
from collections.abc import Callable, Collection
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from harjax.errors import HarjaxError
from harjax.ops.backend import local_devices, tuned_jit

AXIS = "data"


class DataMesh:
    """The most local devices that share a batch equally, or all of them if no batch size is given.

    With `all_hosts`, a job of several processes takes every device of each.
    """

    def __init__(self, batch_size: int | None = None, all_hosts: bool = False) -> None:
        devices, self.hosts = local_devices(), jax.process_count() if all_hosts else 1
        if self.hosts > 1:
            devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
            if len(devices) != self.hosts * jax.local_device_count():
                raise HarjaxError("Every host must have the same number of devices.")
            if batch_size and batch_size % len(devices):
                raise HarjaxError(f"train.batch_size must be a multiple of the {len(devices)} devices of all hosts.")
        self.size = max(n for n in range(1, len(devices) + 1) if batch_size is None or batch_size % n == 0)
        self._mesh = Mesh(devices[: self.size], (AXIS,), axis_types=(AxisType.Auto,))
        self.replicated = NamedSharding(self._mesh, PartitionSpec())
        self.split = NamedSharding(self._mesh, PartitionSpec(AXIS))

    @property
    def local_devices(self) -> list[jax.Device]:
        return self._mesh.local_devices

    def replicate(self, tree: Any) -> Any:
        """A copy on each device, which a step may consume."""
        if self.hosts > 1:
            return jax.make_array_from_process_local_data(self.replicated, on_host(tree))
        return jax.device_put(tree, self.replicated, may_alias=False)

    def distribute(self, batch: Any) -> Any:
        """This host's share of a batch, over its devices."""
        if self.hosts > 1:
            return jax.make_array_from_process_local_data(self.split, batch)
        return jax.device_put(batch, self.split)

    def compile_step(self, step: Callable[..., Any], stock_conv_groups: Collection[int] = ()) -> Any:
        """Runs `step(state, batch, *shared)` on each device's share of the batch. The old state is consumed."""
        return tuned_jit(self._per_device(step, self.replicated), stock_conv_groups, donate_argnums=0)

    def compile_map(self, function: Callable[..., Any]) -> Any:
        """Runs `function(variables, batch)` on each device's share of the batch, and joins the results."""
        return tuned_jit(self._per_device(function, self.split))

    def _per_device(self, function: Callable[..., Any], result: NamedSharding) -> Callable[..., Any]:
        @functools.wraps(function)
        def mapped(*arguments: Any) -> Any:
            specs = tuple((self.split if place == 1 else self.replicated).spec for place in range(len(arguments)))
            each = jax.shard_map(function, mesh=self._mesh, in_specs=specs, out_specs=result.spec, check_vma=False)
            return each(*arguments)

        return mapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataMesh) and self._mesh == other._mesh

    def __hash__(self) -> int:
        return hash(self._mesh)

    def __str__(self) -> str:
        hosts = f" of {self.hosts} hosts" if self.hosts > 1 else ""
        return f"{self.size} x {self._mesh.devices[0].device_kind}{hosts}"


def on_host(tree: Any) -> Any:
    """A copy in NumPy, of arrays that are the same on every device."""
    return jax.tree.map(np.array, tree)
