"""The tensors in a file of `torch.save`, read without PyTorch and without running anything that the file names."""

import collections
import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from harjax.errors import HarjaxError

_DAMAGE = (pickle.UnpicklingError, zipfile.BadZipFile, EOFError, LookupError, ValueError, TypeError, AttributeError)
_STORAGES = {"FloatStorage": "<f4", "HalfStorage": "<f2", "DoubleStorage": "<f8", "LongStorage": "<i8"}


@dataclass(frozen=True)
class _Tensor:
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Of all that a pickle may ask for, it gives a dictionary and its own stand-ins for a tensor."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="utf-8")
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _Tensor(storage, offset, tuple(shape), tuple(strides))
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module in ("torch", "torch.cuda") and name in _STORAGES:
            return _STORAGES[name]
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only plain tensors are read")

    def persistent_load(self, pid: Any) -> str:
        _, dtype, key, *_ = pid
        self.dtypes[key] = np.dtype(dtype)
        return key


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            tensors, storages = (_read_zip if is_zip else _read_stream)(file)
        return {name: _values(tensor, storages[tensor.storage]) for name, tensor in tensors.items()}
    except _DAMAGE as error:
        raise HarjaxError(f"Cannot read {path} as PyTorch weights: {error}.") from error


def _read_zip(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    """PyTorch 1.6 and later."""
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        reader = _Unpickler(archive.open(f"{folder}/data.pkl"))
        tensors = reader.load()
        return tensors, {k: np.frombuffer(archive.read(f"{folder}/data/{k}"), t) for k, t in reader.dtypes.items()}


def _read_stream(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    """Three pickles of preamble, the tensors, the order of their storages, and then each storage after its length."""
    for _ in range(3):
        _Unpickler(file).load()
    reader, storages = _Unpickler(file), {}
    tensors = reader.load()
    for key in _Unpickler(file).load():
        count = int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(count * reader.dtypes[key].itemsize), reader.dtypes[key])
    return tensors, storages


def _values(tensor: _Tensor, storage: np.ndarray) -> np.ndarray:
    """NumPy checks that the tensor lies inside its storage, unless that is empty."""
    if not storage.size and 0 not in tensor.shape:
        raise ValueError("the file is cut short")
    strides = [stride * storage.itemsize for stride in tensor.strides]
    view = np.ndarray(tensor.shape, storage.dtype, storage, tensor.offset * storage.itemsize, strides)
    return view.astype(np.float32)
