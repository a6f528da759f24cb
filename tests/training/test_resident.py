import itertools
import signal
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import harjax
from harjax.data.pipeline import Examples
from harjax.data.windows import Sampler, Window
from harjax.models import ActionNetwork, MeanHead
from harjax.training import resident
from harjax.training.dispatch import Dispatcher
from harjax.training.feed import ResidentFeed
from harjax.training.settings import TrainSettings
from harjax.training.step import init_variables
from harjax.training.trainer import Trainer, schedule_of
from harjax.video.clips import ArrayClip
from tests.pretrained import quick

FEATURES = np.random.default_rng(0).standard_normal((10, 100, 256), np.float32)  # 1 MB


@pytest.fixture(scope="module")
def head():
    network = ActionNetwork(None, MeanHead(10))
    trainer = Trainer(network, TrainSettings(batch_size=4), (2, 256))
    state = jax.device_get(trainer.first_state(init_variables(network, (2, 256))))
    examples = Examples(list(map(ArrayClip, FEATURES)), range(10), Sampler(Window(2), 25))
    return SimpleNamespace(trainer=trainer, state=state, examples=examples)


def feed_of(head, steps=200):
    return resident.DeviceTable(head.examples).feed(head.trainer, head.examples, head.state, range(steps))


@pytest.mark.parametrize(
    ("settings", "free", "steps", "is_resident"),
    [
        ({}, None, 200, True),
        ({}, None, 100, False),  # reads fewer frames than there are
        ({"HARJAX_DEVICE_MEMORY_GB": "0.001"}, None, 200, False),
        ({"HARJAX_FRAME_MEMORY_GB": "0.003"}, None, 200, False),  # four CPU devices take a copy each
        ({"HARJAX_FRAME_MEMORY_GB": "0"}, 2e6, 200, True),
        ({}, 1e6, 200, False),
        ({}, FEATURES.nbytes / 0.85 + 100, 200, False),  # the step needs room too
    ],
)
def test_frames_are_resident_where_they_fit_and_gain(head, settings, free, steps, is_resident, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(resident, "free_bytes", lambda mesh: free)
    feed = feed_of(head, steps)
    feed.close()
    assert isinstance(feed, ResidentFeed) == is_resident


def test_a_table_that_goes_up_in_chunks_is_whole_on_every_device(head, monkeypatch):
    monkeypatch.setattr(resident, "_CHUNK_BYTES", 300_000)
    table = resident.DeviceTable(head.examples)
    first, second = (table.feed(head.trainer, head.examples, head.state, range(200))._table for _ in range(2))
    assert first is second
    copies = [shard.data for shard in first.addressable_shards]
    np.testing.assert_array_equal(copies, [FEATURES.reshape(1000, -1)] * 4)


def test_dispatches_of_any_length_end_with_the_weights_and_metrics_of_streaming(head, monkeypatch):
    def train(lasts):
        rows, feed, mesh = [], feed_of(head, 300), head.trainer.mesh
        schedule = schedule_of(TrainSettings(schedule="cosine"), 300)
        dispatcher = Dispatcher(head.trainer, feed, mesh.replicate(head.state), schedule, report=rows.append)
        for last in lasts:
            dispatcher.advance(last, seconds=1e9)
        dispatcher.wait()
        feed.close()
        metrics = [(row["step"], row["loss"], row["learning_rate"]) for row in itertools.chain(*rows)]
        return list(map(len, rows)), jax.device_get(dispatcher.state), metrics

    lengths, *results = train([1, 2, 3, 9, 300, 300])
    assert lengths == [1, 1, 1, 6, 256, 35]
    monkeypatch.setenv("HARJAX_DEVICE_MEMORY_GB", "0")
    lengths, *expected = train([300] * 300)
    assert lengths == [1] * 300
    jax.tree.map(np.testing.assert_array_equal, results, expected)


def test_a_resident_run_that_is_stopped_ends_like_an_unbroken_streamed_one(
    data, weights, tmp_path, monkeypatch, capsys
):
    def train(name):
        return harjax.train(
            "dinov2_bigru", data, tmp_path / name, overrides=quick(weights, head__widths=[4], train__epochs=30)
        )

    def interrupted(dispatcher, last, seconds):
        advance(dispatcher, min(last, 50), seconds)
        if dispatcher.step == 50:
            signal.raise_signal(signal.SIGINT)

    advance, previous = Dispatcher.advance, signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr(Dispatcher, "advance", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train("resident")
    signal.signal(signal.SIGINT, previous)
    ours, said = train("resident"), capsys.readouterr().err
    assert ("Resuming from step 50" in said, "streamed" in said) == (True, False)
    monkeypatch.setenv("HARJAX_DEVICE_MEMORY_GB", "0")
    expected = harjax.load(train("other")).trained_variables
    assert "streamed" in capsys.readouterr().err
    jax.tree.map(np.testing.assert_array_equal, harjax.load(ours).trained_variables, expected)


def test_folds_share_a_compilation_and_an_upload_and_learn_what_each_would_alone(data, weights, tmp_path, monkeypatch):
    uploads, upload, compiled = [], resident.DeviceTable._upload, []
    monkeypatch.setattr(resident.DeviceTable, "_upload", lambda *all: uploads.append(1) or upload(*all))

    def listen(event, seconds, fun_name="", **_):
        compiled.extend([fun_name] * event.endswith("jaxpr_to_mlir_module_duration"))

    options = {"protocol": "by-video:4", "overrides": quick(weights, head__dropout=0.25)}
    jax.monitoring.register_event_duration_secs_listener(listen)
    harjax.crossval("dinov2_linear", data, tmp_path / "all", **options)
    jax.monitoring.unregister_event_duration_listener(listen)
    folds = [harjax.load(tmp_path / f"all/fold{fold}") for fold in (1, 2, 3, 4)]
    assert len({fold.run.steps for fold in folds}) > 1
    assert (len(uploads), compiled.count("jit(_resident_steps)"), compiled.count("jit(score)")) == (1, 1, 1)
    alone = harjax.load(harjax.train("dinov2_linear", data, tmp_path / "alone", fold=4, **options))
    jax.tree.map(np.testing.assert_array_equal, folds[-1].trained_variables, alone.trained_variables)
