"""Makes a stage of an ordinary Flax module, whose fields become its settings."""

import dataclasses
import inspect
import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from enum import Enum
from typing import Any, ClassVar, Self

import jax.numpy as jnp
from flax import linen as nn
from jax import Array
from jax.typing import DTypeLike
from pydantic import PydanticUserError
from pydantic_core import to_jsonable_python

from harjax.errors import HarjaxError
from harjax.models.layers import dense
from harjax.pipeline.stages import Encoder, Head, Stage, type_adapter

_CLASS_COUNTS = ("classes", "num_classes")  # a head's field of either name is given the number of classes


@dataclass(frozen=True)
class ModuleStage(Stage):
    """The settings are kept apart from the stage's own attributes, so that a field may have any name."""

    module: ClassVar[type[nn.Module]]
    schema: ClassVar[type]  # a dataclass of the fields that are settings
    values: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def around(cls, module: type[nn.Module]) -> type[Self]:
        parameters = inspect.signature(module.__call__).parameters if "__call__" in dir(module) else {}
        if "train" not in parameters and all(each.kind != each.VAR_KEYWORD for each in parameters.values()):
            raise HarjaxError(f"{module.__name__} must take a flag for training: def __call__(self, x, *, train).")
        supplied = ("parent", "name", "dtype", *(_CLASS_COUNTS if issubclass(cls, Head) else ()))
        fields = []
        for field in dataclasses.fields(module):
            default = field.default if field.default_factory is MISSING else field.default_factory()
            if field.name not in supplied and field.init and _is_setting(default):
                fields.append((field.name, field.type, dataclasses.field(default=_hashable(default))))
        if "kind" in (name for name, *_ in fields):
            raise HarjaxError(f"In a recipe, `kind` chooses the stage. Rename that field of {module.__name__}.")
        config = {"__pydantic_config__": {"allow_inf_nan": False, "extra": "forbid", "arbitrary_types_allowed": True}}
        schema = dataclasses.make_dataclass(module.__name__, fields, namespace=config, kw_only=True)
        schema.__module__ = module.__module__  # where the names in its annotations are
        return type(module.__name__, (cls,), {"module": module, "schema": schema, "__module__": module.__module__})

    @classmethod
    def keys(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls.schema)]

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        """A default is taken as it is, even if it does not fit its annotation, as `width: int = None` does not."""
        defaults = {field.name: field.default for field in dataclasses.fields(cls.schema)}
        stored = to_jsonable_python({name: value for name, value in defaults.items() if value is not MISSING})
        changed = {name: value for name, value in settings.items() if stored.get(name, MISSING) != value}
        try:
            values = type_adapter(cls.schema).validate_python(changed)
        except PydanticUserError as error:
            raise HarjaxError(f"The annotations of {cls.__name__} name a type that its module lacks.") from error
        return cls(tuple((name, _hashable(getattr(values, name))) for name in defaults))

    @property
    def settings(self) -> dict[str, Any]:
        return {"kind": self.kind, **to_jsonable_python(dict(self.values))}

    def _instance(self, **offered: Any) -> nn.Module:
        """It takes those of the `offered` values that it has fields for."""
        names = {field.name for field in dataclasses.fields(self.module)}
        return self.module(**dict(self.values), **{name: each for name, each in offered.items() if name in names})


class ModuleEncoder(ModuleStage, Encoder):
    def build(self, dtype: DTypeLike) -> nn.Module:
        return self._instance(dtype=dtype)


class ModuleHead(ModuleStage, Head):
    """A module with a field for the number of classes gives logits. Any other gives an embedding."""

    @property
    def output_layer(self) -> str | None:
        return None if any(field.name in _CLASS_COUNTS for field in dataclasses.fields(self.module)) else "classifier"

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        module = self._instance(dtype=dtype, **dict.fromkeys(_CLASS_COUNTS, classes))
        return WithOutputLayer(module, classes) if self.output_layer else module


class WithOutputLayer(nn.Module):
    """Gives the logits of a dense layer on `body`'s embedding, and that embedding."""

    body: nn.Module
    classes: int

    @nn.compact
    def __call__(self, rows: Array, *, train: bool = False) -> tuple[Array, Array]:
        embedding = self.body(rows, train=train)
        return dense(self.classes, "classifier")(embedding), embedding


def _is_setting(default: object) -> bool:
    """Whether a recipe could hold it. A function, an initialiser or a submodule keeps its default."""
    if isinstance(default, tuple | list):
        return all(map(_is_setting, default))
    is_number = isinstance(default, int | float) and math.isfinite(default)
    return is_number or default is MISSING or isinstance(default, str | Enum | None)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list | tuple) else value
