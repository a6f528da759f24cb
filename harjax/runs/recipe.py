"""A recipe picks the stages and their settings. Each stage owns and checks its own."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from harjax.classifiers import CascadeSettings, LogisticSettings, NeighbourSettings, ShallowSettings, SoftmaxSettings
from harjax.data.augment import Augmentation
from harjax.data.index import Stream, VideoInfo
from harjax.data.windows import Window
from harjax.errors import changed_values
from harjax.models import (
    CNN3DSettings,
    DualAttentionSettings,
    InBRwSASettings,
    MeanSettings,
    NoHeadSettings,
    RecurrentSettings,
)
from harjax.ops.backend import resolve_dtype
from harjax.pose.descriptor import DescriptorSettings, PoseFeatures, TrackSettings
from harjax.pose.estimator import PoseSettings
from harjax.silhouettes.settings import MotionHistorySettings, RectangleSettings, SilhouetteSettings
from harjax.storage import Record, Resumable
from harjax.training.settings import TrainSettings
from harjax.weights.backbone import Backbone
from harjax.weights.pretrained import PretrainedEncoder, PretrainedSettings


@dataclasses.dataclass(frozen=True)
class Absent:
    """A stage that a recipe does without."""

    kind: Literal["none"] = "none"


Encoder = DualAttentionSettings | InBRwSASettings | PretrainedSettings | PoseSettings | Absent
Features = Absent | MotionHistorySettings | RectangleSettings | DescriptorSettings | TrackSettings
Head = RecurrentSettings | MeanSettings | CNN3DSettings | NoHeadSettings
Classifier = SoftmaxSettings | LogisticSettings | ShallowSettings | NeighbourSettings | CascadeSettings

# The tables that choose their stage by `kind`.
KINDS: dict[str, dict[str, Any]] = {
    table: {stage.kind: stage for stage in get_args(choice)}
    for table, choice in (("encoder", Encoder), ("features", Features), ("head", Head), ("classifier", Classifier))
}


class Recipe(Record):
    model_config = ConfigDict(allow_inf_nan=False)

    name: str
    description: str = ""
    window: Window = Window()
    augment: Augmentation = Augmentation()
    encoder: Annotated[Encoder, Field(discriminator="kind")] = DualAttentionSettings()
    features: Annotated[Features, Field(discriminator="kind")] = Absent()
    head: Annotated[Head, Field(discriminator="kind")] = RecurrentSettings()
    classifier: Annotated[Classifier, Field(discriminator="kind")] = SoftmaxSettings()
    train: TrainSettings = TrainSettings()
    backbone: Backbone | None = None  # what a pretrained encoder's weights turned out to be; see `pinned`
    chosen_by: tuple[VideoInfo, ...] = ()  # the videos on which a search chose these settings
    has_old_defaults: bool = False  # whether it was first stored before format version 3

    @model_validator(mode="after")
    def _stages_meet(self) -> Self:
        if problem := next(itertools.chain(self._misfits(), self._idle_settings()), None):
            raise ValueError(problem)
        return self

    def _misfits(self) -> Iterator[str]:
        encoder, features, head, window = self.encoder, self.features, self.head, self.window
        if isinstance(encoder, DualAttentionSettings | InBRwSASettings):
            if window.size < encoder.smallest_frame:
                yield f"window.size must be at least {encoder.smallest_frame} for this encoder"
            if encoder.batch_norm and self.train.accumulate > 1:
                yield "train.accumulate would change the statistics of the encoder's batch norm"
        if isinstance(features, SilhouetteSettings):
            if not isinstance(encoder, Absent):
                yield f"features.kind={features.kind} is made from the frames themselves, so set encoder.kind=none"
            if window.size < 16 or window.size % 2:
                yield "window.size must be even and at least 16, as the side of the silhouette's crop"
        if isinstance(encoder, PoseSettings) != isinstance(features, PoseFeatures):
            yield "encoder.kind=pose and features.kind=pose_descriptor or tracks go only with each other"
        if isinstance(features, DescriptorSettings) and window.frames != 1:
            yield "the pose descriptor is one row for a whole clip, so window.frames must be 1"
        gives_pictures = isinstance(encoder, Absent) and isinstance(features, Absent | MotionHistorySettings)
        if gives_pictures != isinstance(head, CNN3DSettings):
            takes, given = ("a vector", "a picture") if gives_pictures else ("a picture", "a vector")
            stages = f"encoder.kind={encoder.kind} and features.kind={features.kind}"
            yield f"head.kind={head.kind} takes {takes} for each frame, and {stages} give {given}"
        if isinstance(head, CNN3DSettings) and min(window.frames, window.size) < head.shortest:
            yield f"window.frames and window.size must be at least {head.shortest} for this head"
        if not self.trains and self.trains_encoder:
            yield "an encoder trains through a head, so head.kind cannot be none"
        if not self.trains and isinstance(self.classifier, SoftmaxSettings):
            yield "with head.kind=none there is no softmax, so choose another classifier.kind"
        if self.train.batch_size < head.smallest_batch:
            yield f"train.batch_size must be at least {head.smallest_batch} for this head"

    def _idle_settings(self) -> Iterator[str]:
        """Those that these stages could not honour."""
        if self.is_frozen and self.augment != Augmentation():
            yield (
                "a frozen encoder sees each frame once, so it takes no augment.min_crop, augment.flip or "
                "augment.shift. Set encoder.train_blocks to fine-tune with them"
            )
        if not isinstance(self.features, Absent) and self.augment.min_crop < 1:
            yield "clip features are made once, from whole frames, so augment.min_crop must be 1"
        if self.augment.shift and self.window.sampling != "consecutive":
            yield "augment.shift needs window.sampling=consecutive"
        if isinstance(self.classifier, CascadeSettings) and self.classifier.select and self.column_groups is None:
            yield "classifier.select chooses among joints, so it needs features.kind=pose_descriptor and head.kind=none"
        has_gate = isinstance(self.classifier, NeighbourSettings) and self.classifier.velocity_gate
        if has_gate and not isinstance(self.features, SilhouetteSettings):
            yield "classifier.velocity_gate needs a silhouette's speed, from features.kind=motion_history or rectangles"

    @property
    def is_frozen(self) -> bool:
        """Whether it has a pretrained encoder, none of which trains."""
        return isinstance(self.encoder, PretrainedSettings) and not self.encoder.train_blocks

    @property
    def is_linear_probe(self) -> bool:
        """Whether its answers are a logistic regression's on frozen features, however its head trains."""
        return self.is_frozen and self.head.kind == "mean" and self.classifier.kind == "logistic"

    @property
    def trains_encoder(self) -> bool:
        return (
            isinstance(self.encoder, DualAttentionSettings | InBRwSASettings | PretrainedSettings)
            and not self.is_frozen
        )

    @property
    def trains(self) -> bool:
        """Whether it has a network to train, and not only a classifier to fit."""
        return not isinstance(self.head, NoHeadSettings)

    @property
    def streams(self) -> tuple[Stream, ...]:
        """What it reads of a video, best first. Empty for a network on pixels, which takes a dataset's main stream."""
        if isinstance(self.features, SilhouetteSettings):
            return ("masks", "frames") if self.features.use_masks else ("frames",)
        if isinstance(self.encoder, PoseSettings):
            return ("keypoints", "frames") if self.encoder.use_keypoints else ("frames",)
        return ()

    @property
    def column_groups(self) -> np.ndarray | None:
        """Which of the values that its classifier takes belong together, if that is known."""
        return self.features.groups if isinstance(self.features, DescriptorSettings) and not self.trains else None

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
        backbone = (next(filter(None, known), None) or Backbone.find(*wanted)).framed(self.encoder.centre_crop)
        window = dataclasses.replace(self.window, size=self.window.size or backbone.framing.size)
        PretrainedEncoder(self.encoder, backbone, resolve_dtype(self.train.dtype)).check(window.size)
        return self.model_copy(update={"backbone": backbone, "window": window})

    def with_flip(self, flip: bool) -> Self:
        return self.model_copy(update={"augment": dataclasses.replace(self.augment, flip=flip)})

    @property
    def settings(self) -> dict[str, Any]:
        """All that a user can set, under dotted keys."""
        tables = self.model_dump(mode="json", include={"window", "augment", *KINDS, "train"})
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


class RecipeWork(Resumable):
    """A run, a cross-validation or a search."""

    recipe: Recipe

    @classmethod
    def migrated(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        if version < 3:
            recipe = fields["recipe"]
            recipe["has_old_defaults"], recipe["window"]["remainder"] = True, "drop"
            if recipe["encoder"]["kind"] == "pretrained":
                recipe["encoder"]["centre_crop"] = True
        return fields
