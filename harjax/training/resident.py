"""Whether a run's frames stay on the devices, and putting them there."""

import functools
import platform
from contextlib import closing
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from harjax.data import memory
from harjax.data.pipeline import Examples, map_on_threads
from harjax.parallel import hosts
from harjax.parallel.mesh import DataMesh
from harjax.progress import progress_bar
from harjax.training.feed import Feed, ResidentFeed, StreamedFeed
from harjax.training.step import TrainState
from harjax.training.trainer import Trainer

VARIABLE = "HARJAX_DEVICE_MEMORY_GB"
_SHARE = 0.85  # of a device's free memory; the rest is for fragments, and for scoring between folds
_CHUNK_BYTES = 8 << 20


class DeviceTable:
    """A copy of `examples.table` on each device, made when a run first gains by it. Later runs share it."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._frames: Array | None = None

    def feed(self, trainer: Trainer, examples: Examples, state: TrainState, steps: range) -> Feed:
        """For `steps`, counted from 0. `examples` are some or all of the table's."""
        settings, share = trainer.settings, (jax.process_index(), trainer.mesh.hosts)
        if self._frames is not None and self._frames.sharding.device_set != trainer.mesh.replicated.device_set:
            self._frames = None
        if not all(hosts.gathered(self._suits(trainer, state, len(steps)))):
            self._frames = None
            return StreamedFeed(trainer, examples.batches(settings.batch_size, settings.seed, steps.start, share))
        if self._frames is None:
            self._frames = self._upload(trainer)
        batches = examples.index_batches(settings.batch_size, settings.seed, steps.start, share)
        return ResidentFeed(trainer, self._frames, map(batches.__getitem__, range(len(steps))))

    def _suits(self, trainer: Trainer, state: TrainState, steps: int) -> bool:
        table, is_there = self._examples.table, self._frames is not None
        limit, free = memory.gigabytes_in(VARIABLE), free_bytes(trainer.mesh)
        if free is None:  # a CPU's devices each take their copy from the host's memory for frames
            share = host_budget() // len(trainer.mesh.local_devices)
            limit = share if limit is None else min(share, limit)
        needed = 0 if is_there else table.nbytes
        # A run that reads fewer frames than there are would lose by decoding them all.
        pays = is_there or steps * trainer.frames_per_step >= len(table)
        fits = (limit is None or table.nbytes <= limit) and (free is None or needed <= _SHARE * free)
        if not all(hosts.gathered(pays and fits)):  # hosts must compile together or not at all
            return False
        if free is None:
            return True
        program = trainer.resident_program(state, trainer.table_shape(len(table), table.example.dtype))
        use: Any = program.memory_analysis()
        return needed + use.temp_size_in_bytes + use.output_size_in_bytes <= _SHARE * free

    def _upload(self, trainer: Trainer) -> Array:
        """A chunk at a time, so that the host never holds the whole."""
        table, mesh = self._examples.table, trainer.mesh
        size = min(len(table), max(1, _CHUNK_BYTES // table.example.nbytes))
        starts = [min(start, len(table) - size) for start in range(0, len(table), size)]  # of chunks of one size
        chunks = map_on_threads(lambda start: self._examples.decoders.read(np.arange(start, start + size)), starts)
        with closing(self._examples.decoders), closing(chunks):
            if len(starts) == 1:
                return mesh.replicate(next(chunks).reshape(size, -1))
            shape = trainer.table_shape(len(table), table.example.dtype)
            frames = jax.jit(lambda: jnp.zeros(shape.shape, shape.dtype), out_shardings=mesh.replicated)()
            with progress_bar("Loading frames", len(table)) as advance:
                for number, (start, chunk) in enumerate(zip(starts, chunks, strict=True)):
                    placed = mesh.replicate(chunk.reshape(size, -1))
                    frames = _written(jax.block_until_ready(frames), placed, start)
                    advance(count=min(size, len(table) - number * size))
        return frames


@functools.partial(jax.jit, donate_argnums=0)
def _written(frames: Array, chunk: Array, start: int) -> Array:
    return lax.dynamic_update_slice_in_dim(frames, chunk, start, axis=0)


def free_bytes(mesh: DataMesh) -> int | None:
    """On the fullest of this host's devices. None if they keep no count, as a CPU's do not."""
    counts = [device.memory_stats() or {} for device in mesh.local_devices]
    return min((each["bytes_limit"] - each["bytes_in_use"] for each in counts if "bytes_limit" in each), default=None)


def host_budget() -> int:
    """This process's share of the machine's memory for frames."""
    return memory.budget() // hosts.gathered(platform.node()).count(platform.node())
