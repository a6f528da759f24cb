"""The registries of stages. The shipped ones enter them just as a user's do."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, dataclass_transform

from flax import linen as nn

from harjax.errors import HarjaxError
from harjax.pipeline.modules import ModuleEncoder, ModuleHead, ModuleStage
from harjax.pipeline.stages import Classifier, Encoder, Features, Head, Scope, Stage
from harjax.registry import Registry, require_name

KINDS = {table: Registry(f"{table}.kind", "harjax.methods") for table in ("encoder", "features", "head", "classifier")}
Registered = TypeVar("Registered", bound=type)


@dataclass_transform(frozen_default=True)
def register_encoder(kind: str, *, scope: Scope | None = None) -> Callable[[Registered], Registered]:
    """Gives a class decorator that makes an encoder available to recipes as `encoder.kind`.

    The class is a Flax module, which is called as `module(x, train=train)` on float32 RGB from 0 to 255. Its fields are
    its settings, and a field `dtype` is given the compute type.

    Args:
        kind: The name that recipes and runs know it by.
        scope: "frame", the default, maps `[N, H, W, 3]` to `[N, F]`. "window" maps `[B, T, H, W, 3]` to `[B, F]` or
            `[B, steps, F]`.
    """
    if scope not in (None, "frame", "window"):
        raise HarjaxError(f'An encoder\'s scope is "frame", or "window" for one that sees motion, not {scope!r}.')
    return _registering(kind, Encoder, ModuleEncoder, **({"scope": scope} if scope else {}))


@dataclass_transform(frozen_default=True)
def register_features(kind: str) -> Callable[[Registered], Registered]:
    """Gives a class decorator that makes a subclass of `harjax.Features` available to recipes as `features.kind`."""
    return _registering(kind, Features)


@dataclass_transform(frozen_default=True)
def register_head(kind: str) -> Callable[[Registered], Registered]:
    """Gives a class decorator that makes a head available to recipes as `head.kind`.

    The class is a Flax module for which `module(x, train=train)` maps `[B, T, F]` to an embedding `[B, E]`.
    harjax adds the output layer, unless the module has a field `classes` and gives logits itself.
    """
    return _registering(kind, Head, ModuleHead)


@dataclass_transform(frozen_default=True)
def register_classifier(kind: str) -> Callable[[Registered], Registered]:
    """Gives a class decorator that makes a subclass of `harjax.Classifier` available as `classifier.kind`."""
    return _registering(kind, Classifier)


def stage_of(table: str, settings: Mapping[str, Any]) -> Stage:
    """The stage that a table of a recipe describes."""
    return KINDS[table][str(settings["kind"])].parse({key: each for key, each in settings.items() if key != "kind"})


def _registering(
    kind: str, base: type[Stage], wrapper: type[ModuleStage] | None = None, **declared: Any
) -> Callable[[Registered], Registered]:
    require_name(kind, f"register_{base.table}")

    def register(given: Registered) -> Registered:
        stage: Any = given
        if wrapper and isinstance(given, type) and issubclass(given, nn.Module):
            stage = wrapper.around(given)
            stage.__reduce__ = lambda self: (stage_of, (self.table, self.settings))  # hosts exchange their recipes
        elif not (isinstance(given, type) and issubclass(given, base)):
            wanted = "flax.linen.Module" if wrapper else f"harjax.{base.__name__}"
            raise HarjaxError(f"{base.table}.kind={kind} must be a subclass of {wanted}.")
        elif "__dataclass_fields__" not in vars(stage):
            dataclasses.dataclass(frozen=True)(stage)
        for name, value in {"kind": kind, "version": vars(stage).get("version"), **declared}.items():
            setattr(stage, name, value)
        KINDS[base.table].add(kind, stage)
        return given

    return register
