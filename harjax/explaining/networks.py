"""What a network on pixels looked at: its own attention if it has any, and otherwise Grad-CAM."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.traverse_util import flatten_dict
from jax import Array

from harjax.data.windows import spread
from harjax.explaining.views import HEIGHT, Views, coloured, overlaid, sized, stretched
from harjax.features.inputs import as_learnt
from harjax.inference.model import Model
from harjax.models import DualAttentionCNN, VisionTransformer
from harjax.ops.backend import tuned_jit
from harjax.video.clips import Clip

_LEAST_SIDE = 5  # of the maps that Grad-CAM reads; smaller ones say little of where


def network_views(model: Model, clip: Clip, label: int, count: int) -> Views:
    """Of frames that the clip is scored on. The colours are stretched over each row."""
    stages, encoder = model.stages, model.module.encoder
    sampler, framing = stages.sampler, stages.framing
    numbers = spread(sampler.count(len(clip)), math.ceil(count / sampler.window.frames))
    places = np.array([sampler.indices(len(clip), number) for number in numbers])
    wanted = sorted(set(places.ravel().tolist()))
    pictures = dict(zip(wanted, as_learnt(clip, "frames", model.run.stream, stages.fps).read(wanted), strict=True))

    look: Callable[[Any, Array], dict[str, Array]] = _grad_cam(model, label)
    if isinstance(encoder, VisionTransformer):
        look = _class_attention(model, encoder)
    elif isinstance(encoder, DualAttentionCNN) and encoder.settings.attention != "none":
        look = _gates(model, look)
    compiled = tuned_jit(look)
    found = [compiled(model.variables, np.stack([[framing(pictures[place]) for place in each]])) for each in places]

    frames, first_seen = np.unique(places, return_index=True)
    chosen = spread(len(frames), count)
    is_cropped = framing.keep_aspect or framing.margin
    shown = [(framing.at_size(HEIGHT) if is_cropped else sized)(pictures[frames[number]]) for number in chosen]
    rows = {"Frames": shown}
    for title in sorted(found[0], key=lambda title: not title.startswith("Spatial")):
        values = np.concatenate([np.asarray(each[title], np.float32) for each in found])[first_seen[chosen]]
        if title.startswith("Channel"):
            size = shown[0].shape[1::-1]
            rows[title] = [cv2.resize(coloured(each), size, interpolation=cv2.INTER_NEAREST) for each in values]
        else:
            scale = f" ({values.min():.2f} to {values.max():.2f})" if "gate" in title else ""
            rows[title + scale] = list(map(overlaid, shown, stretched(values)))
    return Views(frames[chosen].tolist(), rows)


def _intermediates(model: Model, variables: Any, window: Array) -> dict[tuple[str, ...], Array]:
    _, state = model.module.apply(variables, window, capture_intermediates=True, mutable=["intermediates"])
    return {
        path[:-1]: outputs[0]
        for path, outputs in flatten_dict(state["intermediates"]).items()
        if path[-1] == "__call__"
    }


def _gates(
    model: Model, grad_cam: Callable[[Any, Array], dict[str, Array]]
) -> Callable[[Any, Array], dict[str, Array]]:
    def look(variables: Any, window: Array) -> dict[str, Array]:
        outputs = _intermediates(model, variables, window)
        rows = {
            f"Spatial gate {path[1][-1]}": nn.sigmoid(gate[..., 0])
            for path, gate in outputs.items()
            if path[-1:] == ("spatial",)
        }
        if channels := [gate[:, 0, 0] for path, gate in outputs.items() if path[-1:] == ("channel",)]:
            widest = math.lcm(*(gate.shape[1] for gate in channels))
            stripes = [gate.repeat(widest // gate.shape[1], axis=1) for gate in channels]
            rows["Channel gates from 0 to 1, a band a stage"] = jnp.stack(stripes, axis=1)
        return rows | grad_cam(variables, window)

    return look


def _class_attention(model: Model, encoder: VisionTransformer) -> Callable[[Any, Array], dict[str, Array]]:
    def look(variables: Any, window: Array) -> dict[str, Array]:
        outputs, shape = _intermediates(model, variables, window), encoder.architecture
        query, key = (outputs["encoder", f"block{shape.blocks}", name].astype(jnp.float32) for name in ("query", "key"))
        query, key = (each.reshape(*each.shape[:2], shape.heads, -1) for each in (query, key))
        scores = jnp.einsum("nhd,nkhd->nhk", query[:, 0], key, precision="highest")
        weights = nn.softmax(scores / math.sqrt(query.shape[-1])).mean(1)[:, 1:]
        # A few patches of plain background soak up much attention, and would leave the rest black.
        weights = jnp.minimum(weights, jnp.quantile(weights, 0.97, axis=1, keepdims=True))
        return {
            "The class token's attention in the last block": weights.reshape(
                len(weights), math.isqrt(weights.shape[1]), -1
            )
        }

    return look


def _grad_cam(model: Model, label: int) -> Callable[[Any, Array], dict[str, Array]]:
    """Selvaraju and others (2017). Where no logit answers, it shows what makes the embedding large."""
    has_logit = model.run.recipe.trains or model.module.classifier is not None

    def target(module: Any, window: Array) -> Array:
        return module(window)[0, label] if has_logit else jnp.square(module.logits_and_embedding(window)[1]).sum()

    def look(variables: Any, window: Array) -> dict[str, Array]:
        shapes = jax.eval_shape(lambda: _layer_outputs(model, variables, window, target, {})[1])
        name = max((name for name, shape in shapes.items() if shape.shape[-2] >= _LEAST_SIDE), default=0)
        of_nudge = jax.grad(lambda nudge: _layer_outputs(model, variables, window, target, {name: nudge}), has_aux=True)
        gradient, outputs = of_nudge(jnp.zeros_like(shapes[name]))
        maps, gradient = (each.astype(jnp.float32).reshape(-1, *each.shape[-3:]) for each in (outputs[name], gradient))
        heat = nn.relu((maps * gradient.mean((1, 2), keepdims=True)).sum(-1))
        frames = np.arange(window.shape[1]) * len(heat) // window.shape[1]  # a 3D CNN has pooled them
        return {"Grad-CAM of the likeliest class" if has_logit else "Where its features are strongest": heat[frames]}

    return look


def _layer_outputs(
    model: Model, variables: Any, window: Array, target: Callable[..., Array], nudges: dict[int, Array]
) -> tuple[Array, dict[int, Array]]:
    """The target, and each layer's maps by its number. Any nudge is added to them."""
    outputs: dict[int, Array] = {}

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        output, path = call(*args, **kwargs), context.module.path
        if len(path) != 2 or context.method_name != "__call__" or getattr(output, "ndim", 0) < 4:
            return output
        outputs[number := len(outputs)] = output
        return output + nudges.get(number, 0)

    with nn.intercept_methods(intercept):
        return nn.apply(target, model.module)(variables, window), outputs
