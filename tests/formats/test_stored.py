"""Each archive holds what a release wrote: a dataset of generated videos, runs, and the runs' answers."""

import json
import tarfile
from pathlib import Path

import pytest

import harjax
from harjax.data.index import Index


@pytest.mark.parametrize("version", range(1, Index.FORMAT_VERSION + 1))
def test_what_a_release_stored_gives_the_same_answers(version, tmp_path, cache):
    with tarfile.open(Path(__file__).with_name(f"version{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "cache").rename(cache)
    runs = json.loads((tmp_path / "answers.json").read_text())
    assert runs
    for run, answers in runs.items():
        found = {scored.video: scored.probabilities for scored in harjax.evaluate(tmp_path / run).predictions}
        assert found == {video: pytest.approx(expected, abs=1e-3) for video, expected in answers.items()}
