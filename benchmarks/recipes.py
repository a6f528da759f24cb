"""Recipes whose pretrained encoders have their real shapes and random weights, so that nothing is downloaded."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from benchmarks.networks import DINOV2_S
from harjax.methods.pretrained.backbone import Backbone
from harjax.methods.pretrained.encoder import PretrainedEncoder
from harjax.models import ResNetArchitecture, ViTArchitecture
from harjax.runs.recipe import Recipe
from harjax.runs.recipe_files import load_recipe
from harjax.training.step import variable_shapes
from harjax.video.framing import Framing

ARCHITECTURES: dict[str, ViTArchitecture | ResNetArchitecture] = {
    "facebook/dinov2-small": DINOV2_S,
    "google/vit-base-patch16-224": ViTArchitecture(),
    "timm/resnet18.a1_in1k": ResNetArchitecture(),
    "timm/resnet50.a1_in1k": ResNetArchitecture(depths=(3, 4, 6, 3), bottleneck=True),
    "timm/resnet101.a1_in1k": ResNetArchitecture(depths=(3, 4, 23, 3), bottleneck=True),
}


class _RandomBackbone(Backbone):
    def parameters(self) -> dict[str, Any]:
        module = self.architecture.build(np.float32, bool(self.architecture.labels), 0, False)
        return random_like(variable_shapes(module, (self.framing.size, self.framing.size, 3))["params"])


def offline_recipe(name: str, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Weights that no shipped recipe names are found as usual."""
    recipe = load_recipe(name, overrides)
    if isinstance(recipe.encoder, PretrainedEncoder) and (source := recipe.encoder.weights) in ARCHITECTURES:
        backbone = _RandomBackbone(source, "", "", Framing(224), ARCHITECTURES[source])
        recipe = recipe.model_copy(update={"encoder": replace(recipe.encoder, backbone=backbone)})
    return recipe.pinned()


def random_like(shapes: Any) -> Any:
    """Parameters at about the scale that a layer starts with. Compiling Flax's own initialisers would take longer."""
    rng = np.random.default_rng(0)

    def draw(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        name, noise = path[-1].key, rng.standard_normal(leaf.shape, np.float32)
        if leaf.ndim > 1:
            return noise * np.float32(np.prod(leaf.shape[:-1]) ** -0.5)
        return np.float32(name.endswith(("scale", "variance"))) + noise / 50

    return jax.tree.map_with_path(draw, shapes)
