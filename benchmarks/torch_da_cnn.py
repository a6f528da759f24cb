"""DA-CNN + Bi-GRU in PyTorch, as an expert would tune it, on harjax's weights."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import Setting
from benchmarks.torch_layers import Pixels, Weights, convolution, dense, parameter
from benchmarks.torch_workload import TorchPeer


def _bigru(layers: list[Weights]) -> nn.GRU:
    width = layers[0]["recurrent_kernel"].shape[1]
    gru = nn.GRU(layers[0]["kernel"].shape[1], width, len(layers), batch_first=True, bidirectional=True)
    # PyTorch's update gate keeps the old state where the paper's takes the new, so its sign flips.
    sign = np.repeat(np.array([1, -1, 1], np.float32), width)
    state = {}
    for depth, layer in enumerate(layers):
        for direction, suffix in enumerate((f"l{depth}", f"l{depth}_reverse")):
            state[f"weight_ih_{suffix}"] = (layer["kernel"][direction] * sign).T
            state[f"weight_hh_{suffix}"] = (layer["recurrent_kernel"][direction] * sign).T
            state[f"bias_ih_{suffix}"] = layer["bias"][direction, 0] * sign
            state[f"bias_hh_{suffix}"] = np.pad(layer["candidate_bias"][direction, 0], (2 * width, 0))
    gru.load_state_dict({name: parameter(array) for name, array in state.items()})
    return gru


class Stage(nn.Module):
    def __init__(self, first: Weights, second: Weights, attention: Weights) -> None:
        super().__init__()
        self.first, self.second = convolution(first), convolution(second)
        self.mlp = nn.Sequential(dense(attention["channel"]["fc1"]), nn.ReLU(), dense(attention["channel"]["fc2"]))
        self.spatial = convolution(attention["spatial"])

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.second(self.first(x).relu_()), 2).relu()
        gated = x * torch.sigmoid(self.mlp(x.amax((2, 3))) + self.mlp(x.mean((2, 3))))[:, :, None, None]
        pooled = torch.cat([gated.amax(1, keepdim=True), gated.mean(1, keepdim=True)], 1)
        return x + gated * torch.sigmoid(self.spatial(pooled))


class Encoder(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.pixels = Pixels()
        self.stages = nn.Sequential(
            *(
                Stage(weights[f"conv{2 * n - 1}"], weights[f"conv{2 * n}"], weights[f"attention{n}"])
                for n in (1, 2, 3, 4)
            )
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.stages(self.pixels(frames)).float().mean((2, 3))


class Peer(TorchPeer):
    """ReLU comes after the pool."""

    def __init__(self, params: Weights, setting: Setting) -> None:
        super().__init__(setting)
        self.encoder = Encoder(params["encoder"])
        self.gru = _bigru([params["head"][f"layer{depth}"] for depth in (1, 2, 3)])
        self.classifier = dense(params["head"]["classifier"])

    def compiled_parts(self, is_cpu: bool) -> list[nn.Module]:
        return [self.encoder]  # Dynamo does not trace nn.GRU

    def encode(self, clips: Tensor) -> Tensor:
        with self.autocast(clips):
            return self.encoder(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])

    def classify(self, features: Tensor) -> Tensor:
        _, last_states = self.gru(features)
        return self.classifier(torch.cat([last_states[-2], last_states[-1]], 1))

    def forward(self, clips: Tensor) -> Tensor:
        return self.logits(clips).softmax(1)

    def logits(self, clips: Tensor) -> Tensor:
        return self.classify(self.encode(clips))

    def outputs(self, clips: Tensor) -> Tensor:
        return self.classify(self.in_parts(self.encode, clips)).softmax(1)

    def backward(self, clips: Tensor, labels: Tensor) -> Tensor:
        """A part at a time, which on a CPU stays in cache."""
        total, size = torch.zeros((), device=clips.device), self.setting.at_once
        for part, its_labels in zip(clips.split(size), labels.split(size), strict=True):
            loss = functional.cross_entropy(self.logits(part), its_labels, reduction="sum") / len(labels)
            loss.backward()
            total += loss.detach()
        return total
