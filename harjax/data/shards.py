"""Writes ArrayRecord shards. Each is a job of its own, which any worker can do and none need do twice."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from array_record.python.array_record_module import ArrayRecordWriter
from pydantic import ConfigDict

from harjax.data.codec import FRAMES_PER_RECORD, encode_record
from harjax.data.cutting import Recording, SpooledStream
from harjax.data.index import SkippedVideo, StoredVideo, Stream
from harjax.data.signatures import NO_PICTURES, Signature
from harjax.errors import HarjaxError
from harjax.storage import Record, replacing

_SPOOL_BYTES = 32 << 20
_WRITER_OPTIONS = "group_size:1,uncompressed"


class ShardReport(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    videos: list[StoredVideo]
    skipped: list[SkippedVideo]
    records: int
    signatures: dict[str, bytes]


@dataclass(frozen=True)
class ShardJob:
    number: int
    path: Path
    recordings: Sequence[Recording]
    fps: float
    short_side: int

    @property
    def size(self) -> int:
        return sum(len(recording.videos) for recording in self.recordings)

    @property
    def is_done(self) -> bool:
        try:
            self.report()
        except (OSError, ValueError):
            return False
        return self.path.exists()

    @property
    def _report_path(self) -> Path:
        return self.path.with_name(f"{self.path.name}.json")

    def report(self) -> ShardReport:
        return ShardReport.model_validate_json(self._report_path.read_bytes())

    def run(self, on_video: Callable[[], None] = lambda: None) -> None:
        stored, skipped, count, signatures = [], [], 0, dict[str, bytes]()
        with replacing(self.path) as partial:
            try:
                with closing(ArrayRecordWriter(str(partial), _WRITER_OPTIONS)) as writer:
                    for recording in self.recordings:
                        for video, records in self._cut(recording, signatures):
                            if isinstance(video, SkippedVideo):
                                skipped.append(video)
                            else:
                                stored.append(video.model_copy(update={"first_record": count}))
                            for record in records:
                                writer.write(record)
                                count += 1
                            on_video()
            except RuntimeError as error:
                raise HarjaxError(f"Cannot write {self.path}: {error}") from error
        report = ShardReport(videos=stored, skipped=skipped, records=count, signatures=signatures)
        with replacing(self._report_path) as partial:
            partial.write_bytes(report.model_dump_json().encode())

    def _cut(
        self, recording: Recording, signatures: dict[str, bytes]
    ) -> Iterator[tuple[StoredVideo | SkippedVideo, Iterable[bytes]]]:
        """Each video of a recording, with its records. It adds their `signatures`."""
        with tempfile.SpooledTemporaryFile(_SPOOL_BYTES, dir=str(self.path.parent)) as spool:
            streams = {name: SpooledStream(spool, self.fps) for name in recording.streams}
            spans = [video.span for video in recording.videos]
            for name, footage in recording.streams.items():
                streams[name].decode(name, footage, spans, self.short_side)
            for video, origin in zip(recording.videos, recording.origins, strict=True):
                cuts = {name: stream.cut(video.span) for name, stream in streams.items()}
                numbers = {name: cut.rows for name, cut in cuts.items() if cut.rows}
                problem = "; ".join(dict.fromkeys(cut.problem for cut in cuts.values() if cut.problem))
                if not numbers:
                    yield SkippedVideo(**video.model_dump(), reason=f"{problem} ({origin})" if origin else problem), ()
                    continue
                stored = StoredVideo(
                    **video.model_dump(),
                    lengths={name: len(cut) for name, cut in numbers.items()},
                    checksums={name: streams[name].checksum(cut) for name, cut in numbers.items()},
                    source_fps=streams[next(iter(numbers))].rate,
                    shard=self.number,
                    first_record=0,
                    problem=problem or None,
                )
                signature = NO_PICTURES
                if shown := stored.pictures:
                    signature = Signature.of(streams[shown].sketches(numbers[shown]), self.fps, stored.checksums[shown])
                signatures[stored.content_key] = signature.to_bytes()
                yield stored, _records(stored, streams, numbers)


def _records(video: StoredVideo, streams: dict[Stream, SpooledStream], numbers: dict[Stream, range]) -> Iterator[bytes]:
    for start in range(0, max(video.lengths.values()), FRAMES_PER_RECORD):
        run = slice(start, start + FRAMES_PER_RECORD)
        yield encode_record(video, start, {name: [*map(streams[name].image, numbers[name][run])] for name in numbers})


def run_on_beam(jobs: Sequence[ShardJob], options: Sequence[str]) -> None:
    """Workers need harjax, and the sources and the output at the same paths as here."""
    try:
        import apache_beam as beam
    except ImportError:
        raise HarjaxError("--beam needs Apache Beam. In harjax's folder, run: pip install '.[beam]'") from None
    pipeline_options = beam.options.pipeline_options.PipelineOptions(list(options))
    if not pipeline_options.get_all_options()["runner"]:  # the default one downloads a program
        raise HarjaxError("--beam must name a runner, as --beam=--runner=FlinkRunner.")
    with beam.Pipeline(options=pipeline_options) as pipeline:
        _ = pipeline | beam.Create([job for job in jobs if not job.is_done]) | beam.Map(ShardJob.run)
