"""What a command does to its process before it computes."""

import ipaddress
import os
import socket
from collections.abc import Mapping

from harjax import progress
from harjax.errors import HarjaxError
from harjax.process import cache_compilations, tune_for_cpu, usable_cores

_CORES_A_DEVICE = 2


def start(cached: bool = True) -> None:
    tune_for_cpu()
    if cached:
        cache_compilations()


def join_hosts(hosts: str | None, number: int | None, coordinator: str | None) -> bool:
    """Makes this process one of several, if the options say so. It returns whether this is the one that prints."""
    if (hosts, number, coordinator) == (None, None, None):
        return True
    import jax

    from harjax.parallel.hosts import wait_for_all

    # Its handler would swallow a SIGTERM that comes before the training loop has set its own.
    jax.config.update("jax_enable_preemption_service", False)
    # Only host 0 writes the cache. GPUs share out their autotuning, so one that missed would wait for one that hit.
    jax.config.update("jax_enable_compilation_cache", False)
    if (hosts, number, coordinator) == ("auto", None, None):
        try:
            jax.distributed.initialize(local_device_ids=slurm_gpus(os.environ))
        except ValueError:
            raise HarjaxError(
                "--hosts auto found no Slurm job or TPU pod. Give --hosts N --host I --coordinator."
            ) from None
    else:
        count = int(hosts) if hosts and hosts.isdecimal() else 0
        name, _, port = (coordinator or "").rpartition(":")
        if number is None or not 0 <= number < count or not port.isdecimal():
            raise HarjaxError(
                "Give --hosts auto, or all of --hosts N, --host I (from 0 to N - 1) and --coordinator NAME:PORT."
            )
        if number == 0:
            _require_reachable(name)
        # Bound to the named address alone, and with no probing for clusters.
        jax.distributed.initialize(
            coordinator, count, number, coordinator_bind_address=coordinator, cluster_detection_method="deactivate"
        )
    wait_for_all()  # CPU hosts connect at their first exchange, and allow each other only 30 seconds for it
    progress.is_quiet = jax.process_index() > 0
    if "SLURM_JOB_ID" in os.environ and usable_cores() < _CORES_A_DEVICE * jax.local_device_count():
        progress.note(
            f"Warning: this task has {usable_cores()} core(s) to decode for {jax.local_device_count()} device(s). "
            "Slurm gives a task one core unless --cpus-per-task asks for more."
        )
    return jax.process_index() == 0


def slurm_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Which of the GPUs that a Slurm task sees are its own. JAX would take one, and leave any others idle."""
    visible = len([name for name in environment.get("CUDA_VISIBLE_DEVICES", "").split(",") if name])
    if not visible or "SLURM_STEP_NUM_NODES" not in environment or "JAX_LOCAL_DEVICE_IDS" in environment:
        return None
    tasks = max(1, int(environment["SLURM_NTASKS"]) // int(environment["SLURM_STEP_NUM_NODES"]))
    if visible < int(environment.get("SLURM_GPUS_ON_NODE", visible)) or "SLURM_GPUS_PER_TASK" in environment:
        return list(range(visible))  # Slurm has bound them to this task, and hidden the rest
    if visible < tasks:
        raise HarjaxError(f"Each node has {tasks} tasks and only {visible} GPU(s). Lower --ntasks-per-node.")
    share, place = visible // tasks, int(environment["SLURM_LOCALID"])
    return list(range(place * share, (place + 1) * share))


def _require_reachable(name: str) -> None:
    """Debian and Ubuntu give a machine's own name a loopback address."""
    found = {ipaddress.ip_address(each[4][0]) for each in socket.getaddrinfo(name.strip("[]"), None)}
    if all(address.is_loopback and name.strip("[]") not in ("localhost", str(address)) for address in found):
        raise HarjaxError(f"Here {name} means loopback, which no other host can reach. Give this host's IP address.")
