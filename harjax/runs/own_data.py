"""A run's dataset and videos, found again."""

from collections.abc import Sequence
from pathlib import Path

from harjax.buckets import local
from harjax.data.index import Index, SkippedVideo, StoredVideo, VideoInfo
from harjax.errors import HarjaxError
from harjax.runs.run import Run


def find_own_data(run: Run, directory: Path) -> Path:
    """Prefers a dataset that the run's descends from. One made anew in its place may still hold the videos."""
    places = (directory / run.data.relative_path, local(run.data.absolute_path))
    if datasets := [path for path in places if (path / Index.FILE).is_file()]:
        return max(datasets, key=lambda path: run.data.is_source(Index.read(path)))
    raise HarjaxError(
        f"The data that {directory} was trained on is no longer at {run.data.absolute_path}. Name it with --data."
    )


def find_videos(listed: Sequence[VideoInfo], index: Index) -> tuple[list[StoredVideo], list[SkippedVideo]]:
    """Those that are there, by content, and those that are not. They keep the names and labels that a run gave them."""
    stored = {video.content: video for video in index.videos}
    by_name = {(video.name, video.content): video for video in index.videos}
    found, missing = [], []
    for video in listed:
        if now := by_name.get((video.name, video.content)) or stored.get(video.content):
            found.append(now.model_copy(update={"name": video.name, "label": video.label}))
        else:
            missing.append(SkippedVideo(**video.model_dump(), reason="it has changed or left the dataset"))
    return found, missing
