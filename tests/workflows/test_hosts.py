import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import harjax
from harjax.cli.start import slurm_gpus
from harjax.training.checkpoints import latest_step
from tests.pretrained import quick
from tests.support import TINY, command, set_options

TWO_DEVICES = {"JAX_NUM_CPU_DEVICES": "2"}


def on_two_hosts(*arguments, more=((), ())):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        shared = ["--hosts", 2, "--coordinator", f"127.0.0.1:{free.getsockname()[1]}"]
    commands = [command(*arguments, *shared, "--host", host, *more[host]) for host in (0, 1)]
    return [subprocess.Popen(each, env=os.environ | TWO_DEVICES, stdout=-1, stderr=-1, text=True) for each in commands]


def finished(processes):
    try:
        return [(*process.communicate(timeout=240), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def losses(run):
    return [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]


def test_two_hosts_train_as_one_does_resume_after_a_kill_and_leave_an_ordinary_run(
    data, run, evaluation, tmp_path, monkeypatch
):
    arguments = [
        "train",
        "da_cnn_bigru",
        "--data",
        data,
        "--out",
        tmp_path,
        "--protocol",
        "by-video:3",
        *set_options(TINY),
    ]
    lead, other = processes = on_two_hosts(*arguments)
    while not latest_step(tmp_path):
        assert lead.poll() is None, finished(processes)
        time.sleep(0.005)
    other.kill()
    time.sleep(1)
    lead.kill()  # which would stop by itself, after 100 seconds without a heartbeat
    (_, said, _), _ = finished(processes)
    assert 0 < latest_step(tmp_path) < len(losses(run)), said

    monkeypatch.setenv("HARJAX_DEVICE_MEMORY_GB", "0")
    (out, said, status), quiet = finished(on_two_hosts(*arguments))
    assert (status, quiet[2]) == (0, 0), said
    assert "Resuming from step" in said
    assert "streamed" in said
    assert "4 x cpu of 2 hosts" in said
    assert ("finished" in out, "finished" in quiet[0], "Training" in quiet[1]) == (True, False, False)
    np.testing.assert_allclose(losses(tmp_path)[:8], losses(run)[:8], rtol=1e-4)
    np.testing.assert_allclose(losses(tmp_path), losses(run), atol=0.02)
    assert harjax.evaluate(tmp_path).confusion == evaluation.confusion


def test_hosts_share_a_frozen_encoders_frames_and_the_videos_to_score(data, weights, tmp_path):
    options = set_options(quick(weights, classifier__kind="knn"))
    (_, said, status), (*_, other) = finished(
        on_two_hosts("train", "dinov2_linear", "--data", data, "--out", tmp_path, *options)
    )
    assert (status, other) == (0, 0), said
    (encoded,) = [int(line.rpartition("/")[2]) for line in said.splitlines() if line.startswith("Encoding frames")]
    assert encoded <= 4 * 8  # of 16 videos

    (out, said, status), _ = finished(on_two_hosts("evaluate", tmp_path, "--json"))
    shared, alone = json.loads(out[out.index("{") :])["predictions"], harjax.evaluate(tmp_path).predictions
    assert "Scoring {0}/{0}".format(len(alone[::2])) in said
    assert [(each["video"], each["probabilities"]) for each in shared] == [
        (e.video, pytest.approx(e.probabilities, abs=1e-5)) for e in alone
    ]


def test_a_coordinator_whose_name_means_loopback_is_refused(run, cli, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", ("127.0.1.1", 0))])
    assert "means loopback" in cli("evaluate", run, "--hosts", 2, "--host", 0, "--coordinator", "node0:8476").err


@pytest.mark.parametrize(
    "options", [["--hosts", "2"], ["--host", "0"], ["--hosts", "2", "--host", "2", "--coordinator", "a:1"]]
)
def test_half_a_description_of_the_hosts_is_refused(options, run, cli):
    assert "--hosts N, --host I" in cli("evaluate", run, *options).err


def test_a_joined_host_compiles_for_itself_and_dies_of_sigterm():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    code = f"""
import os, signal, time, jax
from harjax.cli.start import join_hosts
join_hosts("1", 0, "127.0.0.1:{port}")
jax.monitoring.register_event_listener(lambda event, **_: print(event, flush=True))
print(jax.jit(lambda x: x + 1)(1), flush=True)
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(5)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1]) == (-signal.SIGTERM, "2"), done.stderr
    assert "use_cache" not in done.stdout


@pytest.mark.parametrize(
    ("tasks", "place", "visible", "more", "own"),
    [
        (2, 0, "0,1,2,3", {}, [0, 1, 2, 3]),
        (4, 1, "4,5,6,7", {}, [2, 3]),
        (8, 3, "0,1,2,3", {}, [3]),
        (8, 3, "3", {"SLURM_GPUS_ON_NODE": "4"}, [0]),
        (4, 1, "0,1", {"SLURM_GPUS_PER_TASK": "2"}, [0, 1]),
        (2, 0, "", {}, None),
        (2, 0, "0,1", {"JAX_LOCAL_DEVICE_IDS": "1"}, None),
    ],
)
def test_the_tasks_of_two_slurm_nodes_share_all_their_gpus(tasks, place, visible, more, own):
    job = {"SLURM_STEP_NUM_NODES": "2", "SLURM_NTASKS": str(tasks), "SLURM_LOCALID": str(place)}
    assert slurm_gpus(job | {"CUDA_VISIBLE_DEVICES": visible} | more) == own
