"""The Vision Transformer of Dosovitskiy and others (2021), with DINOv2's additions. Equation numbers are theirs."""

from dataclasses import dataclass
from typing import Literal

import chex
import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike

from harjax.models.layers import dense, normalise_pixels
from harjax.ops.activation import gelu
from harjax.ops.attention import attention
from harjax.ops.layers import PatchProjection
from harjax.ops.recomputation import apply_blocks
from harjax.ops.resampling import resize_grid_bicubic


@dataclass(frozen=True)
class ViTArchitecture:
    """The defaults are ViT-B/16's."""

    kind: Literal["vit"] = "vit"
    width: int = 768
    blocks: int = 12
    heads: int = 12
    hidden: int = 3072
    patch: int = 16
    grid: int = 14  # the side of the stored position embedding, in patches
    epsilon: float = 1e-12
    layer_scale: bool = False
    swiglu: bool = False
    labels: int = 1000  # 0 if the weights have no classifier
    pixel_mean: tuple[float, ...] = (127.5, 127.5, 127.5)
    pixel_deviation: tuple[float, ...] = (127.5, 127.5, 127.5)

    def build(self, dtype: DTypeLike, logits: bool, train_blocks: int, remat: bool) -> nn.Module:
        return VisionTransformer(self, dtype, logits, train_blocks, remat)


class VisionTransformer(nn.Module):
    """Frames `[N, H, W, 3]` (RGB, 0 to 255) give the float32 class token `[N, width]`, or logits `[N, labels]`.

    Matrix products take `dtype`. The residual stream and the norms stay in float32.
    """

    architecture: ViTArchitecture = ViTArchitecture()
    dtype: DTypeLike = jnp.float32
    logits: bool = False
    train_blocks: int = 0
    remat: bool = False  # of the blocks that train

    @nn.compact
    def __call__(self, frames: Array, *, train: bool = False) -> Array:
        chex.assert_shape(frames, (None, None, None, 3))
        shape = self.architecture
        tokens = Embedding(shape, self.dtype, name="embedding")(frames)  # (1)
        # Equation 4 reads only the class token, so the last block gives no other.
        blocks = [(shape, self.dtype, None)] * (shape.blocks - 1) + [(shape, self.dtype, 1)]
        tokens = apply_blocks(tokens, Block, blocks, self.train_blocks, train and self.remat)
        token = _norm(shape, "norm")(tokens[:, 0])  # (4)
        return dense(shape.labels, "classifier")(token) if self.logits else token


class Embedding(nn.Module):
    """Frames give `[N, 1 + patches, width]`, the class token first."""

    architecture: ViTArchitecture
    dtype: DTypeLike

    @nn.compact
    def __call__(self, frames: Array) -> Array:
        shape, count = self.architecture, len(frames)
        rows, columns = (side // shape.patch for side in frames.shape[1:3])
        pixels = normalise_pixels(frames, shape.pixel_mean, shape.pixel_deviation)
        tokens = PatchProjection(shape.width, shape.patch, self.dtype, name="patches")(pixels)

        initial = nn.initializers.normal(0.02)
        class_token = self.param("class_token", initial, (shape.width,))
        positions = self.param("positions", initial, (1 + shape.grid**2, shape.width))
        grid = resize_grid_bicubic(positions[1:].reshape(shape.grid, shape.grid, -1), rows, columns)
        first = jnp.broadcast_to(class_token + positions[0], (count, 1, shape.width))
        return jnp.concatenate([first, tokens + grid.reshape(rows * columns, -1)], axis=1)


class Block(nn.Module):
    """Tokens `[N, tokens, width]` give the first `outputs` of them, or all. It sows `query_and_key`."""

    architecture: ViTArchitecture
    dtype: DTypeLike
    outputs: int | None = None

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        attended = self._attend(_norm(self.architecture, "attention_norm")(tokens))
        tokens = tokens[:, : self.outputs] + self._scaled(attended, "attention_scale")  # (2)
        return tokens + self._scaled(self._mlp(_norm(self.architecture, "mlp_norm")(tokens)), "mlp_scale")  # (3)

    def _attend(self, x: Array) -> Array:
        width, heads = self.architecture.width, self.architecture.heads
        query, key, value = (
            dense(width, name, self.dtype)(source).reshape(*source.shape[:2], heads, -1)
            for name, source in (("query", x[:, : self.outputs]), ("key", x), ("value", x))
        )
        self.sow("intermediates", "query_and_key", (query, key))
        return dense(width, "mix", self.dtype)(attention(query, key, value).reshape(len(x), -1, width))

    def _mlp(self, x: Array) -> Array:
        shape = self.architecture
        x = dense(shape.hidden * (2 if shape.swiglu else 1), "widen", self.dtype)(x)
        if shape.swiglu:
            gate, x = jnp.split(x.astype(jnp.float32), 2, axis=-1)
            x = nn.silu(gate) * x
        else:
            x = gelu(x)
        return dense(shape.width, "narrow", self.dtype)(x)

    def _scaled(self, x: Array, name: str) -> Array:
        return x * self.param(name, nn.initializers.ones, x.shape[-1:]) if self.architecture.layer_scale else x


def _norm(architecture: ViTArchitecture, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(architecture.epsilon, use_fast_variance=False, name=name)
