"""The CUDA forms between which only a timing can choose. `python -m benchmarks.gpu forms` times each of them."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax

# The first of each is the default. It was chosen by the compiler's counts, as no GPU has timed any of them yet.
CANDIDATES: dict[str, tuple[str, ...]] = {
    "attention": ("cudnn", "plain"),
    "gelu": ("tanh", "erf"),
    "groups": ("join_to_8", "join_to_32", "plain"),
    "pointwise": ("product", "convolution"),
    "pool": ("winners", "plain"),
    "recurrence": ("unrolled", "loop"),
    "relu": ("output_mask", "plain"),
    "volume_channels": ("plain", "padded_to_8"),
    # These three are compiler options.
    "convolutions": ("library", "fusion"),
    "products": ("cublas", "triton"),
    "step_loop": ("host", "cuda_graph"),
}

_overrides = jax.make_user_context(())  # JAX's trace caches are keyed by it


def chosen(choice: str) -> str:
    return dict(_overrides.value).get(choice, CANDIDATES[choice][0])


@contextmanager
def using(**forms: str) -> Iterator[None]:
    """What is traced or compiled inside takes these forms in place of the defaults."""
    for choice, form in forms.items():
        if form not in CANDIDATES.get(choice, ()):
            raise ValueError(f"{choice}={form} is not among the candidates: {CANDIDATES}")
    with _overrides(tuple((dict(_overrides.value) | forms).items())):
        yield
