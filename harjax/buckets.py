"""Directories in a bucket. harjax works on a copy in its cache, which it fetches first and publishes as it goes."""

import json
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from harjax.cache_folder import BUCKET, bucket_copies, cache_folder
from harjax.errors import HarjaxError
from harjax.process import usable_cores

PathLike = str | os.PathLike[str]  # a local path, or where a directory is meant, a bucket's
LOCK = ".lock"  # held in a directory by the job that writes to it

_ADDRESS = re.compile(BUCKET + r"(.+?)/*")
_DRIVERS = {"gs": "gcsfs", "s3": "s3fs", "az": "adlfs", "memory": "fsspec"}
_LEDGER = ".fetched.json"  # for each file, its version in the bucket and its stamp here, when the two were last equal
# Each of these says that the files before it are whole. A bucket has no rename, so order does that work.
_STEP_IS_WHOLE = "_CHECKPOINT_METADATA"
_LAST = (_STEP_IS_WHOLE, "index.json", "classifier.npz")
_FIRST = ("run.json", "plan.json", "crossval.json", "search.json")


def local(directory: PathLike) -> Path:
    """The directory itself, or for a bucket path its copy here, brought up to date."""
    if not (match := _ADDRESS.fullmatch(os.fspath(directory))):
        return Path(directory)
    if ".." in match[2].split("/"):
        raise HarjaxError(f"{directory}: a bucket path cannot hold '..'.")
    copy = bucket_copies() / match[1] / match[2]
    with _transferring(copy) as (files, root, ledger):
        if not _is_being_written(copy):  # else the copy is newer than the bucket
            _fetch(files, root, copy, ledger)
    return copy


def address_of(directory: Path) -> str | None:
    """The bucket path that a copy stands for."""
    if not directory.absolute().is_relative_to(bucket_copies()):
        return None
    scheme, *rest = directory.absolute().relative_to(bucket_copies()).parts
    return f"{scheme}://{'/'.join(rest)}"


def publish(directory: Path) -> None:
    """Sends a copy's changes to its bucket. Any other directory is left alone."""
    if not address_of(directory):
        return
    with _transferring(directory) as (files, root, ledger):
        here = _files_here(directory)
        changed = [name for name, stamp in here.items() if ledger.get(name, [None, None])[1] != stamp]
        for turn in (-1, 0, 1, 2, 3):
            names = [name for name in changed if _turn(name) == turn]
            with ThreadPoolExecutor(usable_cores()) as pool:
                list(pool.map(lambda name: files.put_file(str(directory / name), f"{root}/{name}"), names))
        for name in sorted(ledger.keys() - here.keys(), key=_turn, reverse=True):
            with suppress(FileNotFoundError):
                files.rm_file(f"{root}/{name}")
            del ledger[name]
        versions = _versions(files, root)
        ledger.update({name: [versions.get(name), here[name]] for name in changed})


def _fetch(files: Any, root: str, copy: Path, ledger: dict[str, Any]) -> None:
    """Files that were never published stay, so that the next publication sends them."""
    versions, here = _versions(files, root), _files_here(copy)
    steps = {name: re.match(r"(.*/)?checkpoints/\d+/", name) for name in versions}
    whole = [name for name, step in steps.items() if not step or step[0] + _STEP_IS_WHOLE in versions]
    stale = [name for name in whole if name not in here or ledger.get(name, [None])[0] != versions[name]]

    def get(name: str) -> None:
        partial = copy / f"{name}.partial"
        partial.parent.mkdir(parents=True, exist_ok=True)
        files.get_file(f"{root}/{name}", str(partial))
        partial.replace(copy / name)
        ledger[name] = [versions[name], _stamp(copy / name)]

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(get, stale))
    for name in ledger.keys() - set(whole):
        (copy / name).unlink(missing_ok=True)
        del ledger[name]
    for folder in sorted((path for path in copy.rglob("*") if path.is_dir()), reverse=True):
        if not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def _transferring(copy: Path) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    """The bucket's file system, the directory's path in it, and its part of the ledger, which is then saved."""
    import fsspec

    address = address_of(copy) or ""
    cache_folder().mkdir(0o700, parents=True, exist_ok=True)
    bucket_copies().mkdir(exist_ok=True)
    with FileLock(bucket_copies() / LOCK):
        path, prefix = bucket_copies() / _LEDGER, f"{address}/"
        entries = json.loads(path.read_bytes()) if path.exists() else {}
        ledger = {key.removeprefix(prefix): entries.pop(key) for key in list(entries) if key.startswith(prefix)}
        if not copy.exists():  # the copy was cleared, which deletes nothing in the bucket
            ledger.clear()
        try:
            file_system, root = fsspec.url_to_fs(address)
            yield file_system, root, ledger
        except ImportError:
            raise HarjaxError(f"{address} needs a driver: pip install {_DRIVERS[address.partition(':')[0]]}") from None
        except Exception as error:  # each driver raises kinds of its own
            raise HarjaxError(f"Cannot reach {address}: {type(error).__name__}: {error}") from error
        finally:
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(entries | {prefix + name: entry for name, entry in ledger.items()}))
            partial.replace(path)


def _versions(files: Any, root: str) -> dict[str, str]:
    files.invalidate_cache()
    listed = {name.removeprefix(f"{root}/"): facts for name, facts in files.find(root, detail=True).items()}
    marks = ("size", "etag", "ETag", "mtime", "created")
    return {name: str([facts.get(mark) for mark in marks]) for name, facts in listed.items() if _travels(name)}


def _files_here(copy: Path) -> dict[str, list[int]]:
    names = (path.relative_to(copy).as_posix() for path in copy.rglob("*") if path.is_file())
    return {name: _stamp(copy / name) for name in names if _travels(name)}


def _travels(name: str) -> bool:
    """Not locks, nor what is half written, nor a name that would lead out of the copy."""
    parts = PurePosixPath(name).parts
    is_passing = any(part in (LOCK, "..") or part.endswith((".partial", "-tmp")) for part in parts)
    return not is_passing and not name.startswith("/") and not name.endswith("/") and bool(name)


def _turn(name: str) -> int:
    last = PurePosixPath(name).name
    return -1 if last in _FIRST else _LAST.index(last) + 1 if last in _LAST else 0


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]


def _is_being_written(copy: Path) -> bool:
    try:
        for lock in copy.rglob(LOCK):
            with FileLock(lock).acquire(blocking=False):
                pass
    except Timeout:
        return True
    return False
