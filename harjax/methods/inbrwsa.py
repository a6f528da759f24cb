"""InBRwSA, of Jadoon and others (2025), as an encoder."""

from flax import linen as nn
from jax.typing import DTypeLike

from harjax.models.inbrwsa import InBRwSA, InBRwSASettings
from harjax.pipeline.kinds import register_encoder
from harjax.pipeline.stages import Encoder, Spec


@register_encoder("inbrwsa")
class InBRwSAEncoder(InBRwSASettings, Encoder):
    uses_tuned_kernels = True

    def output_spec(self, given: Spec) -> Spec:
        if self.attention == "before_pooling" and given.shape[0] <= (one_place := 2 ** len(self.widths)):
            raise ValueError(f"needs a window.size of at least {one_place + 1}, to attend over more than one place")
        return given.features(self.widths[-1])

    def build(self, dtype: DTypeLike) -> nn.Module:
        return InBRwSA(self, dtype)
