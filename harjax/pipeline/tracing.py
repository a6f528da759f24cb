"""Looks at a stage's code without running it, so that a fault shows when the recipe is read, and an edit later."""

import functools
import inspect
import re
import traceback
from dataclasses import dataclass
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from harjax.errors import HarjaxError
from harjax.parallel.mesh import AXIS

EXAMPLES = 5  # in the traced batch


@dataclass(frozen=True)
class Trace:
    output: Any  # its shapes
    variables: dict[str, Any]  # their shapes
    groups: frozenset[int]  # the group counts of its convolutions
    program: str  # what it computes in training, as text


def trace(module: nn.Module, example: tuple[int, ...], name: str) -> Trace:
    """Initialises `module` on float32 examples of that shape, and calls it for training and for inference."""
    try:
        return _trace(module, (EXAMPLES, *example))
    except Exception as error:  # whatever the user's code raises
        frames = traceback.extract_tb(error.__traceback__)
        own = [each for each in frames if not re.search(r"\b(jax|flax|harjax|numpy)/|^<string>", each.filename)]
        where = f" at line {own[-1].lineno} of {own[-1].filename}" if own else ""
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:300].rstrip('.')}"
        raise HarjaxError(f"{name} fails{where}, on an input of shape {[EXAMPLES, *example]}. {cause}.") from error


@functools.lru_cache(32)
def _trace(module: nn.Module, shape: tuple[int, ...]) -> Trace:
    inputs, key = jax.ShapeDtypeStruct(shape, jnp.float32), jax.ShapeDtypeStruct((2,), jnp.uint32)
    variables = jax.eval_shape(functools.partial(module.init, train=False), key, inputs)
    output = jax.eval_shape(functools.partial(module.apply, train=False), variables, inputs)

    def training(variables: Any, inputs: Any, key: Any) -> Any:
        return module.apply(variables, inputs, train=True, rngs={"params": key, "dropout": key}, mutable="batch_stats")

    program = str(jax.make_jaxpr(training, axis_env=[(AXIS, 1)])(variables, inputs, key))
    groups = frozenset(map(int, re.findall(r"feature_group_count=(\d+)", program)))
    return Trace(output, variables, groups, re.sub(r" at 0x\w+| at \S+:\d+", "", program))


def bytecode(owner: type) -> list[Any]:
    """That of a class's own methods, without what changes when they merely move or get a comment."""

    def plain(value: Any) -> Any:
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, list(map(plain, value.co_consts))
        return sorted(map(repr, value)) if isinstance(value, frozenset) else value

    return [plain(each.__code__) for each in vars(owner).values() if inspect.isfunction(each)]
