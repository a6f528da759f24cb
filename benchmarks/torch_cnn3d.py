"""The 3D CNN in PyTorch, as an expert would tune it, on harjax's weights."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import Setting
from benchmarks.torch_layers import Weights, dense, parameter
from benchmarks.torch_workload import TorchPeer


class ConvPool(nn.Module):
    def __init__(self, weights: Weights, padded: bool) -> None:
        super().__init__()
        kernel = weights["kernel"].transpose(4, 3, 0, 1, 2)
        self.kernel = parameter(np.pad(kernel, [(0, -len(kernel) % 8 * padded)] + [(0, 0)] * 4))
        self.bias = parameter(weights["bias"])

    def forward(self, x: Tensor) -> Tensor:
        pooled = functional.max_pool3d(functional.conv3d(x, self.kernel), 3, 2)[:, : len(self.bias)]
        return (pooled + self.bias[:, None, None, None]).relu()


class Convolutions(nn.Sequential):
    def forward(self, windows: Tensor) -> Tensor:
        frames, height, width = (length - (length - 13) % 4 for length in windows.shape[1:4])
        x = (windows[:, :frames, :height, :width] / 127).permute(0, 4, 1, 2, 3)
        return super().forward(x).permute(0, 2, 3, 4, 1).flatten(1)


class Peer(TorchPeer):
    """ReLU comes after the pool, and what the pools never read is skipped. The variant pads to 24 channels, as harjax
    does in float32; its bfloat16 column pairs are slower here."""

    layout = torch.channels_last_3d

    def __init__(self, params: Weights, setting: Setting) -> None:
        super().__init__(setting)
        head = params["head"]
        self.convolutions = Convolutions(*(ConvPool(head[f"conv{depth}"], bool(setting.variant)) for depth in (1, 2)))
        self.hidden = nn.Sequential(dense(head["dense1"]), nn.ReLU(), dense(head["dense2"]), nn.ReLU())
        self.classifier = dense(head["classifier"])

    def compiled_parts(self, is_cpu: bool) -> list[nn.Module]:
        return [self.convolutions] if is_cpu else [self.convolutions, self.hidden]

    def forward(self, windows: Tensor) -> Tensor:
        return self.logits(windows).softmax(1)

    def logits(self, windows: Tensor) -> Tensor:
        with self.autocast(windows):
            x = self.hidden(self.in_parts(self.convolutions, windows))
        return self.classifier(x.float())

    def outputs(self, windows: Tensor) -> Tensor:
        return self(windows)
