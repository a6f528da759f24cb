"""The silhouette features on a video, and DTW against NumPy: python -m benchmarks.silhouettes VIDEO"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harjax.process import tune_for_cpu


def looped_dtw(query: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Equation 10 cell by cell, on all dimensions at once. `other` is `[T', ..., F]`."""
    above = np.full((len(other) + 1, *other.shape[1:]), np.inf, np.float32)
    above[0] = 0
    for frame in query:
        local = np.square(frame - other) / np.maximum(2 * (frame + other), 1e-30)
        row = np.full_like(above, np.inf)
        from_above = np.minimum(above[1:], above[:-1])
        for column in range(len(other)):
            row[column + 1] = local[column] + np.minimum(from_above[column], row[column])
        above = row
    return above[-1]


def plain_dtw(query: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The same, as it is usually written."""
    table = np.full((len(query) + 1, len(other) + 1, query.shape[1]), np.inf, np.float32)
    table[0, 0] = 0
    for i, a in enumerate(query):
        for j, b in enumerate(other):
            nearest = np.minimum(np.minimum(table[i, j], table[i, j + 1]), table[i + 1, j])
            table[i + 1, j + 1] = np.square(a - b) / np.maximum(2 * (a + b), 1e-30) + nearest
    return table[-1, -1]


def median_seconds(work: Callable[[], object], rounds: int) -> float:
    """After a first call, which compiles."""
    work()
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="one person before a fixed camera")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    tune_for_cpu()
    from harjax import read_video
    from harjax.ops.distances import SequenceGallery
    from harjax.pipeline.pipeline import Pipeline
    from harjax.runs.recipe_files import load_recipe
    from harjax.video.clips import ArrayClip

    frames = read_video(options.video)
    print(f"| From {list(frames.shape)} in memory, with background subtraction | frames/s |\n|---|---|")
    for name in ("mhi_cnn3d", "hor"):
        inputs = Pipeline(load_recipe(name), classes=2).fixed
        seconds = median_seconds(lambda: inputs.of_clip(ArrayClip(frames)), options.rounds)  # noqa: B023
        print(f"| {name} | {len(frames) / seconds:,.0f} |")

    query, *gallery = np.random.default_rng(0).random((65, 60, 108), np.float32)
    contenders: dict[str, Callable[[], np.ndarray]] = {
        "harjax": lambda: SequenceGallery(gallery, "chi_squared").distances(query, np.ones(len(gallery), bool)),
        "NumPy, a cell at a time": lambda: np.stack([plain_dtw(query, other) for other in gallery]),
        "NumPy, over the whole gallery at once": lambda: looped_dtw(query, np.stack(gallery, 1)),
    }
    print("\n| DTW of 60 x 108 against 64 of the same | pairs/s | harjax's gain |\n|---|---|---|")
    rates = {name: len(gallery) / median_seconds(work, min(3, options.rounds)) for name, work in contenders.items()}
    for name, work in contenders.items():
        np.testing.assert_allclose(work(), contenders["harjax"](), rtol=1e-4)
        print(f"| {name} | {rates[name]:,.0f} | {rates['harjax'] / rates[name]:.1f}x |")


if __name__ == "__main__":
    main()
