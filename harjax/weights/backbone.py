"""A pretrained model, pinned by hash: all that a run records of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harjax.errors import HarjaxError
from harjax.models.vit import ViTArchitecture
from harjax.video.framing import Framing
from harjax.weights import vit
from harjax.weights.files import ModelFiles, copies, folder_to_place


@dataclass(frozen=True)
class Backbone:
    source: str  # a hub name, or the absolute path of a folder
    revision: str
    sha256: str
    framing: Framing
    architecture: ViTArchitecture

    @classmethod
    def find(cls, source: str, revision: str = "") -> "Backbone":
        files = next(copies(source, revision), None)
        if files is None:
            problem = "has no model.safetensors" if Path(source).is_dir() else "is not a folder"
            raise HarjaxError(f"{source} {problem}. encoder.weights takes a model's folder, or its name on the hub.")
        if (kind := files.config("config.json").get("model_type")) not in vit.MODEL_TYPES:
            raise HarjaxError(f"{source} is a model of type {kind}. harjax reads ViT and DINOv2.")
        with _explained(files):
            architecture, framing = vit.describe(files)
        return cls(source, files.revision, files.sha256, framing, architecture)

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for the same model under any name."""
        return self.sha256, self.framing, self.architecture

    def parameters(self) -> dict[str, Any]:
        """From the first copy that has the right hash."""
        others = []
        for files in copies(self.source, self.revision):
            if files.sha256 == self.sha256:
                with _explained(files):
                    return vit.parameters(files.tensors(), self.architecture)
            others.append(f"{files.folder} holds other weights. ")
        raise HarjaxError(
            f"This run needs the weights that it found at {self.source}, with SHA-256 {self.sha256}. {''.join(others)}"
            f"Put that model.safetensors in {folder_to_place(self.source)}"
        )


@contextmanager
def _explained(files: ModelFiles) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise HarjaxError(f"Cannot read the model in {files.folder}: {problem}.") from error
