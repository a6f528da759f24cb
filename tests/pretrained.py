"""Small pretrained models with random weights, stored as the hub stores the real ones."""

import json

import numpy as np
from safetensors.numpy import save_file

WIDTH, PATCH, GRID, BLOCKS = 16, 8, 3, 2


def write_dinov2(folder, seed=0):
    rng, tensors = np.random.default_rng(seed), {}

    def layer(name, *shape):
        weight = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape) if len(shape) > 1 else np.ones(shape)
        tensors.update({f"{name}.weight": weight, f"{name}.bias": rng.normal(0, 0.1, shape[0])})

    tensors["embeddings.cls_token"] = rng.normal(0, 0.1, (1, 1, WIDTH))
    tensors["embeddings.position_embeddings"] = rng.normal(0, 0.1, (1, 1 + GRID**2, WIDTH))
    layer("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
    layer("layernorm", WIDTH)
    for block in (f"encoder.layer.{number}" for number in range(BLOCKS)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layer(f"{block}.attention.{name}", WIDTH, WIDTH)
        for number, shape in ((1, (2 * WIDTH, WIDTH)), (2, (WIDTH, 2 * WIDTH))):
            layer(f"{block}.norm{number}", WIDTH)
            layer(f"{block}.mlp.fc{number}", *shape)
            tensors[f"{block}.layer_scale{number}.lambda1"] = rng.uniform(0.5, 1, WIDTH)

    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: np.float32(tensor) for name, tensor in tensors.items()}, folder / "model.safetensors")
    config = {"model_type": "dinov2", "num_hidden_layers": BLOCKS, "num_attention_heads": 2}
    processor = {"size": {"shortest_edge": 20}, "do_center_crop": True, "crop_size": {"height": 16, "width": 16}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps({**processor, "image_mean": 0.4, "image_std": 0.2}))
    return folder


def write_resnet(folder):
    rng, tensors = np.random.default_rng(0), {}

    def layer(convolution, norm, *shape):
        tensors[f"{convolution}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        for name in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm}.{name}"] = rng.uniform(0.5, 1, shape[0])

    layer("conv1", "bn1", 4, 3, 7, 7)
    for stage, (before, width) in enumerate([(4, 4), (4, 8), (8, 16), (16, 32)], start=1):
        for number, taken in ((1, before), (2, width)):
            layer(f"layer{stage}.0.conv{number}", f"layer{stage}.0.bn{number}", width, taken, 3, 3)
        if stage > 1:
            layer(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", width, before, 1, 1)
    save_file({name: np.float32(tensor) for name, tensor in tensors.items()}, folder / "model.safetensors")
    processor = {"input_size": [3, 32, 32], "crop_pct": 0.9, "interpolation": "bicubic", "mean": [0.4] * 3}
    config = {"architecture": "resnet18", "pretrained_cfg": {**processor, "std": [0.2] * 3}}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def quick(weights, **more):
    """Overrides for a pretrained recipe. `train__epochs` stands for `train.epochs`."""
    settings = {"encoder.weights": str(weights), "train.epochs": 10, "train.batch_size": 4, "train.dtype": "float32"}
    return {**settings, "train.learning_rate": 0.02, **{key.replace("__", "."): value for key, value in more.items()}}
