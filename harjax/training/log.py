"""Training metrics, as JSON lines and TensorBoard events."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from harjax.storage import replacing

FILE = "metrics.jsonl"
_FIELDS = {"step", "loss", "accuracy", "learning_rate"}  # that every row has


def read_metrics(run: Path) -> list[dict[str, float]]:
    """Passes over lines that a crash has torn, or filled with NUL bytes."""
    rows = []
    for line in re.split(rb"[\n\0]+", (run / FILE).read_bytes()) if (run / FILE).exists() else ():
        with suppress(ValueError, TypeError):
            if (row := dict(json.loads(line))).keys() >= _FIELDS:
                rows.append(row)
    return rows


def _as_lines(rows: list[dict[str, float]]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


class MetricsLog:
    """One line a step. Steps after the checkpoint that a run resumes from are dropped, as they run again."""

    def __init__(self, run: Path, resume_from: int) -> None:
        path, events = run / FILE, run / "tensorboard"
        kept = [row for row in read_metrics(run) if row["step"] <= resume_from]
        with replacing(path) as partial:
            partial.write_text(_as_lines(kept), encoding="utf-8")
        self._lines = path.open("a", encoding="utf-8", buffering=1)
        # A kill can tear an event file, so they are made afresh from the lines.
        events.mkdir(exist_ok=True)
        for old in events.glob("events.out.tfevents.*"):
            old.unlink()
        self._events = EventsWriter(str(events.absolute() / "events"))
        for row in kept:
            self._write_events(row)

    def write(self, rows: list[dict[str, float]]) -> None:
        self._lines.write(_as_lines(rows))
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
