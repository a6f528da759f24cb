"""Runs a PyTorch peer as an expert would: channels-last, on resident inputs, compiled, and as one CUDA graph."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import torch._inductor.config
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.peers import Setting

_WARM_UP = 3  # calls before a graph is captured
# The graph is captured here, as that takes in the optimiser and whatever Dynamo leaves out.
_MODES = {"compiled": "default", "max-autotune": "max-autotune-no-cudagraphs"}


class TorchPeer(nn.Module):
    """`forward` gives the outputs of inference. One that trains also has `logits`."""

    layout = torch.channels_last
    is_frozen = False  # if so, its weights are kept in the compute type, as autocast would cast them at every call
    logits: Callable[..., Tensor]

    def __init__(self, setting: Setting) -> None:
        super().__init__()
        self.setting = setting

    def compiled_parts(self, is_cpu: bool) -> list[nn.Module]:
        return [self]

    def outputs(self, batch: Tensor, /) -> Tensor:
        return self.in_parts(self, batch)

    def backward(self, batch: Tensor, labels: Tensor, /) -> Tensor:
        """Leaves the gradients, and gives the loss."""
        loss = functional.cross_entropy(self.logits(batch), labels)
        loss.backward()
        return loss.detach()

    def in_parts(self, function: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
        parts = [function(part) for part in batch.split(self.setting.at_once)]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def autocast(self, batch: Tensor) -> torch.autocast:
        # A graph cannot hold casts that were cached outside it.
        return torch.autocast(batch.device.type, torch.bfloat16, self.setting.bfloat16, not self.setting.graphed)


class TorchWorkload:
    """The same work as `benchmarks.networks.Network` does, on the same batch. A call gives its last result."""

    def __init__(self, peer: TorchPeer, batch: Mapping[str, np.ndarray], rate: float | None, place: str) -> None:
        """With a learning `rate` it trains."""
        setting, self._is_cuda = peer.setting, place == "cuda"
        dtype = torch.bfloat16 if peer.is_frozen and setting.bfloat16 else torch.float32
        self.peer = peer.to(place, dtype, memory_format=peer.layout).train(rate is not None)  # type: ignore[call-overload]
        self._frames = torch.tensor(batch["frames"], device=place)
        self._labels = torch.tensor(batch["labels"], dtype=torch.long, device=place)
        torch.backends.cudnn.benchmark = True
        if setting.mode in _MODES:
            torch._inductor.config.freezing = True
            for part in peer.compiled_parts(is_cpu=not self._is_cuda):
                part.compile(dynamic=False, mode=_MODES[setting.mode])
        self._optimizer = rate and torch.optim.Adam(peer.parameters(), rate, fused=True, capturable=self._is_cuda)
        self._once = self._graphed() if setting.graphed else self._step

    def __call__(self, count: int, loader: Iterator[Any] | None = None) -> np.ndarray:
        for _ in range(count):
            for resident, loaded in zip((self._frames, self._labels), next(loader) if loader else (), strict=False):
                resident.copy_(loaded, non_blocking=True)
            result = self._once()
        return result.float().cpu().numpy().copy()

    def _step(self) -> Tensor:
        if not self._optimizer:
            with torch.no_grad():
                return self.peer.outputs(self._frames)
        self._optimizer.zero_grad()
        loss = self.peer.backward(self._frames, self._labels)
        self._optimizer.step()
        return loss

    def _graphed(self) -> Callable[[], Tensor]:
        """Capturing needs some steps before it, which are then undone. A CPU does all of this but the capture."""
        weights = {name: each.clone() for name, each in self.peer.state_dict().items()}
        stream, once = torch.cuda.Stream() if self._is_cuda else None, self._step
        if stream:
            stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream) if stream else nullcontext():
            for _ in range(_WARM_UP):
                self._step()
        if stream:
            torch.cuda.synchronize()
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
                result = self._step()

            def once() -> Tensor:
                graph.replay()
                return result

        if self._optimizer:
            self.peer.load_state_dict(weights)  # in place, so the graph sees them
            for state in self._optimizer.state.values():
                for each in state.values():
                    each.zero_()
        return once
