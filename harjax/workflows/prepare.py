"""Videos to a dataset of frame records."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harjax.data.index import Index, Plan, VideoInfo
from harjax.data.shards import remove_reports
from harjax.data.sources import SourceVideo
from harjax.data_builders import BUILDERS
from harjax.errors import HarjaxError, first_few, unknown_name
from harjax.process import usable_cores
from harjax.progress import note, progress_bar
from harjax.storage import claim
from harjax.video.decode import VideoError, open_video
from harjax.video.timing import commonest_rate, is_frame_rate

PathLike = str | os.PathLike[str]


def prepare(
    source: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    dataset: str | None = None,
    fps: float | None = None,
    short_side: int = 256,
) -> Index:
    """Decodes the videos under `source` once, into the TFDS dataset `out`. The same call again resumes.

    `dataset` names a known dataset; without it, each folder of `source` is a class. `fps` defaults to the
    videos' commonest frame rate, at most 30.
    """
    out = Path(out)
    sources = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    name = (dataset or "folders").lower()
    if name not in BUILDERS:
        raise unknown_name("dataset", name, BUILDERS)
    if fps is not None and not is_frame_rate(fps):
        raise HarjaxError(f"--fps must be above 0 and at most 1000, not {fps}.")
    if short_side < 16:
        raise HarjaxError(f"--short-side must be at least 16, not {short_side}.")
    builder = BUILDERS[name]
    # Sources that overlap name a file twice.
    videos = list({os.path.abspath(video.path): video for video in builder.list_videos(sources)}.values())  # noqa: PTH100
    infos, rates = _inspect_all(videos)
    plan = Plan(builder=builder.name, fps=fps or commonest_rate(rates), short_side=short_side, videos=infos)

    with claim(out, Plan.FILE):
        if (out / Plan.FILE).exists():
            _require_same(Plan.read(out), plan, out)
        else:
            plan.write(out)
        if (out / Index.FILE).exists():
            note(f"{out} is already prepared.")
        else:
            builder(plan, [video.path for video in videos], out).download_and_prepare()
        remove_reports(out)
    return Index.open(out)


def _inspect_all(videos: Sequence[SourceVideo]) -> tuple[tuple[VideoInfo, ...], list[float]]:
    """Each video with its content hash, and the frame rates of those that open."""
    infos, rates, errors = [], [], []
    with progress_bar("Reading", len(videos)) as advance, ThreadPoolExecutor(usable_cores()) as pool:
        for info, outcome in pool.map(_inspect, videos):
            infos.append(info)
            if isinstance(outcome, VideoError):
                errors.append(outcome)
            else:
                rates.append(outcome)
            advance()
    if not rates:
        raise HarjaxError(f"None of the {len(videos)} video file(s) can be used. {errors[0] if errors else ''}")
    return tuple(infos), rates


def _inspect(video: SourceVideo) -> tuple[VideoInfo, float | VideoError]:
    info = video.info
    if video.path.is_file() and os.access(video.path, os.R_OK):
        with video.path.open("rb") as file:
            info = info.model_copy(update={"sha256": hashlib.file_digest(file, "sha256").hexdigest()})
    try:
        with open_video(video.path) as opened:
            next(opened.frames())
            return info, opened.rate
    except VideoError as error:
        return info, error


def _require_same(old: Plan, new: Plan, out: Path) -> None:
    if old == new:
        return
    if old.builder != new.builder:
        difference = f"as {old.builder}, not {new.builder}"
    elif changed := sorted({video.name for video in set(old.videos) ^ set(new.videos)}):
        difference = f"from other videos (new, changed or gone: {first_few(changed)})"
    elif old.videos != new.videos:
        difference = "from the same sources in another order"
    else:
        difference = f"with --fps {old.fps:g} --short-side {old.short_side}"
    raise HarjaxError(f"{out} was prepared {difference}. Choose another --out, or delete it first.")
