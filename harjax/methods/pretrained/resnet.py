"""ResNets, as the `timm` library stores them."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from harjax.methods.pretrained.files import ModelFiles
from harjax.models.resnet import ResNetArchitecture
from harjax.video.framing import Framing

# Variants such as resnet50d have other stems and shortcuts.
MODEL_TYPES = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")
_NORM_EPSILON = 1e-5


def describe(files: ModelFiles) -> tuple[ResNetArchitecture, Framing]:
    processor, shapes = files.config("config.json")["pretrained_cfg"], files.shapes()
    stages = [int(match[1]) for name in shapes if (match := re.fullmatch(r"layer(\d)\.\d+\.conv1\.weight", name))]
    architecture = ResNetArchitecture(
        depths=tuple(stages.count(stage) for stage in range(1, 5)),
        stem=shapes["conv1.weight"][0],
        bottleneck="layer1.0.conv3.weight" in shapes,
        labels=shapes.get("fc.weight", (0,))[0],
        pixel_mean=tuple(255.0 * value for value in processor["mean"]),
        pixel_deviation=tuple(255.0 * value for value in processor["std"]),
    )
    if not all(architecture.depths):
        raise ValueError("it lacks some of a ResNet's four stages")
    if (interpolation := processor["interpolation"]) not in ("bilinear", "bicubic"):
        raise ValueError(f"harjax has no {interpolation} interpolation")
    size = processor["input_size"][-1]
    return architecture, Framing(size, math.floor(size / processor["crop_pct"]) - size, True, interpolation)


def parameters(tensors: Mapping[str, np.ndarray], architecture: ResNetArchitecture) -> dict[str, Any]:
    def folded(convolution: str, norm: str) -> dict[str, np.ndarray]:
        scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + _NORM_EPSILON)
        kernel = tensors[f"{convolution}.weight"].transpose(2, 3, 1, 0) * scale
        return {"kernel": kernel, "bias": tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * scale}

    params: dict[str, Any] = {"stem": folded("conv1", "bn1")}
    names = [f"layer{stage}.{place}" for stage, depth in enumerate(architecture.depths, 1) for place in range(depth)]
    for number, name in enumerate(names, start=1):
        layers = (1, 2, 3) if architecture.bottleneck else (1, 2)
        block = params[f"block{number}"] = {f"conv{n}": folded(f"{name}.conv{n}", f"{name}.bn{n}") for n in layers}
        if f"{name}.downsample.0.weight" in tensors:
            block["shortcut"] = folded(f"{name}.downsample.0", f"{name}.downsample.1")
    if architecture.labels:
        params["classifier"] = {"kernel": tensors["fc.weight"].T, "bias": tensors["fc.bias"]}
    return params
