"""An encoder that starts from pretrained weights."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import jax
import numpy as np
from flax import linen as nn
from jax.typing import DTypeLike

from harjax.errors import require_positive
from harjax.methods.pretrained.backbone import Backbone
from harjax.pipeline.kinds import register_encoder
from harjax.pipeline.stages import Encoder, Spec, Stage
from harjax.pipeline.tracing import require_fit
from harjax.pipeline.views import HeatMaps
from harjax.video.framing import Framing


@register_encoder("pretrained")
class PretrainedEncoder(Encoder):
    version = 1
    pretrained = has_own_size = uses_tuned_kernels = True
    warm_start_may_change = ("centre_crop", "train_blocks", "rate_share", "remat")

    weights: str = "facebook/dinov2-small"
    revision: str = ""
    output: Literal["features", "logits"] = "features"
    centre_crop: bool = False  # as the model was published; it cuts the sides off a wide picture
    train_blocks: int = 0
    rate_share: float = 0.01  # of the head's learning rate
    remat: bool = True
    backbone: Backbone | None = None

    def __post_init__(self) -> None:
        require_positive(self, "rate_share")
        if self.train_blocks < 0:
            raise ValueError(f"train_blocks must be at least 0, not {self.train_blocks}")

    @classmethod
    def overlay(cls, old: dict[str, Any], new: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Other weights drop the old revision. A folder of weights is looked for from the recipe's own."""
        if not isinstance(weights := new.get("encoder.weights"), str | os.PathLike):
            return old | dict(new)
        path = folder / Path(weights).expanduser()
        is_path = path.is_dir() or os.fspath(weights).startswith((".", "~"))
        source = str(path.resolve()) if is_path else os.fspath(weights)
        return {**old, "encoder.revision": "", **new, "encoder.weights": source}

    @property
    def trains(self) -> bool:
        return self.train_blocks > 0

    @property
    def _found(self) -> Backbone:
        assert self.backbone, "the recipe must be pinned"
        return self.backbone

    def pinned(self, earlier: Sequence[Encoder]) -> Self:
        wanted, alike = (self.weights, self.revision), (e for e in (self, *earlier) if isinstance(e, PretrainedEncoder))
        known = (each.backbone for each in alike if (each.weights, each.revision) == wanted)
        backbone = next(filter(None, known), None) or Backbone.find(*wanted)
        return dataclasses.replace(self, backbone=backbone.framed(self.centre_crop))

    def output_spec(self, given: Spec) -> Spec:
        if self.backbone is None:
            return given.features(0)
        architecture, name = self.backbone.architecture, self.backbone.source
        if self.output == "logits" and not architecture.labels:
            raise ValueError(f"has no classifier in {name}, so it gives no logits. Set encoder.output=features")
        if self.train_blocks > architecture.blocks:
            raise ValueError(
                f"has {architecture.blocks} blocks in {name}, and encoder.train_blocks is {self.train_blocks}"
            )
        if given.shape[0] % architecture.patch:
            raise ValueError(f"needs a window.size that is a multiple of {architecture.patch}, not {given.shape[0]}")
        return given.features(architecture.labels if self.output == "logits" else architecture.width)

    def framing(self, size: int) -> Framing:
        return self._found.framing.at_size(size)

    def has_batch_norm(self, given: Spec) -> bool:
        return False  # a ResNet's is folded into its convolutions

    def cache_key(self, dtype: np.dtype) -> object:
        return self._found.sha256, self._found.architecture, self.output, dtype.name

    def differences(self, other: Stage, ignored: Collection[str] = ()) -> list[str]:
        """Weights count by what they hold, wherever they lie."""
        if not (isinstance(other, PretrainedEncoder) and (mine := self.backbone) and other.backbone):
            return super().differences(other, ignored)
        found = super().differences(other, (*ignored, "weights", "revision"))
        if mine.content != other.backbone.content:
            found.append(f"encoder.weights was {mine.source} with SHA-256 {mine.sha256[:12]}")
        return found

    def warm_start_problems(self, new: Stage) -> list[str]:
        if isinstance(new, PretrainedEncoder) and new.train_blocks < self.train_blocks:
            return [f"it fine-tuned {self.train_blocks} block(s), so encoder.train_blocks must be at least that"]
        return super().warm_start_problems(new)

    def build(self, dtype: DTypeLike) -> nn.Module:
        return self._found.architecture.build(dtype, self.output == "logits", self.train_blocks, self.remat)

    def heat_maps(self, intermediates: Mapping[str, Any]) -> list[HeatMaps]:
        return self._found.reader.heat_maps(intermediates, self._found.architecture) if intermediates else []

    def is_frozen(self, layer: str) -> bool:
        """Fine-tuning trains the last blocks, and all that follows them."""
        blocks = [f"block{self._found.architecture.blocks - back}" for back in range(self.train_blocks)]
        return not blocks or layer not in (*blocks, "norm", "classifier")

    def load(self, dtype: DTypeLike) -> dict[str, Any]:
        params, size = self._found.parameters(), self._found.framing.size
        if self.output != "logits":
            params.pop("classifier", None)
        problem = f"The weights of {self._found.source} do not fit its config.json"
        require_fit(self.build(dtype), {"params": params}, size, problem)

        def as_used(path: tuple[Any, ...], leaf: np.ndarray) -> np.ndarray:
            """A frozen kernel is cast once, here, and not again in every call."""
            is_cast = path[-1].key == "kernel" and path[0].key != "classifier" and self.is_frozen(path[0].key)
            return np.ascontiguousarray(leaf, dtype if is_cast else None)

        return {"params": jax.tree.map_with_path(as_used, params)}
