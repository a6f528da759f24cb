"""A long video or a live stream, to labelled segments."""

from collections.abc import Callable, Iterator

import numpy as np

from harjax.buckets import PathLike
from harjax.errors import HarjaxError
from harjax.inference.model import Model, load
from harjax.inference.sources import Source
from harjax.video.encode import VIDEO_FORMATS
from harjax.watching.scoring import WindowScorer
from harjax.watching.segments import Segment
from harjax.watching.sources import Recorded, Streamed, is_stream
from harjax.workflows.outputs import PICTURE_SUFFIXES, output_path
from harjax.workflows.watcher import Watcher

_LONGEST_WINDOW = 600.0


def watch(
    run: PathLike | Model,
    source: Source,
    *,
    fps: float | None = None,
    window: float | None = None,
    hop: float | None = None,
    threshold: float = 0.5,
    out: PathLike | None = None,
    subtitles: PathLike | None = None,
    timeline: PathLike | None = None,
    csv: PathLike | None = None,
    patience: float = 60.0,
    stop: Callable[[], bool] = lambda: False,
) -> Iterator[Segment]:
    """Labels a long video or a live stream over time.

    Args:
        run: A run directory, or a loaded model.
        source: A file, a webcam's number, a stream's address, or uint8 RGB frames `[T, H, W, 3]` at `fps`.
        window: The seconds that are judged at a time. The default is the training clips' usual length.
        hop: The seconds between windows. The default is a quarter of a window.
        threshold: A segment has no label unless some class reaches this probability.
        out, subtitles, timeline, csv: An annotated video, a WebVTT file, a picture and a table to write.
        patience: The seconds for which a lost stream is tried again.
        stop: Once it returns true, the open segment and the files are closed.

    Returns:
        An iterator that gives each segment as it closes, with its `start`, `end`, `label` and `confidence`.
    """
    source = str(source) if isinstance(source, int) else source
    for name, value, most in (("window", window, _LONGEST_WINDOW), ("hop", hop, _LONGEST_WINDOW)):
        if value is not None and not 0 < value <= most:
            raise HarjaxError(f"--{name} must be above 0 and at most {most:g} seconds, not {value}.")
    if not 0 <= threshold <= 1 or not patience >= 0:
        raise HarjaxError("--threshold must be from 0 to 1, and --patience at least 0.")
    paths = [
        output_path(out, "--out", VIDEO_FORMATS, [source]) if out else None,
        output_path(subtitles, "--subtitles", [".vtt"]) if subtitles else None,
        output_path(timeline, "--timeline", PICTURE_SUFFIXES, [source]) if timeline else None,
        output_path(csv, "--csv", [".csv"], begins='"start","end"') if csv else None,
    ]
    if is_stream(source) and (taken := [path for path in paths if path and path.exists() and path.stat().st_size]):
        raise HarjaxError(f"{taken[0]} exists, and a stream cannot be watched again. Choose another name.")
    model = run if isinstance(run, Model) else load(run)
    seconds = window or usual_seconds(model)
    scorer = WindowScorer(model, seconds, hop or seconds / 4)
    footage: Recorded | Streamed
    if is_stream(source):
        scorer.warm_up(np.zeros((model.run.short_side, model.run.short_side * 16 // 9, 3), np.uint8))
        footage = Streamed(str(source), patience, model.run, scorer.grid.length, keeps_pictures=out is not None)
    else:
        footage = Recorded(source, fps, model.run)
    return Watcher(model, scorer, footage, threshold).run(paths, stop)


def usual_seconds(model: Model) -> float:
    if not model.lengths.usual_seconds:
        raise HarjaxError(f"{model.directory} does not record how long its clips were. Give that as --window.")
    return min(model.lengths.usual_seconds, _LONGEST_WINDOW)
