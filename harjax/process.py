"""This process: its cores, memory and signals, and settings that the command line applies and an import never does."""

import ctypes
import hashlib
import os
import platform
import re
import resource
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from harjax.cache_folder import cache_folder

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_COMPILED_BYTES = 2 << 30


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def peak_memory_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts at the peak of the parent process
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def tune_for_cpu() -> None:
    """Call before JAX is imported. Where JAX may use an accelerator, it only holds OpenCV to one thread a call."""
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")  # its idle threads spin, and harjax has threads of its own
    has_accelerator_plugin = find_spec("jax_plugins") or find_spec("libtpu")
    if has_accelerator_plugin and os.environ.get("JAX_PLATFORMS") != "cpu":
        return
    keep_freed_memory()
    user_chose = "JAX_NUM_CPU_DEVICES" in os.environ or "device_count" in os.environ.get("XLA_FLAGS", "")
    # A device a core beats two threads that share each kernel. With many cores, a batch could not fill them.
    if usable_cores() == 2 and not user_chose:
        os.environ["JAX_NUM_CPU_DEVICES"] = "2"
        os.environ.setdefault("PJRT_NPROC", "1")


def cache_compilations() -> None:
    """Call before JAX is imported. Compiled programs are then kept on the disk, unless the user has said where."""
    # A cache that is read-only, full or damaged costs only time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # Hosts may share the folder, and code for one kind of CPU can crash another.
    features = re.findall(r"(?m)^(?:flags|Features).*", cpu_info())[:1]
    machine = hashlib.sha256(repr([platform.machine(), features]).encode()).hexdigest()[:12]
    folder = cache_folder() / "compiled" / machine
    with suppress(OSError):
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.3")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_COMPILED_BYTES))


def cpu_info() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""


def keep_freed_memory() -> None:
    """Stops glibc from returning large buffers to the kernel, which makes every step fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
        libc.mallopt(_M_ARENA_MAX, 1)


@contextmanager
def noted_signals(received: list[int]) -> Iterator[None]:
    """Ctrl-C and SIGTERM only add their number to `received`, so that the work can be saved first."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may set a handler
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in ((signal.SIGINT, signal.SIGTERM) if is_main else ())
    }
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def deferred_stop() -> Iterator[list[int]]:
    """Gives a list that fills when a stop is asked for. On leaving, the signal takes its usual course."""
    received: list[int] = []
    with noted_signals(received):
        yield received
    if received:
        signal.raise_signal(received[0])
