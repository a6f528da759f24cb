"""What differs by hardware: compiler options and the fastest compute type."""

import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from harjax.ops import forms
from harjax.process import cpu_info

ComputeType = Literal["auto", "float32", "bfloat16"]

# Every convolution goes to oneDNN. YNNPACK, which would claim the wider ones, keeps products and reductions.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_use_onednn": True,
    "xla_cpu_experimental_onednn_custom_call": True,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
    "xla_cpu_prefer_vector_width": 512,  # where there are such vectors, they halve the cost of rounding to bfloat16
    # That pass makes a grouped bfloat16 convolution a dense one, which oneDNN refuses and takes minutes.
    "xla_disable_hlo_passes": "convolution-group-converter",
}
# By the choice of form that each belongs to.
_CUDA_OPTIONS: dict[tuple[str, str], dict[str, Any]] = {
    # cuDNN's own convolutions take in the bias and the ReLU that follow them.
    ("convolutions", "library"): {"xla_gpu_experimental_enable_conv_fusion": False},
    ("convolutions", "fusion"): {"xla_gpu_experimental_enable_conv_fusion": True},
    # So do cuBLAS's products. Merging those of query, key and value would cost a copy to part them again.
    ("products", "cublas"): {"xla_gpu_enable_triton_gemm": False, "xla_gpu_dot_merger_threshold_mb": 0},
    ("step_loop", "cuda_graph"): {"xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE"},
}
_keeps_groups = ContextVar("keeps_groups", default=False)
_target = jax.make_user_context(())


def local_devices() -> Sequence[jax.Device]:
    """The devices that harjax chooses its forms, types and batch sizes for."""
    return _target.value or jax.local_devices()


def platform() -> str:
    """Theirs: "cpu", "gpu" or "tpu"."""
    return local_devices()[0].platform


@contextmanager
def targeting(devices: Sequence[jax.Device]) -> Iterator[None]:
    """Builds for other devices than the default ones: a GPU host's CPU, or a card that is only compiled for."""
    with _target(tuple(devices)):
        yield


def tuned_jit(function: Callable[..., Any], stock_conv_groups: Collection[int] = (), **jit_arguments: Any) -> Any:
    """`jax.jit` with harjax's compiler options, which hold for this function and not for the process.

    `stock_conv_groups` are the group counts of any stock convolutions that the function differentiates.
    """
    # Under the CPU's options, XLA cannot run the gradient of a stock convolution that has groups.
    options = {} if platform() == "cpu" and max(stock_conv_groups, default=1) > 1 else compiler_options()

    @functools.wraps(function)
    def traced(*arguments: Any) -> Any:
        token = _keeps_groups.set("xla_disable_hlo_passes" in options)
        try:
            return function(*arguments)
        finally:
            _keeps_groups.reset(token)

    return jax.jit(traced, compiler_options=options, **jit_arguments)


def keeps_groups() -> bool:
    """Whether the function being traced may hold a grouped bfloat16 convolution. Under a plain `jax.jit` it may not."""
    return _keeps_groups.get()


def jit_for_one_call(function: Callable[..., Any]) -> Any:
    """`jax.jit` without the optimisation that, on a CPU, would take far longer than the call."""
    options = {"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else {}
    return jax.jit(function, compiler_options=options)


def computed_once(x: Array) -> Array:
    """`x` itself. XLA's CPU back end would redo it inside each consumer, or pull its convolutions into a reduction."""
    return lax.platform_dependent(x, cpu=lax.optimization_barrier, default=lambda same: same)


def compiler_options() -> dict[str, Any]:
    """The tuned options that this XLA knows, less those that the user's `XLA_FLAGS` set."""
    options = _CPU_OPTIONS if platform() == "cpu" else {}
    if cuda_capability(local_devices()[0]):
        chosen = (each for (choice, form), each in _CUDA_OPTIONS.items() if forms.chosen(choice) == form)
        options = {name: value for each in chosen for name, value in each.items()}
    user_flags = os.environ.get("XLA_FLAGS", "")
    return {name: value for name, value in options.items() if name not in user_flags and _is_known(name, value)}


@functools.cache
def _is_known(option: str, value: Any) -> bool:
    """The options are experimental, so a later XLA may drop one: that must cost speed, not the run."""
    try:
        jax.jit(lambda: 0).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return True


def resolve_dtype(name: ComputeType) -> jnp.dtype:
    """`auto` is bfloat16 where the hardware multiplies it natively; elsewhere it would be slower."""
    if name == "auto":
        name = "bfloat16" if _has_fast_bfloat16() else "float32"
    return jnp.dtype(name)


def full_precision(dtype: DTypeLike) -> str | None:
    """Left alone, an accelerator rounds the inputs of a float32 product to 10 bits or fewer."""
    return "highest" if jnp.dtype(dtype) == jnp.float32 else None


def _has_fast_bfloat16() -> bool:
    device = local_devices()[0]
    if device.platform != "cpu":
        return device.platform == "tpu" or cuda_capability(device) >= 8
    # Before JAX 0.12, XLA's CPU back end trains bfloat16 convolutions in float32.
    return jax.__version_info__ >= (0, 12) and "avx512_bf16" in cpu_info()


def cuda_capability(device: jax.Device) -> int:
    major = getattr(device, "compute_capability", "").partition(".")[0]
    return int(major) if major.isdigit() else 0
