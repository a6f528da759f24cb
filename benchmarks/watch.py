"""`watch` against scoring each window afresh and against decoding alone: python -m benchmarks.watch RUN VIDEO"""

import argparse
import time
from pathlib import Path

from harjax.process import peak_memory_bytes, tune_for_cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("video", type=Path)
    parser.add_argument("--afresh", action="store_true", help="also score each window as a clip of its own")
    options = parser.parse_args()
    tune_for_cpu()
    import numpy as np

    from harjax import load, read_video, watch
    from harjax.video.clips import ArrayClip
    from harjax.video.decode import VideoFile
    from harjax.watching.scoring import WindowScorer
    from harjax.workflows.watch import usual_seconds

    model, start = load(options.run), time.perf_counter()
    with VideoFile(options.video).open() as reader:
        seconds = len(reader.times()) / reader.rate
    print(f"Decoding alone: {seconds / (time.perf_counter() - start):,.1f}x real time, over {seconds:,.0f} s")

    list(watch(model, np.zeros((round(2 * usual_seconds(model) * model.run.fps), 32, 32, 3), np.uint8)))  # compiles
    start, peaks = time.perf_counter(), {}
    for segment in watch(model, options.video):
        peaks[min(3, int(4 * segment.end / seconds))] = peak_memory_bytes()
    watching = time.perf_counter() - start
    print(f"watch: {seconds / watching:,.1f}x real time")
    print("Peak memory by quarter of the video:", ", ".join(f"{peak / 1e9:.3f} GB" for peak in peaks.values()))

    if options.afresh:
        grid, frames = (
            WindowScorer(model, usual_seconds(model), usual_seconds(model) / 4).grid,
            read_video(options.video),
        )
        starts = range(0, len(frames) - grid.length + 1, grid.hop)
        clips = [model.pipeline.fixed.of_clip(ArrayClip(frames[first : first + grid.length])) for first in starts]
        list(model.score(clips[:1]))
        start = time.perf_counter()
        list(model.score(clips))
        afresh = time.perf_counter() - start
        overlap = 1 - grid.hop / grid.length
        print(
            f"{len(clips)} windows that overlap by {overlap:.0%}, afresh from memory: {afresh / watching:.2f}x as long"
        )


if __name__ == "__main__":
    main()
