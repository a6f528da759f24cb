"""A choice of stages with their settings, checked to fit together."""

import dataclasses
import platform
from collections.abc import Iterator
from typing import Any, Self

import flax
import jax
from pydantic import ConfigDict, ValidationInfo, computed_field, field_serializer, field_validator, model_validator

from harjax.data.augment import Augmentation
from harjax.data.index import Stream
from harjax.data.windows import Window
from harjax.errors import HarjaxError, changed_values
from harjax.pipeline.absent import NoClassifier, NoFeatures
from harjax.pipeline.cache import digest
from harjax.pipeline.kinds import KINDS, stage_of
from harjax.pipeline.stages import Classifier, Encoder, Features, Head, Spec, Stage
from harjax.storage import Record
from harjax.training.settings import TrainSettings
from harjax.video.timing import DEFAULT_FPS


class PipelineConfig(Record):
    model_config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)

    window: Window = Window()
    augment: Augmentation = Augmentation()
    encoder: Encoder
    features: Features = NoFeatures()
    head: Head
    classifier: Classifier = NoClassifier()
    train: TrainSettings = TrainSettings()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def backbone(self) -> Any:
        """What a pretrained encoder's weights turned out to be. It is stored beside the encoder's settings."""
        return self.encoder.backbone

    @model_validator(mode="before")
    @classmethod
    def _give_backbone_to_encoder(cls, fields: Any) -> Any:
        if backbone := (fields := dict(fields)).pop("backbone", None):
            fields["encoder"] = {**fields["encoder"], "backbone": backbone}
        return fields

    @field_validator(*KINDS, mode="plain")
    @classmethod
    def _parse_stage(cls, settings: Any, about: ValidationInfo) -> Stage:
        return stage_of(str(about.field_name), settings)

    @field_serializer(*KINDS)
    def _dump_stage(self, stage: Stage) -> dict[str, Any]:
        return stage.settings

    @model_validator(mode="after")
    def _require_fit(self) -> Self:
        if problem := next(self._problems(), None):
            raise ValueError(problem)
        return self

    @property
    def stages(self) -> tuple[Encoder, Features, Head, Classifier]:
        return self.encoder, self.features, self.head, self.classifier

    def input_specs(self, fps: float = DEFAULT_FPS) -> dict[str, Spec]:
        """What each stage takes, by its table. A `ValueError` names the first that cannot take it."""
        spec, specs = Spec("frames", self.window.frames, self.window.shape[1:], "uint8", fps), {}
        for stage in self.stages:
            specs[stage.table] = spec
            try:
                if not isinstance(spec := stage.output_spec(spec), Spec):
                    raise ValueError("must return given.features(...) from output_spec")
            except ValueError as error:
                raise ValueError(f"{stage} {error}") from error
        return specs

    def _problems(self) -> Iterator[str]:
        encoder, features, head, augment, train = self.encoder, self.features, self.head, self.augment, self.train
        if not self.window.size and not encoder.has_own_size and self.first_stage.framing(1):
            yield "window.size must be above 0"
        specs = self.input_specs()
        if not features.is_absent and (encoder.trains or encoder.scope != "frame"):
            yield f"{features} is computed once, from frames or their frozen features, so set encoder.kind=none"
        if encoder.trains and train.accumulate > 1 and encoder.has_batch_norm(specs["encoder"]):
            yield "train.accumulate would change the statistics of the encoder's batch norm"
        if encoder.trains and not head.trains:
            yield "an encoder trains through a head, so head.kind cannot be none"
        if not head.trains and self.classifier.is_absent:
            yield "with head.kind=none there is no softmax, so choose another classifier.kind"
        if train.batch_size < head.smallest_batch:
            yield f"train.batch_size must be at least {head.smallest_batch} for this head"
        if self.is_frozen and features.is_absent and augment != Augmentation():
            yield (
                "a frozen encoder sees each frame once, so it takes no augment.min_crop, augment.flip or "
                "augment.shift. Set encoder.train_blocks to fine-tune with them"
            )
        if not features.is_absent and augment.min_crop < 1:
            yield "clip features are made once, from whole frames, so augment.min_crop must be 1"
        if augment.flip is True and not features.has_mirror:
            yield f"{features} has no method mirror, so augment.flip cannot be true"
        if augment.shift and self.window.sampling != "consecutive":
            yield "augment.shift needs window.sampling=consecutive"

    @property
    def first_stage(self) -> Stage:
        """The one that reads the footage."""
        return self.features if self.encoder.is_absent else self.encoder

    @property
    def is_frozen(self) -> bool:
        """Whether it has an encoder, none of which trains."""
        return not self.encoder.is_absent and not self.encoder.trains

    @property
    def trains(self) -> bool:
        """Whether it has a network to train, and not only a classifier to fit."""
        return self.head.trains

    @property
    def streams(self) -> tuple[Stream, ...]:
        """What it reads of a video, best first. Empty if it takes a dataset's main stream."""
        return self.first_stage.streams

    def pinned(self, *earlier: "PipelineConfig") -> Self:
        """Finds and hashes any pretrained weights, unless an `earlier` recipe did so for the same name."""
        if not (encoder := self.encoder.pinned([each.encoder for each in earlier])).backbone:
            return self
        window = dataclasses.replace(self.window, size=self.window.size or encoder.backbone.framing.size)
        pinned = self.model_copy(update={"encoder": encoder, "window": window})
        try:
            pinned.input_specs()
        except ValueError as error:
            raise HarjaxError(f"{error}.") from error
        return pinned

    def current_code(self) -> tuple[tuple[str, str], ...]:
        """A digest of each of a user's own stages. Its key names all else that changes how the same code compiles."""
        specs, versions = self.input_specs(), f"{platform.python_version()} {jax.__version__} {flax.__version__}"
        found = ((stage.table, stage.code(specs[stage.table])) for stage in self.stages)
        return tuple((f"{table} {versions} {jax.default_backend()}", digest(code)) for table, code in found if code)

    def with_flip(self, flip: bool) -> Self:
        return self.model_copy(update={"augment": dataclasses.replace(self.augment, flip=flip)})

    @property
    def settings(self) -> dict[str, Any]:
        """All that a user can set, under dotted keys."""
        tables = self.model_dump(mode="json", include=set(PipelineConfig.model_fields))
        return {f"{table}.{name}": value for table, values in tables.items() for name, value in values.items()}

    def differences(self, other: Self) -> list[str]:
        """How `other` differs, as "train.epochs was 5, not 6"."""
        plain = {key: value for key, value in self.settings.items() if key.partition(".")[0] not in KINDS}
        of_stages = (mine.differences(theirs) for mine, theirs in zip(self.stages, other.stages, strict=True))
        return [*(each for found in of_stages for each in found), *changed_values(plain, other.settings)]
