"""ViT-B/16 and DINOv2-S in PyTorch, as an expert would tune it, with the savings that harjax makes."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import Setting
from benchmarks.torch_layers import Pixels, Weights, dense, parameter
from benchmarks.torch_workload import TorchPeer

_HEAD_WIDTH = 64


def _norm(weights: Weights) -> nn.LayerNorm:
    layer = nn.LayerNorm(len(weights["bias"]), 1e-6)
    layer.weight, layer.bias = parameter(weights["scale"]), parameter(weights["bias"])
    return layer


def _scaled(weights: Weights, scale: np.ndarray | float) -> nn.Linear:
    """DINOv2's layer scale goes into the layer before it."""
    return dense({name: each * scale for name, each in weights.items()})


class Block(nn.Module):
    def __init__(self, weights: Weights, is_last: bool, fused_attention: bool) -> None:
        super().__init__()
        self.fused_attention, self.queries = fused_attention, 1 if is_last else None
        self.before, self.after = _norm(weights["attention_norm"]), _norm(weights["mlp_norm"])
        three = [weights[name] for name in ("query", "key", "value")]
        self.project = dense({part: np.concatenate([each[part] for each in three], -1) for part in ("kernel", "bias")})
        self.mix, self.widen = _scaled(weights["mix"], weights.get("attention_scale", 1)), dense(weights["widen"])
        self.narrow = _scaled(weights["narrow"], weights.get("mlp_scale", 1))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(self.before(x)).unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        query = query[:, :, : self.queries]
        if self.fused_attention:
            attended = functional.scaled_dot_product_attention(query, key, value)
        else:
            attended = (query @ key.mT * query.shape[-1] ** -0.5).softmax(-1) @ value
        x = x[:, : self.queries] + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.narrow(self._widened(self.after(x)))

    def _widened(self, x: Tensor) -> Tensor:
        """Where harjax lets cuBLAS apply the tanh form of GELU, so does this."""
        if not x.is_cuda or x.dtype != torch.bfloat16:
            return functional.gelu(self.widen(x))
        if torch.compiler.is_compiling():  # which fuses in its own way
            return functional.gelu(self.widen(x), approximate="tanh")
        return fused_gelu(self.widen, x)


def fused_gelu(layer: nn.Linear, x: Tensor) -> Tensor:
    return torch._addmm_activation(layer.bias, x.flatten(0, 1), layer.weight.T, use_gelu=True).unflatten(0, x.shape[:2])


class Peer(TorchPeer):
    """Query, key and value are one product, and the variant takes the fused attention kernel."""

    is_frozen = True

    def __init__(self, params: Weights, setting: Setting) -> None:
        super().__init__(setting)
        embedding, count = params["embedding"], sum(name.startswith("block") for name in params)
        self.patches, self.class_token = dense(embedding["patches"]), parameter(embedding["class_token"])
        self.patch = math.isqrt(self.patches.in_features // 3)
        self.positions = nn.Parameter(_resized(torch.tensor(embedding["positions"]), setting.side // self.patch))
        blocks = (Block(params[f"block{n}"], n == count, bool(setting.variant)) for n in range(1, count + 1))
        self.blocks, self.norm = nn.Sequential(*blocks), _norm(params["norm"])
        is_dinov2 = "classifier" not in params
        self.pixels = Pixels() if is_dinov2 else Pixels((127.5,) * 3, (127.5,) * 3)
        self.classifier = nn.Identity() if is_dinov2 else dense(params["classifier"])

    def forward(self, frames: Tensor) -> Tensor:
        pixels, patch = self.pixels(frames).permute(0, 2, 3, 1).to(self.positions.dtype), self.patch
        patches = pixels.unflatten(2, (-1, patch)).unflatten(1, (-1, patch)).transpose(2, 3).flatten(3).flatten(1, 2)
        tokens = torch.cat([self.class_token.expand(len(frames), 1, -1), self.patches(patches)], 1) + self.positions
        return self.classifier(self.norm(self.blocks(tokens)[:, 0])).float()


def _resized(positions: Tensor, side: int) -> Tensor:
    grid = positions[1:].T.unflatten(1, (math.isqrt(len(positions) - 1), -1))
    return torch.cat([positions[:1], functional.interpolate(grid[None], side, mode="bicubic")[0].flatten(1).T])
