"""Training metrics, as JSON lines and TensorBoard events."""

import json
import os
import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from harjax.storage import replacing


class MetricsLog:
    """One line a step. Steps after the checkpoint that a run resumes from are dropped, as they run again."""

    def __init__(self, run: Path, resume_from: int) -> None:
        path, events = run / "metrics.jsonl", run / "tensorboard"
        kept = path.read_text(encoding="utf-8").splitlines(keepends=True)[:resume_from] if path.exists() else []
        with replacing(path) as partial:
            partial.write_text("".join(kept), encoding="utf-8")
        self._lines = path.open("a", encoding="utf-8", buffering=1)
        # A kill can tear an event file, so they are made afresh from the lines.
        events.mkdir(exist_ok=True)
        for old in events.glob("events.out.tfevents.*"):
            old.unlink()
        self._events = EventsWriter(str(events.absolute() / "events"))
        for line in kept:
            self._write_events(json.loads(line))

    def write(self, rows: list[dict[str, float]]) -> None:
        self._lines.write("".join(json.dumps(row) + "\n" for row in rows))
        for row in rows:
            self._write_events(row)

    def sync(self) -> None:
        """Before a checkpoint, so that the log never ends earlier than one."""
        os.fsync(self._lines.fileno())
        self._events.flush()

    def close(self) -> None:
        self._lines.close()
        self._events.close()

    def _write_events(self, row: dict[str, float]) -> None:
        values = [Summary.Value(tag=f"train/{name}", simple_value=row[name]) for name in row if name != "step"]
        self._events.write_event(Event(wall_time=time.time(), step=int(row["step"]), summary=Summary(value=values)))
