"""The script that a user would write in place of `harjax prepare`: PyAV and OpenCV in a pool of processes.

It writes harjax's JPEGs (quality 90, 4:2:0, the same frame rate and size cap), one file a video.
"""

import multiprocessing
import os
import sys
from pathlib import Path

import av
import cv2
import numpy as np


def extract(video: Path, target: Path, fps: float, short_side: int = 256) -> int:
    cv2.setNumThreads(1)
    written = 0
    with av.open(video) as container, target.open("wb") as file:
        stream = container.streams.video[0]
        rate = float(stream.average_rate or fps)
        for number, frame in enumerate(container.decode(stream)):
            while written / fps + 0.49 / max(rate, fps) < (number + 1) / rate:
                picture: np.ndarray = frame.to_ndarray(format="bgr24", threads=1)
                if (scale := short_side / min(frame.height, frame.width)) < 1:
                    picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
                file.write(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].data)
                written += 1
    return written


def main(source: Path, out: Path, fps: float) -> None:
    out.mkdir()
    videos = sorted(path for path in source.rglob("*") if path.suffix in (".avi", ".mp4"))
    jobs = [(video, out / f"{number}.mjpeg", fps) for number, video in enumerate(videos)]
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
        print(sum(pool.starmap(extract, jobs, chunksize=2)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]))
