"""An encoder that starts from pretrained weights."""

from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike

from harjax.errors import HarjaxError, require_positive
from harjax.weights.backbone import Backbone


@dataclass(frozen=True)
class PretrainedSettings:
    kind: Literal["pretrained"] = "pretrained"
    weights: str = "facebook/dinov2-small"
    revision: str = ""
    output: Literal["features", "logits"] = "features"
    centre_crop: bool = False  # as the model was published; it cuts the sides off a wide picture
    train_blocks: int = 0
    rate_share: float = 0.01  # of the head's learning rate
    remat: bool = True

    def __post_init__(self) -> None:
        require_positive(self, "rate_share")
        if self.train_blocks < 0:
            raise ValueError(f"train_blocks must be at least 0, not {self.train_blocks}")


@dataclass(frozen=True)
class PretrainedEncoder:
    settings: PretrainedSettings
    backbone: Backbone
    dtype: DTypeLike

    def check(self, size: int) -> None:
        architecture, name = self.backbone.architecture, self.backbone.source
        if self.settings.output == "logits" and not architecture.labels:
            raise HarjaxError(f"{name} has no classifier, so it gives no logits. Set encoder.output=features.")
        if self.settings.train_blocks > architecture.blocks:
            raise HarjaxError(
                f"encoder.train_blocks is {self.settings.train_blocks}, of {name}'s {architecture.blocks}."
            )
        if size % architecture.patch:
            raise HarjaxError(f"window.size must be a multiple of {architecture.patch} for {name}, not {size}.")

    @property
    def module(self) -> nn.Module:
        settings = self.settings
        logits = settings.output == "logits"
        return self.backbone.architecture.build(self.dtype, logits, settings.train_blocks, settings.remat)

    @property
    def width(self) -> int:
        architecture = self.backbone.architecture
        return architecture.labels if self.settings.output == "logits" else architecture.width

    @property
    def trained_layers(self) -> set[str]:
        """The last blocks, and all that follows them."""
        blocks = {f"block{self.backbone.architecture.blocks - back}" for back in range(self.settings.train_blocks)}
        return blocks and blocks | {"norm", "classifier"}

    def load(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The parameters that train, and the frozen ones."""
        params = self.backbone.parameters()
        if self.settings.output != "logits":
            params.pop("classifier", None)
        self._require_shapes(params)
        trained = {name: params.pop(name) for name in sorted(self.trained_layers & set(params))}
        return trained, jax.tree.map_with_path(self._as_used, params)

    def _as_used(self, path: tuple[Any, ...], leaf: np.ndarray) -> np.ndarray:
        """A frozen kernel is cast once, here, and not again in every call."""
        is_cast = path[-1].key == "kernel" and path[0].key != "classifier"
        return np.ascontiguousarray(leaf, self.dtype if is_cast else None)

    def _require_shapes(self, params: dict[str, Any]) -> None:
        size = self.backbone.framing.size
        try:
            jax.eval_shape(self.module.apply, {"params": params}, np.zeros((1, size, size, 3)))
        except Exception as error:  # Flax has a class of its own for each misfit
            cause = str(error).splitlines()[0][:200]
            raise HarjaxError(f"The weights of {self.backbone.source} do not fit its config.json: {cause}") from error
