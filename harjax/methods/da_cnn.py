"""The dual-attention CNN of Ullah and Munir (2022), as an encoder."""

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from flax import linen as nn
from jax.typing import DTypeLike

from harjax.models.da_cnn import DualAttentionCNN, DualAttentionSettings
from harjax.pipeline.kinds import register_encoder
from harjax.pipeline.stages import Encoder, Spec
from harjax.pipeline.views import HeatMaps


@register_encoder("da_cnn")
class DualAttentionEncoder(DualAttentionSettings, Encoder):
    uses_tuned_kernels = True

    def output_spec(self, given: Spec) -> Spec:
        if given.shape[0] < (smallest := 2 ** len(self.widths)):
            raise ValueError(f"needs a window.size of at least {smallest}")
        return given.features(self.widths[-1])

    def build(self, dtype: DTypeLike) -> nn.Module:
        return DualAttentionCNN(self, dtype)

    def heat_maps(self, intermediates: Mapping[str, Any]) -> list[HeatMaps]:
        blocks = [intermediates.get(f"attention{number + 1}", {}) for number in range(len(self.widths))]
        maps = [
            HeatMaps(block["spatial_gate"][0][..., 0], f"Spatial gate {number}", shows_range=True)
            for number, block in enumerate(blocks, start=1)
            if "spatial_gate" in block
        ]
        if channels := [block["channel_gate"][0][:, 0, 0] for block in blocks if "channel_gate" in block]:
            widest = math.lcm(*self.widths)
            bands = jnp.stack([gate.repeat(widest // gate.shape[1], axis=1) for gate in channels], axis=1)
            maps.append(HeatMaps(bands, "Channel gates from 0 to 1, a band a stage", is_spatial=False))
        return maps
