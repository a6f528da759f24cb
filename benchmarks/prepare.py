"""`harjax prepare` against a plain script, and its memory: python -m benchmarks.prepare CLASS_FOLDERS (Linux)"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av

from harjax.data.index import Index


def measure(command: Sequence[object], cores: int) -> tuple[float, float]:
    """The seconds of a whole command, start-up included, and the peak gigabytes of its largest process."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    os.sync()  # or the command before would still be writing
    start = time.perf_counter()
    arguments = ["taskset", "-c", allowed, sys.executable, "-m", *map(str, command)]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(arguments)} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def prepare(source: Path, out: Path, cores: int) -> tuple[float, float]:
    shutil.rmtree(out, ignore_errors=True)
    return measure(["harjax", "prepare", source, "--out", out], cores)


def frames_in(data: Path) -> int:
    return sum(video.lengths["frames"] for video in Index.open(data).videos)


def repeat_videos(videos: Sequence[Path], folder: Path, times: int) -> Path:
    for video in videos:
        (folder / video.parent.name).mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            (folder / video.parent.name / f"{copy}_{video.name}").symlink_to(video.resolve())
    return folder


def loop_for_an_hour(video: Path, folder: Path) -> Path:
    (folder / "long").mkdir(parents=True)
    with av.open(video) as source, av.open(folder / "long/hour.avi", "w") as target:
        rate = Fraction(float(source.streams.video[0].average_rate or 25)).limit_denominator(1001)
        stream = target.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(video=0) if packet.size]
        for number in range(int(3600 * rate)):
            data, is_keyframe = packets[number % len(packets)]
            packet = av.Packet(data)
            packet.stream, packet.is_keyframe, packet.time_base = stream, is_keyframe, 1 / rate
            packet.pts = packet.dts = number
            target.mux(packet)
    return folder


def compare_speed(source: Path, scratch: Path, rounds: int) -> None:
    data, plain = scratch / "data", scratch / "plain"
    seconds: dict[tuple[str, int], list[float]] = {}
    for _ in range(rounds):
        for cores in (1, 2):
            seconds.setdefault(("harjax", cores), []).append(prepare(source, data, cores)[0])
            shutil.rmtree(plain, ignore_errors=True)
            script = ["benchmarks.plain_prepare", source, plain, Index.open(data).fps]
            seconds.setdefault(("script", cores), []).append(measure(script, cores)[0])
    median = {key: statistics.median(values) for key, values in seconds.items()}
    sizes = {"harjax": data, "script": plain}
    print("| | one core, frames/s | two cores | gain | MB written |\n|---|---|---|---|---|")
    for name, folder in sizes.items():
        one, two = (frames_in(data) / median[name, cores] for cores in (1, 2))
        megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
        print(f"| {name} | {one:,.0f} | {two:,.0f} | {two / one:.2f}x | {megabytes:,.0f} |")
    print(f"\nOn two cores harjax runs at {median['script', 2] / median['harjax', 2]:.2f}x the script.\n", flush=True)


def compare_memory(sources: dict[str, Path], data: Path) -> None:
    import tensorflow_datasets as tfds

    print("| source | frames | seconds | GB a process | GB written | TFDS records |\n|---|---|---|---|---|---|")
    for name, source in sources.items():
        seconds, peak = prepare(source, data, cores=2)
        builder = tfds.builder_from_directory(data)
        records = builder.as_data_source("videos")
        if not len(records[len(records) - 1]["frames"]):
            raise SystemExit("TFDS cannot read the last record")
        size = builder.info.dataset_size / 1e9
        print(
            f"| {name} | {frames_in(data):,} | {seconds:.0f} | {peak:.2f} | {size:.1f} | {len(records):,} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="class folders of AVI files")
    parser.add_argument("--copies", type=int, default=3, help="repeats of each video, for the timings")
    parser.add_argument("--rounds", type=int, default=3, help="of the timings; 0 leaves them out")
    parser.add_argument("--no-memory", action="store_true")
    options = parser.parse_args()
    videos = sorted(options.source.rglob("*.avi"))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if options.rounds:
            compare_speed(repeat_videos(videos, scratch / "timed", options.copies), scratch, options.rounds)
        if not options.no_memory:
            sources = {
                "as given": options.source,
                "ten times": repeat_videos(videos, scratch / "ten", 10),
                "one hour": loop_for_an_hour(videos[0], scratch / "hour"),
            }
            compare_memory(sources, scratch / "data")


if __name__ == "__main__":
    main()
