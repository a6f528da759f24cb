"""Looks at a stage's code without running it, so that a fault shows when the recipe is read, and an edit later."""

import inspect
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

import jax
from flax import linen as nn
from jax import Array

from harjax.errors import HarjaxError
from harjax.parallel.mesh import AXIS
from harjax.training.step import initialise

EXAMPLES = 5  # in the traced batch


@dataclass(frozen=True)
class Trace:
    output: Any  # its shapes
    variables: dict[str, Any]  # their shapes
    program: str  # in StableHLO: its initialisation, and its calls in inference and in training

    @property
    def conv_groups(self) -> frozenset[int]:
        return frozenset(map(int, re.findall(r"feature_group_count = (\d+)", self.program)))


def trace(build: Callable[[], nn.Module], example: tuple[int, ...], name: str) -> Trace:
    """Initialises a module on float32 examples of that shape, and calls it for inference and for training."""

    def calls(key: Array, inputs: Array) -> Any:
        variables, rngs = initialise(module := build(), key, inputs), {"params": key, "dropout": key}
        training = module.apply(variables, inputs, train=True, rngs=rngs, mutable="batch_stats")[0]
        return variables, training, *(module.apply(variables, each, train=False) for each in (inputs, inputs[:1]))

    try:
        given = jax.ShapeDtypeStruct((2,), "uint32"), jax.ShapeDtypeStruct((EXAMPLES, *example), "float32")
        traced = jax.jit(jax.vmap(calls, None, None, AXIS, 1)).trace(*given)  # which binds the devices' axis
        variables, *outputs = traced.out_info
        shapes = [[(each.ndim, each.shape[1:]) for each in jax.tree.leaves(tree)] for tree in outputs]
        if not shapes[0] == shapes[1] == shapes[2]:
            raise TypeError("its outputs have other shapes in training, or for a batch of one")
        return Trace(outputs[1], variables, traced.lower().as_text())
    except Exception as error:  # whatever the user's code raises
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if not re.search(r"\b(jax|flax|harjax|numpy)/|^<string>", each.filename)]
        where = f" at line {own[-1].lineno} of {own[-1].filename}" if own else ""
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300].rstrip('.')}"
        raise HarjaxError(f"{name} fails{where}, on an input of shape {[EXAMPLES, *example]}. {cause}.") from error


def require_fit(module: nn.Module, variables: Any, size: int, problem: str) -> None:
    try:
        jax.eval_shape(module.apply, variables, jax.ShapeDtypeStruct((1, size, size, 3), "float32"))
    except Exception as error:  # Flax has a class of its own for each misfit
        raise HarjaxError(f"{problem}: {str(error).splitlines()[0][:200]}") from error


def bytecode(value: Any) -> Any:
    """That of a user's class, with its constants and defaults. It is the same after a move or a new comment."""
    if isinstance(value, type):
        own = [vars(each) for each in value.__mro__[:-1] if not each.__module__.startswith("harjax.")]
        names = [(members, name) for members in own for name in members if name == "__call__" or name[:2] != "__"]
        return [(name, bytecode(members[name])) for members, name in names]
    if inspect.isfunction(value := inspect.unwrap(getattr(value, "fget", value))):
        return bytecode((value.__code__, value.__defaults__, tuple((value.__kwdefaults__ or {}).items())))
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, bytecode(value.co_consts)
    if isinstance(value, tuple | list | frozenset):
        return sorted(map(repr, value)) if isinstance(value, frozenset) else list(map(bytecode, value))
    return value if isinstance(value, int | float | str) else None
