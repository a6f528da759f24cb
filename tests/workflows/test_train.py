import json
import re
import shutil
import signal
import struct
import subprocess
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import harjax
from harjax import HarjaxError
from harjax.training import trainer
from tests.pretrained import quick
from tests.support import ROOT, TINY, class_folders, command, contents, python, set_options

LONGER = {**TINY, "train.epochs": 100}


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def saved_steps(run):
    return sorted(int(path.name) for path in run.glob("checkpoints/*") if path.name.isdecimal())


def train(data, out, protocol="by-video:3", **options):
    return harjax.train("da_cnn_bigru", data, out, protocol=protocol, **{"overrides": TINY, **options})


def start_and_reach(arguments, run, step):
    """Starts a training command, and comes back once it has logged `step`."""
    # A suite that a shell started in the background ignores Ctrl-C, and so would its children.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)
    signal.signal(signal.SIGINT, previous)
    log = run / "metrics.jsonl"
    while not log.exists() or log.read_text().count("\n") < step:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    return process


def test_a_resident_run_that_is_killed_and_stopped_ends_like_an_unbroken_streamed_one(data, tmp_path, monkeypatch):
    run = tmp_path / "broken"
    arguments = command("train", "da_cnn_bigru", "--data", data, "--out", run, "--protocol=by-video:3")
    arguments += set_options(LONGER)
    with monkeypatch.context() as patch:
        patch.setenv("HARJAX_DEVICE_MEMORY_GB", "0")
        unbroken = train(data, tmp_path / "unbroken", overrides=LONGER)

    # Saving at every step makes the kill land in a save.
    with start_and_reach([*arguments, "--checkpoint-seconds=0"], run, 6) as process:
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(HarjaxError, match="Another harjax process"):
            train(data, run, overrides=LONGER)
        process.kill()
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9')
    assert "unfinished" in harjax.evaluate(run).caveats[-1]

    for stop, status in ((signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)):
        with start_and_reach(arguments, run, saved_steps(run)[-1] + 15) as process:
            process.send_signal(stop)
            said = process.communicate()[1]
        assert process.returncode == status
        assert "Resuming" in said
        assert not re.search("Traceback|WARNING", said)
        assert saved_steps(run)[-1] == metrics(run)[-1]["step"] < 350

    train(data, run, overrides=LONGER)
    assert [(row["step"], row["loss"]) for row in metrics(run)] == [(r["step"], r["loss"]) for r in metrics(unbroken)]
    jax.tree.map(np.testing.assert_array_equal, harjax.load(run).variables, harjax.load(unbroken).variables)


def test_training_learns_and_logs_each_step_in_both_forms(run):
    rows = metrics(run)
    assert [row["step"] for row in rows] == list(range(1, 12 * 14 // 4 + 1))
    assert np.mean([row["loss"] for row in rows[-5:]]) < 0.6 * rows[0]["loss"]

    (file,) = (run / "tensorboard").glob("events.out.tfevents.*")
    raw, losses = file.read_bytes(), {}
    while raw:
        (size,) = struct.unpack("<Q", raw[:8])
        event, raw = Event.FromString(raw[12 : 12 + size]), raw[16 + size :]
        if scalars := {value.tag: value.simple_value for value in event.summary.value}:
            losses[event.step] = scalars["train/loss"]
    assert losses == {row["step"]: row["loss"] for row in rows}


def test_a_finished_run_says_so_and_is_left_alone(run, data, capsys):
    before = contents(run)
    train(data, run)
    assert "already finished" in capsys.readouterr().err
    assert contents(run) == before


def test_other_settings_or_data_are_refused(run, data, tmp_path):
    before = contents(run)
    harjax.prepare(class_folders(tmp_path / "videos", seed=1), tmp_path / "data")
    with pytest.raises(HarjaxError, match=r"train\.seed was 0, not 1"):
        train(data, run, overrides={**TINY, "train.seed": 1})
    with pytest.raises(HarjaxError, match="--fold was 1, not 2"):
        train(data, run, fold=2)
    with pytest.raises(HarjaxError, match="other data"):
        train(tmp_path / "data", run)
    with pytest.raises(HarjaxError, match="already holds other files"):
        train(data, tmp_path / "videos")
    assert contents(run) == before


def ruin_the_weights(monkeypatch, at_step, factor):
    make_step = trainer.make_step

    def make_ruinous(*arguments, **options):
        def ruinous(state, batch):
            state, metrics = make_step(*arguments, **options)(state, batch)
            scale = jnp.where(state.step == at_step, factor, 1)
            return state._replace(variables=jax.tree.map(lambda leaf: leaf * scale, state.variables)), metrics

        return ruinous

    monkeypatch.setattr(trainer, "make_step", make_ruinous)


def test_a_nan_inside_a_dispatch_is_found_at_its_own_step(data, weights, tmp_path, monkeypatch):
    ruin_the_weights(monkeypatch, at_step=17, factor=np.inf)
    with pytest.raises(HarjaxError, match=r"NaN or infinite at step 18\. The checkpoint of step 4 is kept"):
        harjax.train("dinov2_linear", data, tmp_path, overrides=quick(weights))
    assert [row["step"] for row in metrics(tmp_path)] == list(range(1, 18))


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(data, tmp_path, monkeypatch):
    ruin_the_weights(monkeypatch, at_step=4, factor=1e30)  # finite, but the next loss is not
    with pytest.raises(HarjaxError, match=r"NaN or infinite at step 5\. The checkpoint of step 3 is kept"):
        train(data, tmp_path / "run", checkpoint_seconds=0)
    answer = harjax.load(tmp_path / "run").predict(np.zeros((4, 16, 16, 3), np.uint8))
    assert sum(answer.probabilities.values()) == pytest.approx(1)


def test_the_manuals_own_loop_trains_and_scores_and_plain_orbax_reads_a_checkpoint(data, run, tmp_path):
    _, loop, scoring, orbax = re.findall(r"```python\n([^`]*)```", (ROOT / "docs/python.md").read_text())
    for folder in (data, run):
        shutil.copytree(folder, tmp_path / "harjax-demo" / folder.name)
    *steps, score = python(loop + scoring, cwd=tmp_path, JAX_NUM_CPU_DEVICES="2").splitlines()
    assert float(steps[-1].split()[-1]) < float(steps[0].split()[-1]) / 2
    right, _, tested = score.split()[:3]
    assert int(tested) >= int(right) > int(tested) / 2
    without_harjax = "import sys; sys.modules['harjax'] = None\n"
    assert python(without_harjax + orbax, tmp_path, JAX_NUM_CPU_DEVICES="1") == "{'bias': (3,), 'kernel': (12, 3)}\n"


def test_a_profile_holds_five_steps_and_changes_nothing(run, data, tmp_path):
    train(data, tmp_path, overrides=TINY, profile=True)
    (trace,) = (tmp_path / "profile").rglob("*.xplane.pb")
    lines = [line for plane in jax.profiler.ProfileData.from_file(str(trace)).planes for line in plane.lines]
    assert sum(event.name == "PjitFunction(jit(_resident_steps))" for line in lines for event in line.events) in (
        5,
        10,
    )  # may nest
    assert [row["loss"] for row in metrics(tmp_path)] == [row["loss"] for row in metrics(run)]
