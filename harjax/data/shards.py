"""Decodes videos into ArrayRecord shards, in parallel, resuming by shard."""

import itertools
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from array_record.python.array_record_module import ArrayRecordWriter

from harjax.data.index import Plan
from harjax.errors import HarjaxError
from harjax.process import usable_cores
from harjax.progress import progress_bar
from harjax.storage import Record, replacing
from harjax.video.decode import VideoError, open_video

SPLIT = "videos"
FRAMES_PER_RECORD = 32
JPEG_QUALITY = 90
_MAX_SHARDS = 256  # a reader keeps every shard open
_MIN_VIDEOS_PER_SHARD = 4
_SPOOL_BYTES = 32 << 20
_REPORTS = ".shards"

Serialize = Callable[[dict[str, Any]], bytes]


class Outcome(Record):
    frames: int = 0
    records: int = 0
    problem: str | None = None


class ShardReport(Record):
    outcomes: tuple[Outcome, ...]
    size: int

    @property
    def records(self) -> int:
        return sum(outcome.records for outcome in self.outcomes)


def write_shards(plan: Plan, paths: Sequence[Path], directory: Path, serialize: Serialize) -> list[ShardReport]:
    """Uses threads: decoding, resizing and JPEG encoding all release the GIL, and none can outlive a kill."""
    count = min(_MAX_SHARDS, max(1, len(paths) // _MIN_VIDEOS_PER_SHARD))
    (directory / _REPORTS).mkdir(exist_ok=True)
    with progress_bar("Decoding", len(paths)) as advance, ThreadPoolExecutor(usable_cores()) as pool:
        writer = _ShardWriter(plan, paths, directory, count, serialize, advance)
        try:
            return list(pool.map(writer.write, range(count)))
        finally:
            writer.cancelled.set()


def remove_reports(directory: Path) -> None:
    """The index holds all that they said."""
    shutil.rmtree(directory / _REPORTS, ignore_errors=True)


@dataclass
class _ShardWriter:
    plan: Plan
    paths: Sequence[Path]
    directory: Path
    count: int
    serialize: Serialize
    advance: Callable[[], None]
    cancelled: threading.Event = field(default_factory=threading.Event)

    def write(self, shard: int) -> ShardReport:
        path = self.directory / f"{self.plan.builder}-{SPLIT}.array_record-{shard:05d}-of-{self.count:05d}"
        report_path = self.directory / _REPORTS / f"{shard}.json"
        videos = range(len(self.paths) * shard // self.count, len(self.paths) * (shard + 1) // self.count)
        if report_path.exists() and path.exists():
            for _ in videos:
                self.advance()
            return ShardReport.model_validate_json(report_path.read_bytes())
        with replacing(path) as partial:
            try:
                with closing(ArrayRecordWriter(str(partial), "group_size:1,uncompressed")) as records:
                    outcomes = tuple(self._append(video, records) for video in videos)
            except RuntimeError as error:
                raise HarjaxError(f"Cannot write {path}: {error}") from error
        report = ShardReport(outcomes=outcomes, size=path.stat().st_size)
        with replacing(report_path) as partial:
            partial.write_text(report.model_dump_json(), encoding="utf-8")
        return report

    def _append(self, video: int, records: ArrayRecordWriter) -> Outcome:
        """Holds a video's records back until it has decoded to the end, so a damaged one leaves nothing."""
        info = self.plan.videos[video]
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(self.directory)) as spool:
            frames, sizes = 0, []
            try:
                for run in self._runs_of_jpegs(self.paths[video]):
                    example = {"video": info.name, "label": info.label, "start": frames, "frames": run}
                    sizes.append(spool.write(self.serialize(example)))
                    frames += len(run)
            except VideoError as error:
                return Outcome(problem=error.reason)
            finally:
                self.advance()
            spool.seek(0)
            for size in sizes:
                records.write(spool.read(size))
        return Outcome(frames=frames, records=len(sizes))

    def _runs_of_jpegs(self, path: Path) -> Iterator[np.ndarray]:
        with open_video(path, self.plan.short_side) as video:
            jpegs = (
                simplejpeg.encode_jpeg(video.picture(frame), JPEG_QUALITY, colorsubsampling="420")
                for frame in video.frames(self.plan.fps)
            )
            while run := list(itertools.islice(jpegs, FRAMES_PER_RECORD)):
                if self.cancelled.is_set():
                    raise CancelledError
                yield np.array(run, dtype=object)
