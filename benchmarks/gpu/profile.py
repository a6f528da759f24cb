"""Where the device's time goes, by kernel. `python -m benchmarks.compile --kernels` names each one's layer."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.device import Effort, harjax_work, shared_start

_BATCHES, _LISTED = 20, 60


def by_kernel(name: str, task: str, effort: Effort) -> dict[str, Any]:
    size = shared_start(name, effort.rehearsal)["batches"][0]
    work, batches = harjax_work(name, task, size, effort.rehearsal), 2 if effort.rehearsal else _BATCHES
    import jax

    work(batches)
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # which would slow the host
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            start = time.perf_counter()
            work(batches)
            wall = 1e6 * (time.perf_counter() - start) / batches
        events = list(_kernels(jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))))
    launches, nanoseconds = Counter(kernel for kernel, _ in events), Counter[str]()
    for kernel, duration in events:
        nanoseconds[kernel] += duration
    busy = nanoseconds.total() / 1e3 / batches
    kernels = [
        {"kernel": kernel[:200], "launches": launches[kernel] / batches, "microseconds": each / 1e3 / batches}
        for kernel, each in nanoseconds.most_common(_LISTED)
    ]
    top = ", ".join(f"{kernel[:40]} {each / nanoseconds.total():.0%}" for kernel, each in nanoseconds.most_common(3))
    return {
        "batch": size,
        "microseconds": {"wall": wall, "in_kernels": busy},
        "kernels": kernels,
        "summary": f"{len(events) / batches:.0f} launches take {busy:,.0f} of {wall:,.0f} microseconds a batch; {top}",
        "problem": None if events else "the trace holds no kernel",
    }


def _kernels(trace: Any) -> Iterator[tuple[str, int]]:
    """A GPU's are the events of its streams. A CPU's are those of any thread that name an operation."""
    gpus = [plane for plane in trace.planes if plane.name.startswith("/device:GPU")]
    for plane in gpus or trace.planes:
        for line in plane.lines:
            for event in line.events:
                if line.name.startswith("Stream") if gpus else "hlo_op" in dict(event.stats):
                    yield event.name, int(event.duration_ns)
