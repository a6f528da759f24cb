"""The `[search]` table of a recipe: the swarm's size and the range of each key. Also a trial within it."""

import math
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from harjax.storage import Record


class Range(Record):
    """From `low` to `high`, or one of `choices`. A place in it is a number from 0 to 1."""

    model_config = ConfigDict(allow_inf_nan=False)

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: tuple[Any, ...] = ()

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.choices and self.low is None and self.high is None and not self.log:
            return self
        if self.choices or self.low is None or self.high is None:
            raise ValueError("needs either low and high, or choices")
        if self.low >= self.high:
            raise ValueError(f"needs low below high, not {self.low:g} and {self.high:g}")
        if self.log and self.low <= 0:
            raise ValueError("needs low above 0 to go with log")
        return self

    def value(self, place: float, whole: bool) -> Any:
        """A number has three figures, so that the winning recipe reads well and holds exactly what was tried."""
        if self.low is None or self.high is None:
            return self.choices[min(int(place * len(self.choices)), len(self.choices) - 1)]
        number = self.low * (self.high / self.low) ** place if self.log else self.low + (self.high - self.low) * place
        if whole:
            return min(max(round(number), math.ceil(self.low)), math.floor(self.high))
        figures = 3 + max(0, int(math.log10(max(-self.low, self.high) / (self.high - self.low))))
        return min(max(float(f"{number:.{figures}g}"), self.low), self.high)

    def place(self, value: Any) -> float:
        """That of the nearest value in the range."""
        if self.low is None or self.high is None:
            return ((self.choices.index(value) if value in self.choices else 0) + 0.5) / len(self.choices)
        value = min(max(value, self.low), self.high)
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


class Search(Record):
    particles: int = Field(10, gt=0)
    iterations: int = Field(10, gt=0)
    epochs: int = Field(0, ge=0)  # of a trial; 0 is the recipe's own
    seed: int = Field(0, ge=0)
    ranges: dict[str, Range]

    @property
    def trials(self) -> int:
        return self.particles * self.iterations


# For a recipe that declares none.
DEFAULT_RANGES = {
    "train.learning_rate": {"low": 1e-5, "high": 1e-1, "log": True},
    "train.momentum": {"low": 0.1, "high": 0.99},
}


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
