import shutil
import time

import numpy as np
import pytest

from harjax import HarjaxError
from harjax.data import Dataset, decoders
from harjax.data.pipeline import labelled_clips
from harjax.data.table import FrameTable
from harjax.video.clips import FramedClip
from harjax.video.framing import Framing

ROWS = np.array([0, 1, 5, 50, 51, 200])


def test_a_worker_gives_the_same_frames_and_its_failure_costs_nothing(data, tmp_path, monkeypatch, capfd):
    dataset = Dataset(shutil.copytree(data, tmp_path / "data"))
    clips = [FramedClip(clip, Framing(16)) for clip in labelled_clips(dataset, dataset.index.videos)[0]]
    table = FrameTable(clips, [range(len(clip)) for clip in clips], 16)
    monkeypatch.setattr(decoders, "_FRAMES_BEFORE_WORKERS", 0)
    pool = decoders.Decoders(table, 2)
    expected = pool.read(ROWS)  # which no worker is ready for
    deadline = time.monotonic() + 120
    while pool._free.qsize() < 2:
        assert time.monotonic() < deadline
        time.sleep(0.01)

    with monkeypatch.context() as patch:
        patch.setattr(FrameTable, "read", lambda *_: pytest.fail("This process decoded"))
        np.testing.assert_array_equal([pool.read(ROWS), pool.read(ROWS)], [expected] * 2)
    (first := pool._free.get()).kill()
    pool._free.put(first)
    np.testing.assert_array_equal([pool.read(ROWS), pool.read(ROWS)], [expected] * 2)

    for shard in dataset.index.shards:
        (dataset.directory / shard).write_bytes(b"")
    with pytest.raises(HarjaxError, match="missing or damaged"):
        pool.read(np.arange(len(table)))
    workers = list(pool._workers)
    pool.close()
    assert [worker.process.returncode is not None for worker in workers] == [True, True]
    assert "Traceback" not in capfd.readouterr().err
