"""ResNet-18 in PyTorch, on harjax's weights, in which batch norm is already folded."""

from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import Setting
from benchmarks.torch_layers import Pixels, Weights, convolution
from benchmarks.torch_workload import TorchPeer


class Block(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        halves = "shortcut" in weights
        self.first, self.second = convolution(weights["conv1"], 1 + halves), convolution(weights["conv2"])
        self.shortcut = convolution(weights["shortcut"], 2) if halves else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class Peer(TorchPeer):
    is_frozen = True

    def __init__(self, params: Weights, setting: Setting) -> None:
        super().__init__(setting)
        self.pixels, self.stem = Pixels(), convolution(params["stem"], 2)
        self.blocks = nn.Sequential(*(Block(params[f"block{number}"]) for number in range(1, len(params))))

    def forward(self, frames: Tensor) -> Tensor:
        x = self.stem(self.pixels(frames).to(self.stem.weight.dtype))
        return self.blocks(functional.max_pool2d(x, 3, 2, 1).relu_()).float().mean((2, 3))
