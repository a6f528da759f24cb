"""InBRwSA in PyTorch, as an expert would tune it, on harjax's weights and with the savings that harjax makes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import Setting
from benchmarks.torch_layers import Pixels, Weights, convolution, dense, parameter
from benchmarks.torch_workload import TorchPeer


class Block(nn.Module):
    def __init__(self, weights: Weights, narrowest: int) -> None:
        super().__init__()
        self.expand = convolution({"kernel": weights["expand_kernel"][None, None], "bias": weights["expand_bias"]})
        self.project = parameter(weights["project_kernel"].T[..., None, None])
        self.project_biases, self.mix_bias = parameter(weights["project_bias"]), parameter(weights["mix_bias"])
        # The blocks off the diagonal start at zero and get no gradient, so inference pays nothing to rebuild them.
        _, _, width, hidden = weights["mix_kernel"].shape
        joined = max(1, narrowest // width)
        own = np.arange(hidden)[:, None] // width % joined == np.arange(joined * width) // width
        self.own, self.groups = nn.Buffer(torch.tensor(own[..., None, None])), hidden // (joined * width)
        self.mix = parameter(
            np.tile(weights["mix_kernel"].transpose(3, 2, 0, 1), (1, joined, 1, 1)) * own[..., None, None]
        )
        self.is_joined = joined > 1

    def forward(self, x: Tensor) -> Tensor:
        mix = self.mix * self.own if self.training and self.is_joined else self.mix
        h = functional.conv2d(self.expand(x).relu_(), mix, self.mix_bias, padding=1, groups=self.groups).relu_()
        return x + functional.conv2d(h, self.project, self.project_biases.sum(0))


class Network(nn.Module):
    """Batch norm starts as harjax's does. After pooling there is one token, so attention is its value."""

    def __init__(self, params: Weights, narrowest: int) -> None:
        super().__init__()
        weights, self.trunk = params["encoder"], nn.Sequential(Pixels())
        for stage in range(1, 1 + sum(name.startswith("block") for name in weights)):
            halving = convolution(weights[f"halving{stage}"], stride=2)
            block = Block(weights[f"block{stage}"], narrowest)
            self.trunk.extend([halving, nn.BatchNorm2d(halving.out_channels), nn.ReLU(inplace=True), block])
        last = (weights["attention"]["value"], weights["attention"]["output"], params["head"]["classifier"])
        self.top = nn.Sequential(*map(dense, last))

    def forward(self, frames: Tensor) -> Tensor:
        return self.top(self.trunk(frames).mean((2, 3))).float()


class Peer(TorchPeer):
    """A block's six paths are fused. Groups narrower than the variant are joined under a block-diagonal kernel."""

    def __init__(self, params: Weights, setting: Setting) -> None:
        super().__init__(setting)
        self.network = Network(params, setting.variant)

    def compiled_parts(self, is_cpu: bool) -> list[nn.Module]:
        return [self.network]

    def forward(self, windows: Tensor) -> Tensor:
        return self.logits(windows).softmax(1)

    def logits(self, windows: Tensor) -> Tensor:
        with self.autocast(windows):
            return self.network(windows[:, 0])
