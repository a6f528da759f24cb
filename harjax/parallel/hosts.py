"""The processes of a `jax.distributed` job. With one process, each of these does nothing, or the obvious."""

import pickle
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from harjax.errors import HarjaxError

Item = TypeVar("Item")


def is_lead() -> bool:
    """Whether this is the one host that writes."""
    return jax.process_index() == 0


def own_share(items: Sequence[Item]) -> Sequence[Item]:
    return items[jax.process_index() :: jax.process_count()]


def gathered(value: Item) -> list[Item]:
    """Each host's value, on every host. It waits for all of them."""
    if jax.process_count() == 1:
        return [value]
    content = np.frombuffer(pickle.dumps(value), np.uint8)  # only ever between the job's own processes
    longest = int(multihost_utils.process_allgather(np.int32(len(content))).max())
    padded = np.pad(content, (0, (1 << longest.bit_length()) - len(content)))  # so that few sizes compile
    return [pickle.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


def joined(share: Sequence[Item]) -> list[Item]:
    """Undoes `own_share`, for a result of each item."""
    shares = gathered(share)
    return [shares[place % len(shares)][place // len(shares)] for place in range(sum(map(len, shares)))]


def wait_for_all() -> None:
    gathered(None)


def from_lead(arrays: Any) -> Any:
    return arrays if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(arrays)


def require_one_host(work: str) -> None:
    if jax.process_count() > 1:
        raise HarjaxError(f"{work} runs on one host. Only `train` and `evaluate` spread over several.")
