"""A pretrained model's files: in a folder, in the hub's cache, or on the hub."""

import functools
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  lets NumPy read bfloat16 tensors
import numpy as np
from safetensors import SafetensorError, safe_open

from harjax.cache_folder import cache_folder
from harjax.errors import HarjaxError
from harjax.progress import note

_WHOLE, _SHARDS = "model.safetensors", "model-*-of-*.safetensors"
_PATTERNS = ["config.json", "preprocessor_config.json", _WHOLE, _SHARDS]


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    revision: str = ""  # the hub's commit

    @property
    def weights(self) -> list[Path]:
        return list(self.folder.glob(_WHOLE)) or sorted(self.folder.glob(_SHARDS))

    @property
    def is_complete(self) -> bool:
        """Other libraries leave a model in the hub's cache without the files that they did not need."""
        if not self.weights or not (self.folder / "config.json").is_file():
            return False
        return (self.folder / "preprocessor_config.json").is_file() or "pretrained_cfg" in self.config("config.json")

    @functools.cached_property
    def sha256(self) -> str:
        """Of the weights file, or of its shards end to end."""
        digest = hashlib.sha256()
        for path in self.weights:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()

    def config(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        if not path.is_file():
            raise HarjaxError(f"{self.folder} lacks {name}, which the model's page offers beside its weights.")
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise HarjaxError(f"{path} is not a JSON object: {error}.") from error

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(file.get_slice(name).get_shape()) for name, file in self._entries()}

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: file.get_tensor(name).astype(np.float32, copy=False) for name, file in self._entries()}

    def _entries(self) -> Iterator[tuple[str, Any]]:
        for path in self.weights:
            try:
                with safe_open(path, "numpy") as file:
                    yield from ((name, file) for name in file.keys())  # noqa: SIM118  it is no dict
            except SafetensorError as error:
                raise HarjaxError(f"{path} is damaged, or only partly downloaded: {error}.") from error


def copies(source: str, revision: str) -> Iterator[ModelFiles]:
    """Each copy of a model, nearest first. The network is touched only when the caller has passed over the others.

    `source` is a hub name, or the absolute path of a folder.
    """
    is_folder = Path(source).is_absolute()
    nearby = [*([Path(source)] if is_folder else []), folder_to_place(source)]
    yield from (files for files in map(ModelFiles, nearby) if files.weights)
    if not is_folder:
        yield from _from_hub(source, revision)


def folder_to_place(source: str) -> Path:
    """Where a user can put a model by hand."""
    return cache_folder() / "models" / (Path(source).name if Path(source).is_absolute() else source)


def _from_hub(name: str, revision: str) -> Iterator[ModelFiles]:
    from huggingface_hub import errors, snapshot_download

    def fetch(offline: bool) -> ModelFiles:
        path = snapshot_download(name, revision=revision or None, allow_patterns=_PATTERNS, local_files_only=offline)
        return ModelFiles(Path(path), revision=Path(path).name)

    try:
        files = fetch(offline=True)
    except errors.HFValidationError:
        raise HarjaxError(f"'{name}' is neither a folder nor the name of a model on the hub.") from None
    except OSError:  # not in the hub's cache, or only in part
        pass
    else:
        if files.is_complete:
            yield files
            return

    note(f"Downloading {name} from the Hugging Face hub.")
    try:
        files = fetch(offline=False)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        model = f"{name} at revision {revision}" if revision else name
        raise HarjaxError(f"There is no folder {name}, and the hub has no {model} that you may read.") from error
    except Exception as error:  # the client and its HTTP library raise many kinds
        raise HarjaxError(
            f"Cannot download {name} ({type(error).__name__}), and there is no copy here. On a machine with a network, "
            f"get model.safetensors, config.json and any preprocessor_config.json from "
            f"https://huggingface.co/{name}/tree/{revision or 'main'}, and put them in {folder_to_place(name)}"
        ) from error
    if not files.weights:
        raise HarjaxError(f"{name} has no model.safetensors. harjax reads no other kind of weights.")
    yield files
