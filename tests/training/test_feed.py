import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np

from harjax.parallel.mesh import DataMesh
from harjax.training.dispatch import Dispatcher
from harjax.training.feed import StreamedFeed

SCHEDULE = {"learning_rate": np.ones(9)}


def test_batches_come_in_order_and_a_late_one_counts_as_waiting():
    rows, has_ended = [], threading.Event()

    def step(state, batch, schedule):
        assert len(batch["labels"].addressable_shards) == 4
        return state, {"loss": np.asarray(batch["labels"])[0]}

    def batches():
        for number in range(9):
            if number == 3:
                has_ended.wait()
            yield {"labels": np.full(4, number)}

    trainer = SimpleNamespace(step=step, mesh=DataMesh())
    with closing(StreamedFeed(trainer, batches())) as feed:
        dispatcher = Dispatcher(trainer, feed, None, SCHEDULE, report=rows.extend)
        dispatcher.run_to(3)
        has_ended.set()
        dispatcher.advance(4)
        dispatcher.wait()
    assert [(row["step"], row["loss"]) for row in rows] == [(1, 0), (2, 1), (3, 2), (4, 3)]
    assert rows[0]["data_wait_seconds"] == 0 < rows[3]["data_wait_seconds"] <= rows[3]["seconds"]


def test_the_host_reports_and_gathers_while_a_launch_holds_its_caller():
    """As the loop over a dispatch's steps can on a GPU."""
    release, rows = threading.Event(), []

    def run(state, batches, schedule):
        assert state == 0 or release.wait(60)
        return state + 1, {"loss": np.zeros(1)}

    feed = SimpleNamespace(most_steps=1, next=lambda count: {}, run=run)
    dispatcher = Dispatcher(SimpleNamespace(mesh=DataMesh()), feed, 0, SCHEDULE, report=rows.extend)
    dispatcher.advance(9)
    dispatcher.advance(9)
    assert len(rows) == 1
    release.set()
    assert (dispatcher.state, len(rows)) == (2, 2)
