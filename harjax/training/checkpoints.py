"""Orbax checkpoints. Each holds the `variables` that training changes, and the `optimizer` state."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.sharding import Sharding

from harjax.errors import HarjaxError
from harjax.models.network import without_frozen
from harjax.training.step import TrainState

_KEPT = 2  # a reader may still be on the one before the latest


class Checkpoints:
    """The checkpoints of a run. Saves go on in the background, and appear whole or not at all."""

    def __init__(self, manager: ocp.CheckpointManager) -> None:
        self._manager = manager

    @property
    def latest_step(self) -> int:
        return self._manager.latest_step() or 0

    def save(self, state: TrainState) -> None:
        items = ocp.args.Composite(
            variables=ocp.args.PyTreeSave(without_frozen(state.variables)),
            optimizer=ocp.args.PyTreeSave(state.optimizer),
        )
        self._manager.save(int(state.step), args=items, force=True)

    def restore_state(self, like: TrainState, sharding: Sharding) -> TrainState:
        items = self._restore(sharding, variables=without_frozen(like.variables), optimizer=like.optimizer)
        step = jax.device_put(np.int32(self.latest_step), sharding)
        return TrainState(step, like.variables | items["variables"], items["optimizer"])

    def restore_variables(self, like: Any, sharding: Sharding) -> dict[str, Any]:
        return self._restore(sharding, variables=like)["variables"]

    def _restore(self, sharding: Sharding, **like: Any) -> Any:
        # Naming today's sharding is what lets a run load on another number of devices.
        targets = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), like)
        items = ocp.args.Composite(**{name: _restore_as(tree) for name, tree in targets.items()})
        try:
            return self._manager.restore(self.latest_step, args=items)
        except Exception as error:  # Orbax raises many kinds, plain Exception among them
            path = self._manager.directory / str(self.latest_step)
            cause = str(error).splitlines()[0].partition(" See full")[0][:200]
            raise HarjaxError(f"Cannot read the checkpoint {path}: {cause}") from error


def _restore_as(target: Any) -> ocp.args.PyTreeRestore:
    return ocp.args.PyTreeRestore(target, ocp.checkpoint_utils.construct_restore_args(target))


def has_checkpoint(run: Path) -> bool:
    return any(path.name.isdecimal() for path in (run / "checkpoints").glob("*"))


@contextmanager
def open_checkpoints(run: Path, *, write: bool) -> Iterator[Checkpoints]:
    """On leaving, waits for any save that is under way."""
    directory = run.resolve() / "checkpoints"
    if not write and not has_checkpoint(run):
        raise HarjaxError(f"{run} has no checkpoint yet. Run its `harjax train` command to go on.")
    options = (
        ocp.CheckpointManagerOptions(
            preservation_policy=ocp.checkpoint_managers.LatestN(_KEPT), cleanup_tmp_directories=True
        )
        if write
        else ocp.CheckpointManagerOptions(create=False)
    )
    # OCDBT joins its files by globbing, and silently saves nothing readable if the path holds a bracket.
    handler, handlers = ocp.PyTreeCheckpointHandler(use_ocdbt=False), ocp.DefaultCheckpointHandlerRegistry()
    for arguments in (ocp.args.PyTreeSave, ocp.args.PyTreeRestore):
        handlers.add(None, arguments, handler)
    logging.getLogger("absl").addFilter(_is_news)
    with ocp.CheckpointManager(directory, options=options, handler_registry=handlers) as manager:
        yield Checkpoints(manager)


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax warns at each save that there is no OCDBT to merge, which reads like a failure."""
    return "Skipping merge of OCDBT" not in str(record.msg)
