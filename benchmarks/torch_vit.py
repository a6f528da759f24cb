"""ViT-B/16 in PyTorch, as an expert would tune it, with the savings that harjax makes."""

from dataclasses import dataclass

import numpy as np
import torch
import torch._inductor.config
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

HEADS, BLOCKS, PATCH = 12, 12, 16


@dataclass(frozen=True)
class Setting:
    """All keep their weights in bfloat16, and fuse query, key and value. Autocast would cast at every call."""

    compiled: bool
    frames_at_once: int
    fused_attention: bool

    def __str__(self) -> str:
        mode, attention = "compiled" if self.compiled else "eager", "fused" if self.fused_attention else "plain"
        return f"PyTorch {mode}, {attention} attention, {self.frames_at_once} at once"


def _linear(weights: dict[str, Tensor], *names: str) -> nn.Linear:
    weight, bias = (torch.cat([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
    layer = nn.Linear(weight[0].numel(), len(weight))
    layer.load_state_dict({"weight": weight.flatten(1), "bias": bias})
    return layer


def _norm(weights: dict[str, Tensor], name: str) -> nn.LayerNorm:
    layer = nn.LayerNorm(len(weights[f"{name}.bias"]), 1e-12)
    layer.load_state_dict({part: weights[f"{name}.{part}"] for part in ("weight", "bias")})
    return layer


class Block(nn.Module):
    def __init__(self, weights: dict[str, Tensor], number: int, fused_attention: bool) -> None:
        super().__init__()
        name = f"vit.encoder.layer.{number}"
        self.fused_attention, self.asking = fused_attention, 1 if number == BLOCKS - 1 else None
        self.before, self.after = (_norm(weights, f"{name}.layernorm_{place}") for place in ("before", "after"))
        self.project = _linear(weights, *(f"{name}.attention.attention.{part}" for part in ("query", "key", "value")))
        self.mix = _linear(weights, f"{name}.attention.output.dense")
        self.widen, self.narrow = (_linear(weights, f"{name}.{part}.dense") for part in ("intermediate", "output"))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(self.before(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        query = query[:, :, : self.asking]
        if self.fused_attention:
            attended = functional.scaled_dot_product_attention(query, key, value)
        else:
            attended = (query @ key.mT * query.shape[-1] ** -0.5).softmax(-1) @ value
        x = x[:, : self.asking] + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.narrow(functional.gelu(self.widen(self.after(x))))


class TorchViT(nn.Module):
    def __init__(self, path: str, setting: Setting, dtype: str) -> None:
        super().__init__()
        weights = load_file(path)
        self.setting, self.place = setting, torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.patches = _linear(weights, "vit.embeddings.patch_embeddings.projection")
        self.class_token = nn.Parameter(weights["vit.embeddings.cls_token"])
        self.positions = nn.Parameter(weights["vit.embeddings.position_embeddings"])
        self.blocks = nn.Sequential(*(Block(weights, number, setting.fused_attention) for number in range(BLOCKS)))
        self.norm, self.classifier = _norm(weights, "vit.layernorm"), _linear(weights, "classifier")
        self.to(self.place, getattr(torch, dtype)).eval()
        if setting.compiled:
            torch._inductor.config.freezing = True
            self.compile(dynamic=False)

    def forward(self, frames: Tensor) -> Tensor:
        pixels = (frames / 127.5 - 1).to(self.positions.dtype)
        tokens = self.patches(pixels.unfold(1, PATCH, PATCH).unfold(2, PATCH, PATCH).flatten(3).flatten(1, 2))
        tokens = torch.cat([self.class_token.expand(len(frames), -1, -1), tokens], 1) + self.positions
        return self.classifier(self.norm(self.blocks(tokens)[:, 0])).float()

    @torch.no_grad()
    def infer(self, frames: np.ndarray, batches: int = 1) -> np.ndarray:
        for _ in range(batches):
            chunks = torch.from_numpy(frames).to(self.place).split(self.setting.frames_at_once)
            logits = torch.cat([self(chunk) for chunk in chunks])
        return logits.cpu().numpy()
