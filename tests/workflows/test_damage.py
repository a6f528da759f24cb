import json
import os
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import harjax
from harjax import HarjaxError
from harjax.arrays import read_arrays, write_arrays
from harjax.data.index import Index
from harjax.errors import DamageError
from harjax.training.checkpoints import saved_steps
from harjax.training.log import read_metrics
from tests.support import TINY, contents, set_options

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")  # NumPy's, on headers


def flip_bit(path, place):
    raw = bytearray(path.read_bytes())
    raw[place // 8 % len(raw)] ^= 1 << place % 8
    path.write_bytes(raw)


def train(data, run):
    return harjax.train("da_cnn_bigru", data, run, protocol="by-video:3", overrides=TINY)


def test_a_flipped_bit_in_any_file_of_the_weights_is_found(run, tmp_path):
    copy, rng = shutil.copytree(run, tmp_path / "run"), np.random.default_rng(0)
    files = [path for path in sorted(copy.glob(f"checkpoints/{saved_steps(run)[-1]}/variables/**/*")) if path.is_file()]
    assert len(files) > 20
    for path in files[::3]:
        flip_bit(path, place := int(rng.integers(1 << 20)))
        with pytest.raises(HarjaxError, match=r"is missing or damaged. Run its `harjax train` command"):
            harjax.load(copy)
        flip_bit(path, place)


def test_no_flipped_bit_changes_stored_arrays_unnoticed(tmp_path):
    arrays, path = {"kernel": np.arange(12.0).reshape(3, 4), "labels": np.arange(1200)}, tmp_path / "a.npz"
    write_arrays(path, arrays)
    bits, found = 8 * path.stat().st_size, 0
    for place in (*range(0, 6400, 5), *range(bits - 1600, bits, 3)):
        flip_bit(path, place)
        try:
            np.testing.assert_equal(read_arrays(path), arrays)
        except DamageError:
            found += 1
        flip_bit(path, place)
    assert found > 1000


def test_training_repairs_a_cut_checkpoint_and_a_log_with_holes_and_ends_as_before(run, data, model, tmp_path):
    copy, last = shutil.copytree(run, tmp_path / "run"), saved_steps(run)[-1]
    os.truncate(next(copy.glob(f"checkpoints/{last}/optimizer/*kernel/0*")), 10)
    lines = (copy / "metrics.jsonl").read_bytes().splitlines(keepends=True)
    (copy / "metrics.jsonl").write_bytes(b"".join([lines[0], b"\0" * 99, *lines[1:20], lines[20][:30], b"\0" * 4096]))
    harjax.evaluate(copy, data, report=tmp_path / "report.html")
    assert "Loss, accuracy and learning rate" in (tmp_path / "report.html").read_text()

    train(data, copy)
    jax.tree.map(np.testing.assert_array_equal, harjax.load(copy).variables, model.variables)
    assert [row["loss"] for row in read_metrics(copy)] == [row["loss"] for row in read_metrics(run)]
    assert (copy / f"damaged/{last}/variables").is_dir()


def test_a_damaged_classifier_is_refused_and_then_fitted_again(run, tmp_path):
    def refit():
        return harjax.refit(run, tmp_path, overrides={"classifier.kind": "knn"})

    whole = (refit() / "classifier.npz").read_bytes()
    flip_bit(tmp_path / "classifier.npz", 4 * len(whole))
    with pytest.raises(HarjaxError, match=r"classifier\.npz is damaged"):
        harjax.load(tmp_path)
    assert (refit() / "classifier.npz").read_bytes() == whole


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("field", ["first_record", "shard"])
def test_an_index_that_misplaces_a_video_gives_no_score(version, field, run, data, model, tmp_path):
    path = shutil.copytree(data, tmp_path / "data") / Index.FILE
    fields = json.loads(path.read_text())
    video = next(each for each in fields["videos"] if each["name"] == model.run.test[0].name)
    video[field] ^= 1
    if version == 2:  # which has no checksum
        del fields["checksum"]
    path.write_text(json.dumps(fields | {"format_version": version}))
    with pytest.raises(HarjaxError, match=r"damaged.*harjax prepare"):
        harjax.evaluate(run, path.parent)


def test_a_run_whose_classes_have_changed_places_is_refused(run, tmp_path):
    fields = json.loads((run / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(fields | {"classes": fields["classes"][::-1]}))
    with pytest.raises(HarjaxError, match="does not match its checksum"):
        harjax.load(tmp_path)


@pytest.mark.parametrize("name", ["*00001-of-*", "signatures-*", "features.json", "index.json"])
def test_prepare_repairs_a_dataset(name, videos, data, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("harjax.data.workers.usable_cores", lambda: 1)
    copy = shutil.copytree(data, tmp_path / "data")
    (path,) = copy.glob(name)
    os.truncate(path, 50) if name == "features.json" else flip_bit(path, 8 * 1000)
    harjax.prepare(videos, copy, update=True)
    assert "already prepared" not in capsys.readouterr().err
    assert contents(copy) == contents(data)


def test_a_full_disk_during_a_checkpoint_is_one_line_and_loses_nothing(run, data, tmp_path):
    copy, first = shutil.copytree(run, tmp_path / "run"), saved_steps(run)[0]
    shutil.rmtree(copy / f"checkpoints/{saved_steps(run)[-1]}")
    code = """
import resource
from harjax.cli import main
from harjax.training.checkpoints import CheckpointWriter
save = CheckpointWriter.save
CheckpointWriter.save = lambda *given: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)) or save(*given)
main()
"""
    arguments = ["train", "da_cnn_bigru", "--data", data, "--out", copy, "--protocol=by-video:3", *set_options(TINY)]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    said = done.stderr.partition("Resuming")[2].splitlines()[1:]
    assert [line[:34] for line in said if not line.startswith("Training")] == ["Error: Cannot write the checkpoint"]
    assert "File too large" in said[-1]
    assert saved_steps(copy) == [first]
    assert harjax.load(copy).step == first


def test_someone_elses_index_is_not_taken_for_a_damaged_one(videos, tmp_path):
    (tmp_path / "index.json").write_text("{}")
    with pytest.raises(HarjaxError, match="already holds other files"):
        harjax.prepare(videos, tmp_path, update=True)
    assert (tmp_path / "index.json").read_text() == "{}"
