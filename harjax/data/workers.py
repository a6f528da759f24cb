"""Shard jobs on all local cores. Threads would not do: over a third of the work holds the GIL.

On joblib's loky pool, `prepare` took 10 to 30% longer for a few hundred videos on two cores, as it waits for its
workers to start. Here this process works meanwhile. The standard pools would import the user's script again.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import cv2

from harjax.data.processes import GONE, Channel, Worker, work_for_parent
from harjax.data.shards import ShardJob
from harjax.errors import HarjaxError, first_few
from harjax.process import usable_cores
from harjax.progress import progress_bar

_MAX_WORKERS = 31  # each takes about 0.2 GB
_READY, _VIDEO_DONE = "ready", "video done"


def run_locally(jobs: Sequence[ShardJob]) -> None:
    """This process takes jobs too, so a small dataset never waits for the workers to start."""
    waiting = deque(job for job in jobs if not job.is_done)
    count = max(0, min(usable_cores() - 1, len(waiting) - 1, _MAX_WORKERS))
    total, done = sum(job.size for job in jobs), sum(job.size for job in jobs if job.is_done)
    with progress_bar("Decoding", total, done) as advance, ThreadPoolExecutor(count + 1) as pool, ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)  # its idle threads would spin on cores that have work
        workers = [_ShardWorker() for _ in range(count)]
        for worker in workers:
            stack.callback(worker.kill)
        serving = [pool.submit(worker.serve, waiting, advance) for worker in workers]
        for job in _taken_from(waiting):
            job.run(advance)
        for worker, outcome in zip(workers, serving, strict=True):
            if worker.has_started:
                outcome.result()


def _taken_from(waiting: deque[ShardJob]) -> Iterator[ShardJob]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


class _ShardWorker(Worker):
    def __init__(self) -> None:
        super().__init__(__name__)
        self.has_started = False

    def serve(self, waiting: deque[ShardJob], on_video: Callable[[], None]) -> None:
        with closing(self.channel):
            self.channel.receive()
            self.has_started = True
            try:
                for job in _taken_from(waiting):
                    self._run(job, on_video)
            finally:
                waiting.clear()  # after a failure, the others stop too

    def _run(self, job: ShardJob, on_video: Callable[[], None]) -> None:
        try:
            self.channel.send(job)
            while (message := self.channel.receive()) == _VIDEO_DONE:
                on_video()
        except GONE:
            names = first_few([video.name for recording in job.recordings for video in recording.videos])
            raise HarjaxError(f"A worker died while it decoded {names}. The same command again resumes.") from None
        if isinstance(message, Exception):
            raise message


def _work(channel: Channel) -> None:
    channel.send(_READY)
    while True:
        job = channel.receive()
        try:
            job.run(lambda: channel.send(_VIDEO_DONE))
        except (HarjaxError, OSError) as error:
            channel.send(error)
        else:
            channel.send(_READY)


if __name__ == "__main__":
    work_for_parent(_work)
