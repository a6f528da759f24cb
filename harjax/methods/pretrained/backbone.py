"""A pretrained model, pinned by hash: all that a run records of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from harjax.errors import HarjaxError
from harjax.methods.pretrained import resnet, vit
from harjax.methods.pretrained.files import ModelFiles, copies, folder_to_place
from harjax.models.resnet import ResNetArchitecture
from harjax.models.vit import ViTArchitecture
from harjax.progress import note
from harjax.video.framing import Framing

_READERS: dict[str, Any] = {"vit": vit, "resnet": resnet}  # by the kind of architecture


@dataclass(frozen=True)
class Backbone:
    source: str  # a hub name, or the absolute path of a folder
    revision: str
    sha256: str
    framing: Framing  # as a run uses it
    architecture: Annotated[ViTArchitecture | ResNetArchitecture, Field(discriminator="kind")]
    published_framing: Framing | None = None  # as the model's files give it; None where that is `framing`

    @classmethod
    def find(cls, source: str, revision: str = "") -> "Backbone":
        files = next(copies(source, revision), None)
        if files is None:
            problem = "has no model.safetensors" if Path(source).is_dir() else "is not a folder"
            raise HarjaxError(f"{source} {problem}. encoder.weights takes a model's folder, or its name on the hub.")
        if revision and not files.revision:
            note(f"Using the copy in {files.folder}, which cannot be checked against revision {revision}.")
        config = files.config("config.json")
        kind = config.get("model_type") or config.get("architecture")
        reader = next((reader for reader in _READERS.values() if kind in reader.MODEL_TYPES), None)
        if reader is None:
            raise HarjaxError(f"{source} is a model of type {kind}. harjax reads ViT, DINOv2 and timm's plain ResNets.")
        with _explained(files):
            architecture, framing = reader.describe(files)
        return cls(source, files.revision, files.sha256, framing, architecture)

    @property
    def content(self) -> tuple[object, ...]:
        """Equal for the same model under any name."""
        return self.sha256, self.published_framing or self.framing, self.architecture

    @property
    def reader(self) -> Any:
        """The module that knows this architecture's files."""
        return _READERS[self.architecture.kind]

    def framed(self, centre_crop: bool) -> "Backbone":
        """With the crop that its files ask for, or else with the whole frame squeezed in."""
        published = self.published_framing or self.framing
        return replace(self, framing=published if centre_crop else published.uncropped(), published_framing=published)

    def parameters(self) -> dict[str, Any]:
        """From the first copy that has the right hash."""
        others = []
        for files in copies(self.source, self.revision):
            if files.sha256 == self.sha256:
                with _explained(files):
                    return self.reader.parameters(files.tensors(), self.architecture)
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
