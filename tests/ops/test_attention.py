import jax
import jax.numpy as jnp
import numpy as np
import pytest

from harjax.ops import attention as module


def test_attention_matches_jaxs_own():
    query, key, value = (jax.random.normal(jax.random.key(n), (2, length, 3, 8)) for n, length in enumerate((4, 5, 5)))
    expected = jax.nn.dot_product_attention(query, key, value, implementation="xla")
    np.testing.assert_allclose(module.attention(query, key, value), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("capability", "dtype", "depth", "fused"),
    [(9, "bfloat16", 64, True), (8, "bfloat16", 80, True), (7, "bfloat16", 64, False), (9, "float32", 64, False)],
)
def test_cudnn_is_asked_for_where_it_can_serve(monkeypatch, capability, dtype, depth, fused):
    """Lowers for CUDA, with a stand-in for the kernel that only a GPU has."""
    monkeypatch.setattr(module, "cuda_capability", lambda device: capability)
    monkeypatch.setattr(
        jax.nn, "dot_product_attention", lambda q, k, v, implementation: {"cudnn": jnp.cos(q)}[implementation]
    )
    tokens = jax.ShapeDtypeStruct((1, 197, 2, depth), dtype)
    traced = jax.jit(lambda x: module.attention(x, x, x)).trace(tokens)
    assert ("cosine" in traced.lower(lowering_platforms=("cuda",)).as_text()) == fused
    assert "cosine" not in traced.lower(lowering_platforms=("cpu",)).as_text()
