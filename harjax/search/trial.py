"""What a search knows of one try."""

import math
from typing import Any

from harjax.storage import Record


class Trial(Record):
    settings: dict[str, Any]
    seconds: float
    error: float | None = None  # the share of validation videos that it got wrong
    loss: float | None = None  # their mean negative log probability
    failure: str | None = None  # why it has no score

    @property
    def cost(self) -> tuple[float, float]:
        """Few videos give many ties in the error, and the loss settles them."""
        return (math.inf, math.inf) if self.error is None or self.loss is None else (self.error, self.loss)

    def __str__(self) -> str:
        outcome = f"failed, as {self.failure}" if self.failure else f"error {self.error:.1%}, loss {self.loss:.3f}"
        return f"{', '.join(f'{key}={value}' for key, value in self.settings.items())}: {outcome}"
