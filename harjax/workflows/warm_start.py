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
from harjax.pipeline.pipeline import Pipeline
from harjax.progress import note
from harjax.runs.leaks import find_copied_leak, find_leak, seen_signatures
from harjax.runs.recipe import Recipe
from harjax.runs.run import Parent


class WarmStart:
    """A run whose weights another takes."""

    def __init__(self, path: Path) -> None:
        model = load(path)
        self.recipe, self._classes, self._output_layer = model.run.recipe, model.classes, model.pipeline.output_layer
        self._weights = flatten_dict(jax.device_get(model.trained_variables))
        digest = hashlib.sha256()
        for place in sorted(self._weights):
            digest.update(self._weights[place].tobytes())
        self.record = Parent(path=with_addresses(str(path)), sha256=digest.hexdigest(), seen=model.run.seen)
        self.signatures = seen_signatures(model.run, path)

    def check(self, recipe: Recipe, split: Split, dataset: Dataset) -> None:
        """Refuses a run that would lose part of this one's encoder, gain nothing from it, or have no honest score."""
        path, own = self.record.path, self.recipe
        if not (own.trains and recipe.trains):
            idle = recipe.name if own.trains else "it"
            raise HarjaxError(f"Cannot start from {path}: {idle} trains no network, so there are no weights to take.")
        problems = own.encoder.warm_start_problems(recipe.encoder) + own.features.warm_start_problems(recipe.features)
        if not problems and not own.encoder.trains:
            problems = self._head_problems(recipe, dataset.index.classes)  # as the head is all that it learnt
        if problems := problems or self._window_problems(recipe, dataset.index.classes):
            raise HarjaxError(f"Cannot start from {path}: {first_few(problems)}.")

        seen, fold = self.record.seen, (split.protocol, split.fold)
        leak = find_leak(seen, split.test, dataset.index, *fold)
        if leak := leak or find_copied_leak(seen, lambda: self.signatures, split.test, dataset, *fold):
            raise HarjaxError(
                f"Cannot start from {path}: on the test side of fold {split.fold}, {leak}. "
                "Test on other videos, or train with --all-data."
            )

    def apply(self, variables: dict[str, Any], recipe: Recipe, classes: Sequence[str]) -> dict[str, Any]:
        """`variables` with this run's encoder, its head if that is the same, and its weights for the shared classes."""
        same_head = not self._head_problems(recipe, classes)
        shared, weights = [name for name in classes if name in self._classes], flatten_dict(variables)
        for place, old in self._taken(same_head).items():
            if place[:3] == self._output_layer:
                weights[place] = np.array(weights[place])
                for name in shared:
                    weights[place][..., classes.index(name)] = old[..., self._classes.index(name)]
            else:
                weights[place] = old
        taken = f"encoder and head, and {len(shared)} of the {len(classes)} classes" if same_head else "encoder"
        note(f"Starting from {self.record.path}: taking its {taken}. This is a new run, from step 0.")
        return unflatten_dict(weights)

    def _taken(self, same_head: bool) -> dict[tuple[str, ...], np.ndarray]:
        return {place: each for place, each in self._weights.items() if same_head or place[1] == "encoder"}

    def _head_problems(self, recipe: Recipe, classes: Sequence[str]) -> list[str]:
        """Without a known output layer, a head cannot be fitted to other classes."""
        classes_differ = self._output_layer is None and tuple(classes) != self._classes
        return self.recipe.head.warm_start_problems(recipe.head) + ["it had other classes"] * classes_differ

    def _window_problems(self, recipe: Recipe, classes: Sequence[str]) -> list[str]:
        """Some layers, such as a dense one on flattened maps, fit only one size of window."""
        window = {key: self.recipe.settings[key] for key in ("window.frames", "window.size")}
        if not (changes := changed_values(window, recipe.settings)):
            return []
        shapes = flatten_dict(Pipeline(recipe, len(self._classes)).stored_shapes())
        taken = self._taken(not self._head_problems(recipe, classes)).items()
        return [] if all(place in shapes and shapes[place].shape == old.shape for place, old in taken) else changes
