"""Orbax checkpoints. Each holds the `variables` that training changes, the `optimizer` state, and its files' CRCs."""

import errno
import json
import logging
import os
import shutil
import zlib
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from harjax.errors import DamageError, HarjaxError
from harjax.models.network import without_frozen
from harjax.parallel.mesh import on_host
from harjax.progress import note
from harjax.training.step import TrainState

_KEPT = 2  # a reader may still be on the one before the latest
_CHECKSUMS = "checksums.json"
_ITEMS = ("variables", "optimizer")


class CheckpointWriter:
    """Saves go on in the background, and appear whole or not at all. One that fails raises at the next call."""

    def __init__(self, run: Path) -> None:
        self._run, self._thread = run, ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None

    def save(self, state: TrainState) -> None:
        self.wait()
        items = dict(zip(_ITEMS, on_host((without_frozen(state.variables), state.optimizer)), strict=True))
        self._saving = self._thread.submit(self._write, int(on_host(state.step)), items)

    def wait(self) -> None:
        saving, self._saving = self._saving, None
        if saving:
            saving.result()

    def close(self) -> None:
        with self._thread:
            self.wait()

    def _write(self, step: int, items: dict[str, Any]) -> None:
        path, staging = _path(self._run, step), self._run.resolve() / "checkpoints" / "next.partial"
        try:
            shutil.rmtree(staging, ignore_errors=True)
            (staged := staging / path.name).parent.mkdir(parents=True)
            with _checkpointer() as checkpointer:
                checkpointer.save(staged, ocp.args.Composite(**{n: ocp.args.PyTreeSave(t) for n, t in items.items()}))
            (staged / _CHECKSUMS).write_text(json.dumps(_checksums(staged), indent=1))
            for written in staged.rglob("*"):
                _flush(written)
            staged.rename(path)
            for old in saved_steps(self._run)[:-_KEPT]:
                _path(self._run, old).rename(staging / str(old))  # so that a kill leaves no half of it
        except Exception as error:  # Orbax raises many kinds, plain Exception among them
            reasons = map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
            full = next((why for why in reasons if why in str(error)), None)
            raise HarjaxError(
                f"Cannot write the checkpoint {path}: {full or _cause(error)}. "
                "Any earlier ones are kept, and the same command goes on."
            ) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def restore_state(run: Path, step: int, like: TrainState) -> TrainState:
    items = _restore(run, step, variables=without_frozen(like.variables), optimizer=like.optimizer)
    return TrainState(jnp.int32(step), like.variables | items["variables"], items["optimizer"])


def restore_latest_variables(run: Path, like: Any) -> tuple[int, dict[str, Any]]:
    """The step, and its variables."""
    if not (step := latest_step(run)):
        raise HarjaxError(f"{run} has no checkpoint yet. Run its `harjax train` command to go on.")
    variables = _restore(run, step, variables=like)["variables"]
    for (place, wanted), stored in zip(jax.tree.leaves_with_path(like), jax.tree.leaves(variables), strict=True):
        if wanted.shape != stored.shape:
            name = jax.tree_util.keystr(place, simple=True, separator="/")
            raise HarjaxError(
                f"{run} holds {name} as {list(stored.shape)}, and its module now needs {list(wanted.shape)}."
            )
    return step, variables


def saved_steps(run: Path) -> list[int]:
    return sorted(int(path.name) for path in (run / "checkpoints").glob("*") if path.name.isdecimal())


def latest_step(run: Path) -> int:
    """0 if there is no checkpoint."""
    return max(saved_steps(run), default=0)


def latest_sound_step(run: Path) -> int:
    """0 if there is no checkpoint that is undamaged."""
    return next((step for step in reversed(saved_steps(run)) if _is_sound(run, step)), 0)


def set_aside_damaged(run: Path) -> None:
    """Moves those after the latest sound one to `run`/damaged, so that training can make them again."""
    sound = latest_sound_step(run)
    for step in (step for step in saved_steps(run) if step > sound):
        note(f"The checkpoint of step {step} is damaged. It moves to {run / 'damaged'}, and is made again.")
        shutil.rmtree(aside := run / "damaged" / str(step), ignore_errors=True)
        aside.parent.mkdir(exist_ok=True)
        _path(run, step).rename(aside)


def _is_sound(run: Path, step: int) -> bool:
    try:
        if (_path(run, step) / _CHECKSUMS).exists():
            _verify(run, step, _ITEMS)
        else:  # before format version 3, only reading it could tell
            _restore(run, step)
    except DamageError:
        return False
    return True


def _restore(run: Path, step: int, **like: Any) -> Any:
    """Into NumPy, so that a run loads on any number of devices and hosts. With no `like`, it reads all there is."""
    if is_verified := (_path(run, step) / _CHECKSUMS).exists():
        _verify(run, step, tuple(like))
    with _checkpointer() as checkpointer:
        try:
            like = like or {
                name: ocp.PyTreeCheckpointHandler().metadata(epath.Path(_path(run, step), name)).tree for name in _ITEMS
            }
            items = ocp.args.Composite(**{name: _restore_as(tree) for name, tree in like.items()})
            return checkpointer.restore(_path(run, step), args=items)
        except Exception as error:
            if is_verified or isinstance(error, PermissionError | MemoryError):
                raise HarjaxError(f"Cannot read the checkpoint {_path(run, step)}: {_cause(error)}.") from error
            raise _damaged(run, step, _cause(error)) from error


def _restore_as(like: Any) -> ocp.args.PyTreeRestore:
    target = jax.tree.map(lambda leaf: np.empty(leaf.shape, leaf.dtype), like)
    return ocp.args.PyTreeRestore(target, jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), target))


def _verify(run: Path, step: int, items: tuple[str, ...]) -> None:
    path = _path(run, step)
    try:
        stored = dict(json.loads((path / _CHECKSUMS).read_bytes()))
    except (ValueError, TypeError) as error:
        raise _damaged(run, step, f"{_CHECKSUMS} is damaged") from error
    unread = tuple(f"{item}/" for item in _ITEMS if item not in items)
    for name, crc in stored.items():
        if not name.startswith(unread) and not (os.path.isfile(path / name) and _crc(path / name) == crc):  # noqa: PTH113
            raise _damaged(run, step, f"{name} is missing or damaged")


def _checksums(folder: Path) -> dict[str, int]:
    return {path.relative_to(folder).as_posix(): _crc(path) for path in sorted(folder.rglob("*")) if path.is_file()}


def _crc(path: Path) -> int:
    return zlib.crc32(path.read_bytes())


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _path(run: Path, step: int) -> Path:
    return run.resolve() / "checkpoints" / str(step)


def _damaged(run: Path, step: int, cause: str) -> DamageError:
    return DamageError(
        f"Cannot read the checkpoint {_path(run, step)}: {cause}. Run its `harjax train` command again to repair it."
    )


def _cause(error: Exception) -> str:
    return (str(error) or repr(error)).splitlines()[0].partition(" See full")[0][:200].rstrip(".")


@contextmanager
def _checkpointer() -> Iterator[ocp.Checkpointer]:
    # Orbax is told that this host is alone, or it would wait for the others to do the same.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )
    # OCDBT joins its files by globbing, and silently saves nothing readable if the path holds a bracket.
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, multiprocessing_options=alone)
    handlers = ocp.DefaultCheckpointHandlerRegistry()
    for arguments in (ocp.args.PyTreeSave, ocp.args.PyTreeRestore):
        handlers.add(None, arguments, handler)
    options = ocp.CompositeOptions(multiprocessing_options=alone)
    composite = ocp.CompositeCheckpointHandler(handler_registry=handlers, composite_options=options)
    logging.getLogger("absl").addFilter(_is_news)
    with closing(ocp.Checkpointer(composite, multiprocessing_options=alone)) as checkpointer:
        yield checkpointer


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax warns at each save that there is no OCDBT to merge, and logs each thread's error besides raising it."""
    is_raised_too = record.levelno >= logging.ERROR and "orbax" in record.pathname
    return not is_raised_too and "Skipping merge of OCDBT" not in str(record.msg)
