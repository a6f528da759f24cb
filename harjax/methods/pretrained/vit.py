"""ViT and DINOv2, as the `transformers` library stores them."""

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from harjax.errors import HarjaxError
from harjax.methods.pretrained.files import ModelFiles
from harjax.models.vit import ViTArchitecture
from harjax.pipeline.views import HeatMaps
from harjax.video.framing import Framing

MODEL_TYPES = ("vit", "dinov2")
_FILTERS: dict[int, Any] = {2: "bilinear", 3: "bicubic"}  # by Pillow's numbers

# Each layer of a block, with the names that it may be stored under.
_BLOCK_LAYERS = {
    "attention_norm": ("layernorm_before", "norm1"),
    "query": ("attention.attention.query",),
    "key": ("attention.attention.key",),
    "value": ("attention.attention.value",),
    "mix": ("attention.output.dense",),
    "mlp_norm": ("layernorm_after", "norm2"),
    "widen": ("intermediate.dense", "mlp.weights_in", "mlp.fc1"),
    "narrow": ("output.dense", "mlp.weights_out", "mlp.fc2"),
}


def describe(files: ModelFiles) -> tuple[ViTArchitecture, Framing]:
    """Sizes come from the tensors. A config may leave out whatever equals its library's default."""
    config, processor = files.config("config.json"), files.config("preprocessor_config.json")
    if (activation := config.get("hidden_act", "gelu")) != "gelu":
        raise HarjaxError(f"{files.folder} uses the activation {activation}, and harjax's ViT has only gelu.")
    is_dinov2, shapes = config["model_type"] == "dinov2", _without_prefix(files.shapes())
    blocks = len({name.split(".")[2] for name in shapes if name.startswith("encoder.layer.")})
    if config.get("num_hidden_layers", blocks) != blocks:
        raise ValueError(f"config.json says {config['num_hidden_layers']} block(s), and the weights have {blocks}")
    width, _, patch, _ = shapes["embeddings.patch_embeddings.projection.weight"]
    scale = 1 / processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    mean, deviation = (processor["image_mean"], processor["image_std"]) if processor.get("do_normalize", 1) else (0, 1)
    architecture = ViTArchitecture(
        width=width,
        blocks=blocks,
        heads=config.get("num_attention_heads", 12),
        hidden=shapes[f"{_stored_name(shapes, 0, 'narrow')}.weight"][1],
        patch=patch,
        grid=round((shapes["embeddings.position_embeddings"][1] - 1) ** 0.5),
        epsilon=config.get("layer_norm_eps", 1e-6 if is_dinov2 else 1e-12),
        layer_scale=is_dinov2,
        swiglu=config.get("use_swiglu_ffn", False),
        # DINOv2's classifiers read more than the class token.
        labels=0 if is_dinov2 else shapes.get("classifier.weight", (0,))[0],
        pixel_mean=tuple(np.broadcast_to(np.multiply(mean, scale, dtype=float), 3).tolist()),
        pixel_deviation=tuple(np.broadcast_to(np.multiply(deviation, scale, dtype=float), 3).tolist()),
    )
    return architecture, _framing(processor, is_dinov2)


def _framing(processor: dict[str, Any], is_dinov2: bool) -> Framing:
    def side(size: int | dict[str, int]) -> int:
        return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]

    resized = processor["size"]
    size = side(processor["crop_size"] if processor.get("do_center_crop") else resized)
    keep_aspect = is_dinov2 if isinstance(resized, int) else "shortest_edge" in resized
    return Framing(size, side(resized) - size, keep_aspect, _FILTERS[processor.get("resample", 3 if is_dinov2 else 2)])


def parameters(tensors: Mapping[str, np.ndarray], architecture: ViTArchitecture) -> dict[str, Any]:
    tensors = _without_prefix(tensors)

    def layer(name: str) -> dict[str, np.ndarray]:
        weight = tensors[f"{name}.weight"]
        if weight.ndim == 1:
            return {"scale": weight, "bias": tensors[f"{name}.bias"]}
        kernel = np.moveaxis(weight, 1, -1).reshape(len(weight), -1).T  # a patch is read row by row, colours last
        return {"kernel": kernel, "bias": tensors.get(f"{name}.bias", np.zeros(len(weight), np.float32))}

    params: dict[str, Any] = {
        "embedding": {
            "patches": layer("embeddings.patch_embeddings.projection"),
            "class_token": tensors["embeddings.cls_token"][0, 0],
            "positions": tensors["embeddings.position_embeddings"][0],
        },
        "norm": layer("layernorm"),
    }
    for number in range(architecture.blocks):
        block: dict[str, Any] = {name: layer(_stored_name(tensors, number, name)) for name in _BLOCK_LAYERS}
        if architecture.layer_scale:
            block["attention_scale"] = tensors[f"encoder.layer.{number}.layer_scale1.lambda1"]
            block["mlp_scale"] = tensors[f"encoder.layer.{number}.layer_scale2.lambda1"]
        params[f"block{number + 1}"] = block
    if architecture.labels:
        params["classifier"] = layer("classifier")
    return params


def heat_maps(intermediates: Mapping[str, Any], architecture: ViTArchitecture) -> list[HeatMaps]:
    query, key = (each.astype(jnp.float32) for each in intermediates[f"block{architecture.blocks}"]["query_and_key"][0])
    scores = jnp.einsum("nhd,nkhd->nhk", query[:, 0], key, precision="highest")
    weights = nn.softmax(scores / math.sqrt(query.shape[-1])).mean(1)[:, 1:]
    # A few patches of plain background soak up much attention, and would leave the rest black.
    weights = jnp.minimum(weights, jnp.quantile(weights, 0.97, axis=1, keepdims=True))
    grid = weights.reshape(len(weights), math.isqrt(weights.shape[1]), -1)
    return [HeatMaps(grid, "The class token's attention in the last block")]


def _stored_name(tensors: Mapping[str, Any], block: int, layer: str) -> str:
    names = [f"encoder.layer.{block}.{name}" for name in _BLOCK_LAYERS[layer]]
    return next((name for name in names if f"{name}.weight" in tensors), names[0])


def _without_prefix(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name.removeprefix("vit.").removeprefix("dinov2."): tensor for name, tensor in tensors.items()}
