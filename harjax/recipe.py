"""A recipe picks the stages and their settings. Each stage owns and checks its own."""

import dataclasses
from typing import Annotated, Any, Self, get_args

from pydantic import ConfigDict, Field, model_validator

from harjax.classifiers import ShallowSettings, SoftmaxSettings
from harjax.data.augment import Augmentation
from harjax.data.index import VideoInfo
from harjax.data.windows import Window
from harjax.errors import changed_values
from harjax.models import DualAttentionSettings, InBRwSASettings, MeanSettings, RecurrentSettings
from harjax.ops.backend import resolve_dtype
from harjax.storage import Record
from harjax.training.settings import TrainSettings
from harjax.weights.backbone import Backbone
from harjax.weights.pretrained import PretrainedEncoder, PretrainedSettings

Encoder = DualAttentionSettings | InBRwSASettings | PretrainedSettings
Head = RecurrentSettings | MeanSettings
Classifier = SoftmaxSettings | ShallowSettings

# The tables that choose their stage by `kind`.
KINDS: dict[str, dict[str, Any]] = {
    table: {stage.kind: stage for stage in get_args(choice)}
    for table, choice in (("encoder", Encoder), ("head", Head), ("classifier", Classifier))
}


class Recipe(Record):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    description: str = ""
    window: Window = Window()
    augment: Augmentation = Augmentation()
    encoder: Annotated[Encoder, Field(discriminator="kind")] = DualAttentionSettings()
    head: Annotated[Head, Field(discriminator="kind")] = RecurrentSettings()
    classifier: Annotated[Classifier, Field(discriminator="kind")] = SoftmaxSettings()
    train: TrainSettings = TrainSettings()
    backbone: Backbone | None = None  # what a pretrained encoder's weights turned out to be; see `pinned`
    chosen_by: tuple[VideoInfo, ...] = ()  # the videos on which a search chose these settings

    @model_validator(mode="after")
    def _stages_meet(self) -> Self:
        if not isinstance(self.encoder, PretrainedSettings):
            if self.window.size < self.encoder.smallest_frame:
                raise ValueError(f"window.size must be at least {self.encoder.smallest_frame} for this encoder")
            if self.encoder.batch_norm and self.train.accumulate > 1:
                raise ValueError("train.accumulate would change the statistics of the encoder's batch norm")
        if self.is_frozen and self.augment != Augmentation():
            raise ValueError(
                "a frozen encoder sees each frame once, so it takes no augment.min_crop or augment.flip. "
                "Set encoder.train_blocks to fine-tune with them"
            )
        if self.train.batch_size < self.head.smallest_batch:
            raise ValueError(f"train.batch_size must be at least {self.head.smallest_batch} for this head")
        return self

    @property
    def is_frozen(self) -> bool:
        """Whether none of the encoder trains."""
        return isinstance(self.encoder, PretrainedSettings) and not self.encoder.train_blocks

    def pinned(self, *earlier: "Recipe") -> Self:
        """Finds and hashes the pretrained weights, unless an `earlier` recipe did so for the same name."""
        if not isinstance(self.encoder, PretrainedSettings):
            return self
        wanted = (self.encoder.weights, self.encoder.revision)
        recipes: list[Recipe] = [self, *earlier]
        known = (
            recipe.backbone
            for recipe in recipes
            if isinstance(recipe.encoder, PretrainedSettings)
            and (recipe.encoder.weights, recipe.encoder.revision) == wanted
        )
        backbone = next(filter(None, known), None) or Backbone.find(*wanted)
        window = dataclasses.replace(self.window, size=self.window.size or backbone.framing.size)
        PretrainedEncoder(self.encoder, backbone, resolve_dtype(self.train.dtype)).check(window.size)
        return self.model_copy(update={"backbone": backbone, "window": window})

    @property
    def settings(self) -> dict[str, Any]:
        """All that a user can set, under dotted keys."""
        tables = self.model_dump(mode="json", exclude={"name", "description", "backbone", "chosen_by"})
        return {f"{table}.{name}": value for table, values in tables.items() for name, value in values.items()}

    def differences(self, other: "Recipe") -> list[str]:
        """Pretrained weights count by what they hold, wherever they lie."""
        mine, theirs, found = self.settings, other.settings, []
        if self.backbone and other.backbone:
            del mine["encoder.weights"], mine["encoder.revision"]
            if self.backbone.content != other.backbone.content:
                found.append(f"encoder.weights was {self.backbone.source} with SHA-256 {self.backbone.sha256[:12]}")
        if self.chosen_by != other.chosen_by:
            found.append("its settings were chosen on other videos")
        return [*changed_values(mine, theirs), *found]
