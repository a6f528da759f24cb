import time
from contextlib import closing

import pytest

import harjax
from harjax import HarjaxError
from harjax.data import workers
from harjax.data.shards import ShardJob
from tests.support import contents


@pytest.fixture
def before_each_job(monkeypatch):
    """This process holds its first job until a worker has done the rest. The list's functions get (worker, job)."""
    hooks, ended, run, send, serve = [], [], ShardJob.run, workers._ShardWorker._run, workers._ShardWorker.serve

    def wait_and_run(job, on_video):
        while not ended:
            time.sleep(0.01)
        run(job, on_video)

    def serve_and_tell(*arguments):
        try:
            serve(*arguments)
        finally:
            ended.append(True)

    monkeypatch.setattr(workers, "usable_cores", lambda: 2)
    monkeypatch.setattr(ShardJob, "run", wait_and_run)
    monkeypatch.setattr(workers._ShardWorker, "serve", serve_and_tell)
    monkeypatch.setattr(workers._ShardWorker, "_run", lambda *all: ([hook(*all[:2]) for hook in hooks], send(*all)))
    return hooks


def test_a_worker_writes_the_same_dataset(videos, data, tmp_path, before_each_job):
    sent = []
    before_each_job.append(lambda worker, job: sent.append(job))
    index = harjax.prepare(videos, tmp_path)
    assert (len(sent) >= len(index.shards) - 1, contents(tmp_path)) == (True, contents(data))


def test_a_worker_that_dies_names_its_videos(videos, tmp_path, before_each_job):
    before_each_job.append(lambda worker, job: worker.process.kill())
    with pytest.raises(HarjaxError, match=r"worker died while it decoded .*clip \d\.mp4"):
        harjax.prepare(videos, tmp_path)


def test_a_workers_error_reaches_the_caller(videos, tmp_path, before_each_job):
    before_each_job.append(lambda worker, job: job.path.mkdir())
    with pytest.raises(IsADirectoryError):
        harjax.prepare(videos, tmp_path)


def test_a_worker_ends_with_its_parent():
    worker = workers._ShardWorker()
    with closing(worker.channel):
        worker.channel.receive()
        worker.process.stdin.close()  # as the kernel does at a kill
        assert worker.process.wait(60) == 1
