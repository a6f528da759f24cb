import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np

from harjax.ops.mesh import DataMesh
from harjax.training.feed import StreamedFeed


def test_batches_come_in_order_and_a_late_one_counts_as_waiting():
    release = threading.Event()

    class RunningStep:
        def block_until_ready(self):
            release.set()

    def batches():
        release.wait()
        for number in range(10):
            yield {"labels": np.full(4, number)}

    with closing(StreamedFeed(SimpleNamespace(step=None, mesh=DataMesh()), batches())) as feed:
        taken = [feed.next(1, RunningStep()) for _ in range(5)]
    assert [int(batch["labels"][0]) for batch, _ in taken] == [0, 1, 2, 3, 4]
    assert len(taken[0][0]["labels"].addressable_shards) == 4
    assert taken[0][1] > 0
