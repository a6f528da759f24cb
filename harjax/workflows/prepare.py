"""Videos to a dataset of frame records."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harjax.buckets import PathLike, local
from harjax.data.builder import remove_leftovers
from harjax.data.index import OWN_FOOTAGE, SHARD_PATTERN, Index, Plan
from harjax.data.planning import changes, make_plan
from harjax.data.records import Dataset
from harjax.data.shards import run_on_beam
from harjax.data.signatures import read_signatures
from harjax.data.sources import with_keypoints
from harjax.data.workers import run_locally
from harjax.data_builders import PUBLISHED
from harjax.data_builders.own import HarjaxOwn
from harjax.data_builders.registered import DATASETS, dataset_key
from harjax.errors import DamageError, HarjaxError
from harjax.progress import note
from harjax.reports.contact_sheet import CONTACT_SHEET, write_contact_sheet
from harjax.storage import claim
from harjax.video.timing import is_frame_rate


def prepare(
    source: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    dataset: str | None = None,
    fps: float | None = None,
    short_side: int = 256,
    root: PathLike | None = None,
    group_prefix: str | Sequence[str] | None = None,
    update: bool = False,
    beam: Sequence[str] | None = None,
) -> Index:
    """Decodes videos once, into a TFDS dataset of frame records. The same call again resumes.

    Args:
        source: One or more folders of class folders, or lists of videos. With `dataset`, wherever its files are.
        out: The dataset's directory.
        dataset: The name of a published dataset, or of one that `register_dataset` has added.
        fps: The frame rate to store. The default is the commonest among the videos, and at most 30.
        short_side: Larger frames are scaled down to this many pixels.
        root: The folder that the paths in a list start from.
        group_prefix: Goes before the names of a list's groups, to tell them from another's. One for all, or one each.
        update: Lets changed sources or options replace what `out` holds.
        beam: The options of an Apache Beam pipeline to decode on.

    Returns:
        The dataset's index, with its `videos`, `classes`, `skipped` videos and `fps`.
    """
    out = local(out)
    sources = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    name = OWN_FOOTAGE if dataset is None else dataset_key(dataset)
    registered: Any = None if dataset is None else DATASETS[name]
    if fps is not None and not is_frame_rate(fps):
        raise HarjaxError(f"--fps must be above 0 and at most 1000, not {fps}.")
    if short_side < 16:
        raise HarjaxError(f"--short-side must be at least 16, not {short_side}.")
    prefixes = [group_prefix] if isinstance(group_prefix, str) else group_prefix or []
    if dataset is not None and (root is not None or prefixes):
        raise HarjaxError("--root and --group-prefix are for your own lists, and do not go with --dataset.")

    if name in PUBLISHED:
        builder, listing = registered, registered.list_samples(sources)
    else:
        builder, listing = (
            HarjaxOwn,
            HarjaxOwn.list_samples(sources, Path(root) if root else None, prefixes, registered),
        )
    plan, recordings = make_plan(name, with_keypoints(listing), fps, short_side)
    plan = plan.model_copy(update={"is_custom": dataset is not None and name not in PUBLISHED})

    with claim(out, Index.FILE, Plan.FILE):
        if _needs_building(plan, out, update):
            plan.write(out)
            run_jobs = run_locally if beam is None else functools.partial(run_on_beam, options=beam)
            builder(plan, recordings, out, run_jobs).download_and_prepare()
        prepared = Dataset(out)
        # While the plan is there, the build has not been tidied up.
        if (out / Plan.FILE).exists() or not (out / CONTACT_SHEET).exists():
            write_contact_sheet(prepared, out / CONTACT_SHEET)
            remove_leftovers(out)
    return prepared.index_with_copies


def _needs_building(plan: Plan, out: Path, update: bool) -> bool:
    try:
        index = Index.read_if_there(out)
        earlier = index.plan if index else Plan.read_if_there(out)
    except DamageError as error:
        if not any(out.glob(SHARD_PATTERN)):  # so the file may well be someone else's
            raise HarjaxError(f"{out} already holds other files. Choose a new or empty folder.") from error
        if not update:
            raise DamageError(f"{error} Add --update to rebuild the dataset.") from error
        note(f"{error} Rebuilding the dataset.")
        plan.write(out)  # so that the directory is still known as a dataset
        (out / Index.FILE).unlink(missing_ok=True)
        return True
    if earlier is None:
        return True
    if not (differences := changes(earlier, plan)):
        if index is None:
            note(f"Resuming {out}.")
        elif damage := _damage_in(out):
            note(f"Repairing {out}: {damage}.")
        else:
            note(f"{out} is already prepared.")
            return False
        return True
    listed = "".join(f"\n  {difference}" for difference in differences)
    if not update:
        raise HarjaxError(
            f"{out} was prepared otherwise:{listed}\nAdd --update to rebuild it, or choose another --out."
        )
    note(f"Updating {out}:{listed}")
    return True


def _damage_in(out: Path) -> str | None:
    try:
        (dataset := Dataset(out)).verify()
    except DamageError as error:
        return str(error).partition(". Run its")[0]
    if dataset.index.knows_copies and read_signatures(out / dataset.index.signatures_file) is None:
        return f"{dataset.index.signatures_file} is missing or damaged"
    for name in ("dataset_info.json", "features.json"):
        try:
            json.loads((out / name).read_bytes())
        except (FileNotFoundError, ValueError):
            return f"{name} is missing or damaged"
    return None
