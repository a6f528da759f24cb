"""What a network on pixels looked at: any attention that its encoder offers, and Grad-CAM."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict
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

    def heat_maps(variables: Any, window: Array) -> list[HeatMaps]:
        maps = attention(model, variables, window) + grad_cam(model, label, variables, window)
        return maps or _pixel_gradients(model, label, variables, window)

    compiled = tuned_jit(heat_maps, stock_conv_groups=model.pipeline.stock_conv_groups)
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
    order: list[tuple[str, ...]] = []

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        output, layer = call(*args, **kwargs), context.module
        # Maps are square, as the frames are, and there is one for each frame or for the whole window.
        shape = list(getattr(output, "shape", ()))
        is_maps = len(shape) >= 4 and shape[-3] == shape[-2] and shape[0] in window.shape[:2]
        if is_maps and context.method_name == "__call__":
            order.append(layer.path)
            layer.sow("maps", "output", output)  # a collection passes through `nn.remat`, as a closure cannot
            return output + layer.get_variable("perturbations", "output", 0)
        return output

    def target(perturbations: dict[tuple[str, ...], Array]) -> tuple[Array, dict[tuple[str, ...], Any]]:
        given = {**variables, "perturbations": unflatten_dict({(*at, "output"): x for at, x in perturbations.items()})}
        with nn.intercept_methods(intercept):
            value, sown = nn.apply(_target(model, label), model.module, mutable="maps")(given, window)
        calls = flatten_dict(sown.get("maps", {}))
        return value, {path[:-1]: outputs[0] for path, outputs in calls.items() if len(outputs) == 1}

    shapes = jax.eval_shape(target, {})[1]
    outermost = min(map(len, shapes), default=0)
    if not (layers := [path for path in order if path in shapes and len(path) == outermost]):
        return []
    path = next((path for path in reversed(layers) if shapes[path].shape[-2] >= _LEAST_SIDE), layers[0])
    gradients, outputs = jax.grad(target, has_aux=True)({path: jnp.zeros_like(shapes[path])})
    maps, gradient = (x[path].astype(jnp.float32).reshape(-1, *x[path].shape[-3:]) for x in (outputs, gradients))
    heat = nn.relu((maps * gradient.mean((1, 2), keepdims=True)).sum(-1))
    title = "Grad-CAM of the likeliest class" if _has_logit(model) else "Where its features are strongest"
    return [HeatMaps(heat, title)]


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
