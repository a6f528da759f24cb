"""What a network on pixels looked at: any attention that its encoder offers, and Grad-CAM."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax import Array

from harjax.data.windows import spread
from harjax.inference.model import Model
from harjax.ops.backend import tuned_jit
from harjax.pipeline.views import HEIGHT, HeatMaps, Views, coloured, overlaid, sized, stretched
from harjax.video.clips import Clip

_LEAST_SIDE = 5  # of the maps that Grad-CAM reads; smaller ones say little of where


def network_views(model: Model, clip: Clip, label: int, count: int) -> Views:
    """Of frames that the clip is scored on. The colours are stretched over each row."""
    fixed = model.pipeline.fixed
    sampler, framing = fixed.frame_sampler, fixed.framing
    assert framing
    numbers = spread(sampler.count(len(clip)), math.ceil(count / sampler.window.frames))
    places = np.array([sampler.indices(len(clip), number) for number in numbers])
    wanted = sorted(set(places.ravel().tolist()))
    pictures = dict(zip(wanted, fixed.pictures(clip, "frames").read(wanted), strict=True))

    def look(variables: Any, window: Array) -> list[HeatMaps]:
        maps = attention(model, variables, window) + grad_cam(model, label, variables, window)
        return maps or _pixel_gradients(model, label, variables, window)

    compiled = tuned_jit(look, stock_groups=model.pipeline.stock_groups)
    found = [compiled(model.variables, np.stack([[framing(pictures[place]) for place in each]])) for each in places]

    frames, first_seen = np.unique(places, return_index=True)
    chosen = spread(len(frames), count)
    is_cropped = framing.keep_aspect or framing.margin
    shown = [(framing.at_size(HEIGHT) if is_cropped else sized)(pictures[frames[number]]) for number in chosen]
    rows = {"Frames": shown}
    for by_window in zip(*found, strict=True):
        maps = by_window[0]
        of_frame = np.arange(places.shape[1]) * len(maps.values) // places.shape[1]  # a 3D CNN has pooled them
        values = np.concatenate([np.asarray(each.values, np.float32)[of_frame] for each in by_window])
        values, size = values[first_seen[chosen]], shown[0].shape[1::-1]
        if maps.is_spatial:
            title = maps.title + f" ({values.min():.2f} to {values.max():.2f})" * maps.shows_range
            rows[title] = list(map(overlaid, shown, stretched(values)))
        else:
            rows[maps.title] = [cv2.resize(coloured(each), size, interpolation=cv2.INTER_NEAREST) for each in values]
    return Views(frames[chosen].tolist(), rows)


def attention(model: Model, variables: Any, window: Array) -> list[HeatMaps]:
    _, sown = model.module.apply(variables, window, mutable=["intermediates"])
    return model.run.recipe.encoder.heat_maps(sown.get("intermediates", {}).get("encoder", {}))


def grad_cam(model: Model, label: int, variables: Any, window: Array) -> list[HeatMaps]:
    """Selvaraju and others (2017), on the last layer whose maps are large enough, if the network has any maps."""
    target = _target(model, label)
    if not (shapes := jax.eval_shape(lambda: _layer_outputs(model, variables, window, target, {})[1])):
        return []
    name = max((name for name, shape in shapes.items() if shape.shape[-2] >= _LEAST_SIDE), default=0)
    of_nudge = jax.grad(lambda nudge: _layer_outputs(model, variables, window, target, {name: nudge}), has_aux=True)
    gradient, outputs = of_nudge(jnp.zeros_like(shapes[name]))
    maps, gradient = (each.astype(jnp.float32).reshape(-1, *each.shape[-3:]) for each in (outputs[name], gradient))
    heat = nn.relu((maps * gradient.mean((1, 2), keepdims=True)).sum(-1))
    return [
        HeatMaps(heat, "Grad-CAM of the likeliest class" if _has_logit(model) else "Where its features are strongest")
    ]


def _pixel_gradients(model: Model, label: int, variables: Any, window: Array) -> list[HeatMaps]:
    """Simonyan and others (2014), for a network that offers nothing better."""
    gradient = jax.grad(nn.apply(_target(model, label), model.module), 1)(variables, window.astype(jnp.float32))
    return [HeatMaps(jnp.abs(gradient[0]).max(-1), "How much each pixel moves the answer")]


def _has_logit(model: Model) -> bool:
    return model.run.recipe.trains or model.module.classifier is not None


def _target(model: Model, label: int) -> Callable[[Any, Array], Array]:
    """The class's logit. Where no logit answers, it is the embedding's squared length."""
    if _has_logit(model):
        return lambda module, window: module(window)[0, label]
    return lambda module, window: jnp.square(module.logits_and_embedding(window)[1]).sum()


def _layer_outputs(
    model: Model, variables: Any, window: Array, target: Callable[..., Array], nudges: dict[int, Array]
) -> tuple[Array, dict[int, Array]]:
    """The target, and each layer's maps by its number. Any nudge is added to them."""
    outputs: dict[int, Array] = {}

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        output, path = call(*args, **kwargs), context.module.path
        # A window's frames are square, so other arrays of this rank, such as tokens over time, are no maps.
        is_maps = len(shape := list(getattr(output, "shape", ()))) >= 4 and shape[-3] == shape[-2]
        if len(path) != 2 or context.method_name != "__call__" or not is_maps:
            return output
        outputs[number := len(outputs)] = output
        return output + nudges.get(number, 0)

    with nn.intercept_methods(intercept):
        return nn.apply(target, model.module)(variables, window), outputs
