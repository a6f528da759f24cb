"""`--from`: a new run that starts with another's weights."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from harjax.cache_folder import with_addresses
from harjax.data.protocols import Split
from harjax.data.records import Dataset
from harjax.errors import HarjaxError, changed_values, first_few
from harjax.inference.model import load
from harjax.models import CNN3DSettings
from harjax.models.network import OUTPUT_LAYER
from harjax.progress import note
from harjax.runs.leaks import find_copied_leak, find_leak, seen_signatures
from harjax.runs.recipe import Recipe
from harjax.runs.run import Parent

_ONLY_FOR_TRAINING = (
    "weights",
    "revision",
    "centre_crop",
    "train_blocks",
    "rate_share",
    "remat",
    "dropout",
    "use_masks",
    "use_keypoints",
)
_WINDOW_SHAPE = ("window.frames", "window.size")


class Donor:
    """A run whose weights another takes."""

    def __init__(self, path: Path) -> None:
        model = load(path)
        self.recipe, self._classes = model.run.recipe, model.classes
        self._weights = flatten_dict(jax.device_get(model.trained_variables))
        digest = hashlib.sha256()
        for place in sorted(self._weights):
            digest.update(self._weights[place].tobytes())
        self.record = Parent(path=with_addresses(str(path)), sha256=digest.hexdigest(), seen=model.run.seen)
        self.signatures = seen_signatures(model.run, path)

    def check(self, recipe: Recipe, split: Split, dataset: Dataset) -> None:
        """Refuses a run that would lose part of this one's encoder, gain nothing from it, or have no honest score."""
        path = self.record.path
        if not (self.recipe.trains and recipe.trains):
            idle = recipe.name if self.recipe.trains else "it"
            raise HarjaxError(
                f"Cannot start from {path}: {idle} trains no network, so there are no weights to pass on."
            )
        problems = self._differences(recipe, "encoder") + self._differences(recipe, "features")
        if (mine := self.recipe.backbone) and recipe.backbone and mine.content != recipe.backbone.content:
            problems.append(f"its pretrained weights were those of {mine.source} with SHA-256 {mine.sha256[:12]}")
        key = "encoder.train_blocks"
        if not problems and (blocks := self.recipe.settings.get(key, 0)) > recipe.settings.get(key, 0):
            problems.append(f"it fine-tuned {blocks} block(s), so {key} must be at least that")
        if not problems and not self.recipe.trains_encoder:
            problems = self._differences(recipe, "head")  # which is all that it learnt
        if not problems and isinstance(recipe.head, CNN3DSettings):  # its first dense layer fits one size of window
            problems = changed_values({key: self.recipe.settings[key] for key in _WINDOW_SHAPE}, recipe.settings)
        if problems:
            raise HarjaxError(f"Cannot start from {path}: {first_few(problems)}.")
        seen, fold = self.record.seen, (split.protocol, split.fold)
        leak = find_leak(seen, split.test, dataset.index, *fold)
        if leak := leak or find_copied_leak(seen, lambda: self.signatures, split.test, dataset, *fold):
            raise HarjaxError(
                f"Cannot start from {path}: on the test side of fold {split.fold}, {leak}. "
                "Test on other videos, or train with --all-data."
            )

    def give(self, variables: dict[str, Any], recipe: Recipe, classes: Sequence[str]) -> dict[str, Any]:
        """`variables` with this run's encoder, its head if that is the same, and its weights for the shared classes."""
        same_head = not self._differences(recipe, "head")
        shared = [name for name in classes if same_head and name in self._classes]
        weights = flatten_dict(variables)
        for place, old in self._weights.items():
            if place[:3] == OUTPUT_LAYER:
                weights[place] = np.array(weights[place])
                for name in shared:
                    weights[place][..., classes.index(name)] = old[..., self._classes.index(name)]
            elif place[1] == "encoder" or same_head:
                weights[place] = old
        taken = f"encoder and head, and {len(shared)} of the {len(classes)} classes" if same_head else "encoder"
        note(f"Starting from {self.record.path}: taking its {taken}. This is a new run, from step 0.")
        return unflatten_dict(weights)

    def _differences(self, recipe: Recipe, table: str) -> list[str]:
        mine = {key: value for key, value in self.recipe.settings.items() if key.startswith(f"{table}.")}
        mine = {key: value for key, value in mine.items() if key.partition(".")[2] not in _ONLY_FOR_TRAINING}
        return changed_values(mine, recipe.settings)
