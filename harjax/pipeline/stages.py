"""The four sorts of stage. Each tells the pipeline all that it needs, so nothing asks which method it holds."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax.traverse_util import flatten_dict
from jax import Array
from jax.typing import DTypeLike
from pydantic import ConfigDict, TypeAdapter

from harjax.data.index import Stream
from harjax.errors import HarjaxError, changed_values
from harjax.parallel.device_map import DeviceMap, batch_sizes, frames_at_once
from harjax.pipeline.cache import Description, Encode
from harjax.pipeline.embeddings import Answer, Arrays, EmbeddedClip, TrainingSet
from harjax.pipeline.tracing import EXAMPLES, Trace, bytecode, trace
from harjax.pipeline.views import HeatMaps, Views
from harjax.video.clips import Clip
from harjax.video.framing import Framing

if TYPE_CHECKING:
    from harjax.pipeline.fixed import FixedStages

Scope = Literal["frame", "window", "clip"]
_TRACED_CLASSES = 7
type_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)


@dataclass(frozen=True)
class Spec:
    """What a stage takes or gives: a sequence of rows, each of which is a picture, a skeleton or a vector."""

    stream: Stream | Literal["features"]
    steps: int  # rows in a window
    shape: tuple[int, ...]  # of a row; it holds a 0 until pretrained weights have been found
    dtype: str
    rate: float  # rows a second
    has_speed: bool = False  # whether each clip comes with its actor's speed
    column_groups: tuple[int, ...] | None = None  # equal numbers mark the values that belong together

    def features(self, *shape: int, dtype: str = "float32", **more: Any) -> Spec:
        """The spec of features of that `shape` and `dtype` for each row."""
        more.setdefault("column_groups", None)
        return replace(self, stream="features", shape=tuple(np.ravel(shape).tolist()), dtype=dtype, **more)

    def require(self, row: str) -> None:
        """Refuses any other `row`: "a vector", or "a picture", which may be a frame or a map of features."""
        given = "a skeleton" if self.stream == "keypoints" else "a vector" if len(self.shape) == 1 else "a picture"
        if row != given:
            raise ValueError(f"takes {row} for each step, and this encoder.kind and features.kind give {given}")


class Stage:
    """A step of a pipeline. A subclass is a frozen dataclass, and its fields are its settings in a recipe."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False, extra="forbid", validate_default=True)

    table: ClassVar[str]  # of a recipe
    kind: ClassVar[str]  # the name that it is registered under
    scope: ClassVar[Scope]  # what it takes at a time
    # A stage that does not train is cached between runs only if it has one. Raise it whenever the outputs change.
    version: ClassVar[int | None] = None
    on_device: ClassVar[bool] = False  # whether it is all JAX, so that it can be exported
    is_absent: ClassVar[bool] = False  # whether it is a placeholder that does nothing
    warm_start_may_change: ClassVar[tuple[str, ...]] = ("dropout",)  # names of settings
    pinned_fields: ClassVar[tuple[str, ...]] = ()  # those of its fields that harjax fills, and that are no settings

    def output_spec(self, given: Spec) -> Spec:
        """What it gives. If it cannot take `given`, a `ValueError` says why, as "needs at least 8 frames"."""
        return given

    @property
    def trains(self) -> bool:
        """Whether gradient descent changes it."""
        return False

    @property
    def streams(self) -> tuple[Stream, ...]:
        """What it reads of a video if it comes first, best first. If empty, it takes a dataset's main stream."""
        return ()

    def framing(self, size: int) -> Framing | None:
        """How frames are resized for it if it comes first. With None, it takes them as they are."""
        return Framing(size)

    def cache_key(self, dtype: np.dtype) -> object:
        """All settings that its outputs depend on."""
        return self.settings, dtype.name if self.on_device else None

    def code(self, given: Spec) -> object:
        """What changes when a user edits their stage. It is None for a shipped stage."""
        return None if type(self).__module__.startswith("harjax.") else (self.version, bytecode(type(self)))

    def explain(self, stages: FixedStages, clip: Clip, stream: Stream, count: int) -> Views | None:
        """Pictures of what it saw in `count` of a clip's frames, if it can draw any."""
        return None

    @classmethod
    def keys(cls) -> list[str]:
        """The names of its settings."""
        return [each.name for each in fields(cls) if each.name not in cls.pinned_fields]  # type: ignore[arg-type]

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        """Checks and converts settings as TOML or JSON gives them."""
        return type_adapter(cls).validate_python(settings)

    @classmethod
    def overlay(cls, old: dict[str, Any], new: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Applies the `new` settings of a recipe in `folder`, under dotted keys, over those that it inherits."""
        return old | dict(new)

    @property
    def settings(self) -> dict[str, Any]:
        """Its kind and its settings, as JSON."""
        return {"kind": self.kind} | type_adapter(type(self)).dump_python(self, mode="json", include={*self.keys()})

    def differences(self, other: Stage, ignored: Collection[str] = ()) -> list[str]:
        mine = {key: value for key, value in self.settings.items() if key not in ignored}
        return [f"{self.table}.{change}" for change in changed_values(mine, other.settings)]

    def warm_start_problems(self, new: Stage) -> list[str]:
        """Why `new` cannot start from this stage's weights."""
        return self.differences(new, self.warm_start_may_change)

    def __str__(self) -> str:
        return f"{self.table}.kind={self.kind}"


class NetworkStage(Stage):
    """A stage that is a Flax module, called as `module(x, train=train)`."""

    on_device = True
    uses_tuned_kernels: ClassVar[bool] = False  # whether its layers are harjax's own, which suit every speed trick

    @property
    def trains(self) -> bool:
        return True

    def traced(self, given: Spec) -> Trace:
        """What a trace of its module shows."""
        return _traced(self, given.steps, given.shape)

    def code(self, given: Spec) -> object:
        return None if type(self).__module__.startswith("harjax.") else self.traced(given).program


class Encoder(NetworkStage):
    """Maps frames `[N, H, W, 3]` to `[N, F]`, or with the scope "window", `[B, T, H, W, 3]` to `[B, (steps,) F]`."""

    table, scope, pinned_fields = "encoder", "frame", ("backbone",)
    pretrained: ClassVar[bool] = False  # whether it starts from what `load` gives
    has_own_size: ClassVar[bool] = False  # whether its backbone gives `window.size` a default
    backbone: Any = None  # a record of its pretrained weights, which `pinned` finds and the run stores
    rate_share: float = 1.0  # of the head's learning rate

    def build(self, dtype: DTypeLike) -> nn.Module:
        """Its module, which should compute in `dtype`."""
        raise NotImplementedError

    def load(self, dtype: DTypeLike) -> dict[str, Any]:
        """Its module's pretrained variables."""
        raise NotImplementedError

    def is_frozen(self, layer: str) -> bool:
        """Whether a layer at the top of its pretrained parameters is left alone while the rest is fine-tuned."""
        return False

    def pinned(self, earlier: Sequence[Encoder]) -> Self:
        """With its `backbone` found, or taken from an `earlier` encoder that names the same weights."""
        return self

    def check_resolution(self, short_side: int) -> None:
        """May tell the user that the prepared frames are too small for it."""

    def output_spec(self, given: Spec) -> Spec:
        shape = list(getattr(self.traced(given).output, "shape", ()))
        if shape[:1] != [EXAMPLES] or not 2 <= len(shape) <= (3 if self.scope == "window" else 2):
            wanted = "[B, F] or [B, steps, F]" if self.scope == "window" else "[N, F]"
            raise ValueError(f"must give one array {wanted}, and for {EXAMPLES} {self.scope}s it gives {shape}")
        steps = given.steps if self.scope == "frame" else shape[1] if len(shape) == 3 else 1
        return given.features(shape[-1], steps=steps)

    def has_batch_norm(self, given: Spec) -> bool:
        return "batch_stats" in self.traced(given).variables

    def runner(self, dtype: DTypeLike, variables: dict[str, Any], live: bool = False) -> Encode:
        """Encodes a stream of frames or windows on all devices. A `live` one has one small batch size."""
        most = max(1, frames_at_once(self.pretrained) // (8 if self.scope == "window" else 1))
        sizes = [max(1, min(32, most // 2))] if live else batch_sizes(most)
        return DeviceMap(forward(self.build(dtype)), variables, sizes)

    def heat_maps(self, intermediates: Mapping[str, Any]) -> list[HeatMaps]:
        """What `explain` shows of the values that its module sows. By default, any maps named "attention"."""
        sown = flatten_dict(intermediates, sep="/").items()
        maps = [(path, values[0]) for path, values in sown if path.endswith("attention")]
        rank = 4 if self.scope == "window" else 3
        return [HeatMaps(m.reshape(-1, *m.shape[-2:]), path.capitalize()) for path, m in maps if np.ndim(m) == rank]


class Features(Stage):
    """Turns a whole clip into a sequence of rows, in NumPy, before anything trains."""

    table, scope = "features", "clip"

    def output_spec(self, given: Spec) -> Spec:
        """Declares the shape of a row, as `given.features(16)` does."""
        raise ValueError("must declare the shape of its rows, with a method output_spec")

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Maps all of a clip's frames, uint8 `[T, S, S, 3]`, or a frozen encoder's `[T, F]`, to `[steps, ...]`."""
        raise HarjaxError(f"{self} needs a method __call__(self, frames).")

    def describe(self, clip: Clip, given: Spec) -> Description:
        """For a stage that reads the clip itself. It raises `NoAnswerError` if the clip gives it nothing to go on."""
        return Description(self(np.stack(list(clip.read(range(len(clip)))))))

    def mirror(self, row: np.ndarray) -> np.ndarray:
        """The same row of the clip's mirror image. `augment.flip` needs it."""
        raise NotImplementedError

    @property
    def has_mirror(self) -> bool:
        return type(self).mirror is not Features.mirror


class Head(NetworkStage):
    """Maps a window's rows `[B, steps, ...]` to logits `[B, classes]`, and to the embedding that a classifier takes."""

    table, scope = "head", "window"
    learns_embedding: ClassVar[bool] = True  # False if training changes only its output layer

    def build(self, classes: int, dtype: DTypeLike = jnp.float32) -> nn.Module:
        """Its module, which gives the logits, or the pair of the logits and the embedding."""
        raise NotImplementedError

    @property
    def output_layer(self) -> str | None:
        """The name of the dense layer that gives the logits. Its bias starts at the classes' log frequencies."""
        return "classifier"

    @property
    def smallest_batch(self) -> int:
        return 1

    def output_spec(self, given: Spec) -> Spec:
        """That of its embedding, which is one row for a window."""
        if given.stream == "keypoints":
            given.require("a vector")
        if 0 in given.shape:
            return given.features(0, steps=1)
        outputs = self.traced(given).output
        shapes = [list(getattr(each, "shape", ())) for each in (outputs if isinstance(outputs, tuple) else [outputs])]
        if len(shapes) > 2 or shapes[0] != [EXAMPLES, _TRACED_CLASSES] or shapes[-1][:-1] != [EXAMPLES]:
            found = f"for {EXAMPLES} windows and {_TRACED_CLASSES} classes it gives {shapes[-1] or 'no array'}"
            raise ValueError(f"must give an embedding [B, E], or logits [B, classes], and {found}")
        return given.features(shapes[-1][1], steps=1)


class Classifier(Stage):
    """Is fitted to the head's embeddings once any network has trained, and then answers in the head's place."""

    table, scope = "classifier", "clip"
    averages_mirror: ClassVar[bool] = False  # whether it answers from a clip's mirror image too
    search_ranges: ClassVar[dict[str, Any]] = {}  # for `tune`, if nothing before it learns an embedding

    def fit(self, embeddings: np.ndarray, labels: np.ndarray, classes: int) -> Arrays:
        """Gives all that it learns from `embeddings` `[N, E]` and `labels` `[N]`, as a dictionary of arrays."""
        raise HarjaxError(f"{self} needs a method fit(self, embeddings, labels, classes).")

    def probabilities(self, arrays: Arrays, embeddings: np.ndarray, classes: int) -> np.ndarray:
        """Gives `[N, classes]`, from what `fit` gave."""
        raise HarjaxError(f"{self} needs a method probabilities(self, arrays, embeddings, classes).")

    def fit_clips(self, training: TrainingSet) -> Arrays:
        """For a classifier that needs to know which windows make up each clip."""
        arrays = self.fit(*training.stacked(), training.classes)
        named = arrays.items() if isinstance(arrays, dict) else ()
        numeric = [name for name, each in named if not isinstance(each, list) and np.asarray(each).dtype.kind in "biuf"]
        if not named or sum(str(name).isidentifier() for name in numeric) < len(named):
            raise HarjaxError(f"The fit of {self} must give a dictionary from plain names to numeric arrays.")
        return arrays

    def load(self, arrays: Arrays, classes: int) -> Answer:
        """Gives the function that answers for a clip."""

        def answer(clip: EmbeddedClip) -> np.ndarray:
            found = np.asarray(self.probabilities(arrays, clip.rows.copy(), classes))
            is_distribution = found.ndim == 2 and (found >= 0).all() and np.allclose(found.sum(1), 1, atol=1e-3)
            if found.shape != (len(clip.rows), classes) or not is_distribution:
                raise HarjaxError(f"{self} must give probabilities [{len(clip.rows)}, {classes}] whose rows sum to 1.")
            return found

        return answer

    def build(self, classes: int) -> nn.Module | None:
        """If it runs on the device, the module that gives its logits, with the fitted arrays as parameters."""
        return None


@functools.lru_cache(32)
def _traced(stage: Any, steps: int, shape: tuple[int, ...]) -> Trace:
    build = functools.partial(stage.build, _TRACED_CLASSES if isinstance(stage, Head) else jnp.float32)
    return trace(build, (steps, *shape) if stage.scope == "window" else shape, str(stage))


forget_traces = _traced.cache_clear  # before each piece of work, as a notebook may redefine what a module calls


def forward(module: nn.Module) -> Callable[[Any, Array], Any]:
    def apply(variables: Any, inputs: Array) -> Any:
        return jnp.asarray(module.apply(variables, inputs.astype(jnp.float32), train=False), jnp.float32)

    return apply
