"""The networks that are timed, on random weights. Nothing here needs TFDS, grain, PyAV, pydantic or a download."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from jax.extend.core import Jaxpr
from jax.typing import DTypeLike

from harjax import models
from harjax.inference.scorer import window_batch_sizes, window_scorer
from harjax.models.layers import PIXEL_DEVIATION, PIXEL_MEAN
from harjax.ops.backend import platform
from harjax.parallel.device_map import DeviceMap, batch_sizes, frames_at_once
from harjax.training.settings import TrainSettings
from harjax.training.step import init_variables, variable_shapes
from harjax.training.trainer import Trainer
from harjax.workflows.workload import Training, repeating_feed

CLASSES = 101
_IN_FLIGHT = 2


@dataclass(frozen=True)
class Network:
    """One that trains takes windows `[T, H, W, C]`. A frozen one takes frames `[H, W, C]`."""

    build: Callable[[DTypeLike], nn.Module]
    shape: tuple[int, ...]
    cpu_batch: int
    accelerator_batches: tuple[int, ...] = ()  # of which each framework takes its best
    # At their recipes' rates, Adam's first step on noise magnifies rounding until two losses cannot be compared.
    learning_rate: float = 1e-5

    @property
    def trains(self) -> bool:
        return len(self.shape) == 4

    @property
    def frames(self) -> int:
        """In one example."""
        return self.shape[0] if self.trains else 1

    @property
    def outputs(self) -> int | None:
        """How many of its scorer's columns a peer gives too: the probabilities, without the embedding."""
        return CLASSES if self.trains else None

    def small(self) -> "Network":
        """On small frames, for a rehearsal."""
        side = 112 if self.shape[-2] == 224 else 32
        return replace(self, shape=(*self.shape[:-3], side, side, 3))

    def variables(self) -> dict[str, Any]:
        return jax.device_get(init_variables(self.build(np.float32), self.shape))

    def batch(self, size: int) -> dict[str, np.ndarray]:
        frames = np.random.default_rng(0).integers(0, 256, (size, *self.shape), np.uint8)
        is_signed = isinstance(module := self.build(np.float32), models.ActionNetwork) and module.encoder is None
        labels = np.random.default_rng(1).integers(0, CLASSES, size, np.int32)
        return {"frames": frames.view(np.int8) if is_signed else frames, "labels": labels}

    def scorer(self, variables: dict[str, Any], dtype: DTypeLike, size: int = 0) -> DeviceMap:
        """As `predict` builds it, or for batches of `size` on each device."""
        module = self.build(dtype)
        if isinstance(module, models.ActionNetwork):
            return window_scorer(module, variables, [size] if size else window_batch_sizes(module, self.frames))
        is_pose = isinstance(module, models.LightPose | models.VGGPose)
        used = variables if isinstance(module, models.LightPose) else _with_kernels_cast(variables, dtype)
        usual = [max(1, frames_at_once(True) // 8)] if is_pose else batch_sizes(frames_at_once(True))
        return DeviceMap(module.apply, used, [size] if size else usual)

    def inference(self, variables: dict[str, Any], dtype: DTypeLike, size: int) -> Callable[[int], np.ndarray]:
        """Scores a resident batch so many times, and gives its outputs. A CPU takes it in its usual parts."""
        scorer = self.scorer(variables, dtype, 0 if platform() == "cpu" else size)
        frames, part_size = self.batch(size)["frames"], scorer.batch_sizes[-1]
        padded = np.resize(frames, (size + -size % part_size, *self.shape))
        parts = [scorer.mesh.distribute(part) for part in padded.reshape(-1, part_size, *self.shape)]

        def infer(batches: int) -> np.ndarray:
            outputs: deque[jax.Array] = deque(maxlen=max(len(parts), _IN_FLIGHT + 1))
            for part in parts * batches:
                outputs.append(scorer.function(scorer.variables, part))
                if len(outputs) > _IN_FLIGHT:
                    outputs[-1 - _IN_FLIGHT].block_until_ready()
            return np.concatenate(list(outputs)[-len(parts) :])[:size, : self.outputs]

        return infer

    def trainer(self, dtype: DTypeLike, size: int) -> Trainer:
        module: Any = self.build(dtype)
        return Trainer(module, TrainSettings(batch_size=size, learning_rate=self.learning_rate), self.shape)

    def training(self, variables: dict[str, Any], dtype: DTypeLike, size: int) -> Training:
        trainer, batch = self.trainer(dtype, size), self.batch(size)
        return Training(trainer, variables, repeating_feed(trainer, batch["frames"], batch["labels"]))

    def flops(self) -> float:
        """Of the products and convolutions in one example's forward pass, by their plain formulas."""
        module, inputs = self.build(np.float32), np.zeros((1, *self.shape), np.uint8)
        return _flops(jax.make_jaxpr(module.apply)(variable_shapes(module, self.shape), inputs).jaxpr)


def _da_cnn(dtype: DTypeLike) -> nn.Module:
    return models.ActionNetwork(models.DualAttentionCNN(dtype=dtype), models.RecurrentHead(CLASSES))


def _inbrwsa(dtype: DTypeLike) -> nn.Module:
    encoder = models.InBRwSA(models.InBRwSASettings(attention="after_pooling"), dtype)
    return models.ActionNetwork(encoder, models.MeanHead(CLASSES))


def _cnn3d(dtype: DTypeLike) -> nn.Module:
    return models.ActionNetwork(None, models.CNN3D(CLASSES, dtype=dtype))


DINOV2_S = models.ViTArchitecture(
    width=384,
    heads=6,
    hidden=1536,
    patch=14,
    grid=37,
    epsilon=1e-6,
    layer_scale=True,
    labels=0,
    pixel_mean=PIXEL_MEAN,
    pixel_deviation=PIXEL_DEVIATION,
)

NETWORKS = {
    "da_cnn": Network(_da_cnn, (16, 112, 112, 3), 8, (32, 128), learning_rate=1e-3),
    "inbrwsa": Network(_inbrwsa, (1, 224, 224, 3), 32, (64, 256)),
    "vit": Network(lambda dtype: models.VisionTransformer(dtype=dtype, logits=True), (224, 224, 3), 8, (64, 256)),
    "cnn3d": Network(_cnn3d, (16, 64, 64, 3), 32, (128, 512)),
    "dinov2": Network(lambda dtype: models.VisionTransformer(DINOV2_S, dtype), (224, 224, 3), 8, (64, 256)),
    "resnet18": Network(lambda dtype: models.ResNet(dtype=dtype), (224, 224, 3), 16, (64, 512)),
    "light_pose": Network(lambda _: models.LightPose(), (320, 512, 3), 8, (8, 32)),
    "vgg_pose": Network(models.VGGPose, (320, 512, 3), 2, (8, 32)),
}


def _with_kernels_cast(variables: dict[str, Any], dtype: DTypeLike) -> dict[str, Any]:
    """Once, as a frozen encoder's are."""
    return jax.tree.map_with_path(
        lambda path, leaf: leaf.astype(dtype) if path[-1].key == "kernel" and path[1].key != "classifier" else leaf,
        variables,
    )


def _flops(jaxpr: Jaxpr) -> float:
    total = 0.0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        shapes: list[Any] = [getattr(each.aval, "shape", ()) for each in (*equation.invars[:2], *equation.outvars[:1])]
        if name == "dot_general":
            total += 2 * np.prod(shapes[2]) * np.prod([shapes[0][axis] for axis in params["dimension_numbers"][0][0]])
        elif name == "conv_general_dilated":
            total += 2 * np.prod(shapes[2]) * np.prod(shapes[1]) / shapes[1][params["dimension_numbers"].rhs_spec[0]]
        # Of a choice by platform, the last branch is the plain one.
        inner = params["branches"][-1] if name == "cond" else params.get("jaxpr", params.get("call_jaxpr"))
        if inner is not None:
            total += params.get("length", 1) * _flops(getattr(inner, "jaxpr", inner))
    return float(total)
