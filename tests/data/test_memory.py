import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st

import harjax
from harjax.data import Window, batches, codec
from harjax.data.decoders import Decoders
from harjax.data.memory import FrameCache, _job_limits, budget
from harjax.data.pipeline import Examples
from harjax.data.table import FrameTable
from harjax.data.windows import Sampler
from harjax.errors import HarjaxError
from harjax.training.monitor import InputStallMonitor
from harjax.video.clips import ArrayClip, mapped
from tests.support import touch


def test_frames_in_memory_are_the_same_frames_and_are_decoded_once(data, monkeypatch):
    decoded, decode, found = [], codec.decode_picture, {}
    monkeypatch.setattr(codec, "decode_picture", lambda *arguments: decoded.append(1) or decode(*arguments))
    for gigabytes in ("0", "1"):
        decoded.clear()
        monkeypatch.setenv("HARJAX_FRAME_MEMORY_GB", gigabytes)
        found[gigabytes] = np.stack(
            [batch["frames"] for batch in itertools.islice(batches(data, 8, Window(4, 16)), 60)]
        )
    np.testing.assert_array_equal(*found.values())
    frames = sum(video.lengths["frames"] for video in harjax.data.Dataset(data).index.videos)
    assert len(decoded) < 1.2 * frames < 60 * 8 * 4


@given(st.integers(0, 25), st.lists(st.lists(st.integers(0, 19), min_size=4, max_size=4), min_size=1, max_size=6))
def test_a_cache_of_any_size_gives_the_frames_and_decodes_again_only_what_does_not_fit(room, batches):
    frames, read = np.arange(60, dtype=np.uint8).reshape(20, 3), []
    clips = [
        mapped(ArrayClip(part), lambda some: (read.append(each[0] // 3) or each for each in some))
        for part in np.split(frames, [4, 13])
    ]
    table = FrameTable(clips, [range(len(clip)) for clip in clips], None)
    cache = FrameCache(table, Decoders(table, 0), 3 * room)
    read.clear()
    for rows in np.reshape(batches, (-1, 2, 2)):
        np.testing.assert_array_equal(cache.gather(rows), frames[rows])
    times = Counter(row for rows in batches for row in set(rows))
    assert Counter(read) == {row: 1 if row < room else count for row, count in times.items()}


def test_a_budget_must_be_a_number(monkeypatch):
    monkeypatch.setenv("HARJAX_FRAME_MEMORY_GB", "lots")
    with pytest.raises(HarjaxError, match="number of gigabytes"):
        budget()


def test_a_jobs_limit_is_found_above_its_own_control_group(tmp_path):
    texts = {
        "proc/self/cgroup": "0::/slurm/job/task\n4:memory:/old\n",
        "sys/fs/cgroup/slurm/job/task/memory.max": "max\n",
        "sys/fs/cgroup/slurm/job/memory.max": "16000\n",
        "sys/fs/cgroup/memory/old/memory.limit_in_bytes": "9000\n",
    }
    for path, text in zip(touch(tmp_path, *texts), texts.values(), strict=True):
        path.write_text(text)
    assert list(_job_limits(tmp_path)) == [16000, 9000]


def test_a_host_reads_only_its_rows_of_each_batch():
    read = set()
    clips = [mapped(ArrayClip(np.arange(9) + 9 * n), lambda frames, n=n: read.add(n) or frames) for n in range(400)]
    examples = Examples(clips, range(400), Sampler(Window(2), 25))
    second = list(itertools.islice(examples.batches(8, 0, 3, (1, 2)), 2))
    ours, whole = set(read), list(itertools.islice(examples.batches(8, 0, 3), 2))
    np.testing.assert_equal(second, [{name: rows[4:] for name, rows in batch.items()} for batch in whole])
    assert (ours - {0}).isdisjoint(  # clip 0 gives the frames' shape
        label for batch in whole for label in batch["labels"][:4]
    )


@pytest.mark.parametrize(("first_epoch", "later", "warnings"), [(0.09, 0.009, 0), (0, 0.012, 1)])
def test_waiting_for_data_is_warned_of_once_but_not_while_the_memory_fills(first_epoch, later, warnings, capsys):
    monitor = InputStallMonitor(100)
    for step in range(400):
        monitor.add(0.1, first_epoch if step < 100 else later)
    assert capsys.readouterr().err.count("HARJAX_FRAME_MEMORY_GB") == warnings
