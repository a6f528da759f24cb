"""Each archive holds what a release wrote: a dataset of generated videos, runs, and the runs' answers."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import harjax
from harjax.data import Dataset
from harjax.data.index import Index
from harjax.runs.run import Run


def unpack(version, folder, cache):
    """Gives each run's answers."""
    with tarfile.open(Path(__file__).with_name(f"version{version}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    (folder / "cache").rename(cache)
    return json.loads((folder / "answers.json").read_text())


def assert_answers(run, answers):
    found = {scored.video: scored.probabilities for scored in harjax.evaluate(run).predictions}
    assert found == {video: pytest.approx(expected, abs=1e-3) for video, expected in answers.items()}


@pytest.mark.parametrize("version", range(1, Index.FORMAT_VERSION + 1))
def test_what_a_release_stored_gives_the_same_answers(version, tmp_path, cache):
    runs = unpack(version, tmp_path, cache)
    assert runs
    for run, answers in runs.items():
        assert_answers(tmp_path / run, answers)
    Dataset(tmp_path / "data").verify()


def test_a_refitted_old_run_is_still_judged_by_its_own_fold(tmp_path, cache):
    unpack(1, tmp_path, cache)
    new = harjax.refit(tmp_path / "dinov2_linear", tmp_path / "new", overrides={"classifier.kind": "knn"})
    assert Run.open(new).recipe.has_old_defaults


@pytest.mark.filterwarnings("error:Sharding info not provided")
@pytest.mark.parametrize("name", ["dinov2_linear", "inbrwsa"])
def test_an_old_runs_command_keeps_the_defaults_that_it_began_with(name, tmp_path, cache, capsys):
    answers, run = unpack(1, tmp_path, cache)[name], Run.open(tmp_path / name)
    changed = ("window.remainder", "augment.flip", "encoder.centre_crop", "classifier.kind")
    overrides = {key: value for key, value in run.recipe.settings.items() if key not in changed}

    def train(**more):
        harjax.train(name, tmp_path / "data", tmp_path / name, protocol=run.protocol, overrides=overrides | more)

    train()
    assert "already finished" in capsys.readouterr().err
    assert_answers(tmp_path / name, answers)
    with pytest.raises(harjax.HarjaxError, match=r"window\.remainder was drop, not cover"):
        train(**{"window.remainder": "cover"})
    if name == "dinov2_linear":  # an old checkpoint has no checksums, but one that is cut short cannot be read
        shutil.rmtree(next((tmp_path / name).glob("checkpoints/*/variables/*kernel")))
        train()
        assert (harjax.load(tmp_path / name).step, (tmp_path / name / "damaged").is_dir()) == (run.steps, True)
