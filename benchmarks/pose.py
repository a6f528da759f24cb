"""Frames in memory to tracked skeletons, with the light network: python -m benchmarks.pose VIDEO..."""

import argparse
import contextlib
import time
from pathlib import Path

from harjax.errors import NoAnswerError
from harjax.process import tune_for_cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    options = parser.parse_args()
    tune_for_cpu()
    import jax

    from harjax import read_video
    from harjax.methods.pose import PoseEncoder
    from harjax.methods.pose.tracking import track

    clips = [read_video(path)[::2].copy() for path in options.videos]
    encoder, compilations = PoseEncoder(), []
    estimator = encoder.runner("float32", encoder.load("float32"))

    def count(event: str, seconds: float, **about: object) -> None:
        if event.endswith("backend_compile_duration") and "apply" in str(about.get("fun_name")):
            compilations.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(count)  # type: ignore[arg-type]
    for clip in clips:
        list(estimator(clip[:1]))

    start = time.perf_counter()
    for clip in clips:
        with contextlib.suppress(NoAnswerError):
            track(estimator(clip))
    whole, decoding = time.perf_counter() - start, 0.0
    for clip in clips:
        outputs = list(estimator.outputs(clip))
        start = time.perf_counter()
        list(map(estimator.skeletons, outputs))
        decoding += time.perf_counter() - start

    frames, sizes = sum(map(len, clips)), {clip.shape[1:3] for clip in clips}
    print(f"{frames} frames of {len(sizes)} sizes: {len(compilations)} compilations, in {sum(compilations):.0f} s")
    print(f"Frames to tracks: {frames / whole:.1f} a second. Decoding alone takes {decoding / whole:.0%} of that time.")


if __name__ == "__main__":
    main()
