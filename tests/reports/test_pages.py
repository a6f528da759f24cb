import csv
import html.parser
import json
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

import harjax
from harjax.errors import HarjaxError
from harjax.reports.watch_files import WatchFiles
from harjax.watching.segments import Segment
from harjax.workflows.compare import mcnemar
from tests.scenes import keypoints

NAMES = {"<b>&": "kick", "=1+1": "wave", '"><script>-->': "walk"}


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.sources = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """One video is filed under the wrong class."""
    folder = tmp_path_factory.mktemp("awkward")
    for label, action in NAMES.items():
        (folder / "source" / label).mkdir(parents=True)
        for take in range(6):
            np.save(folder / "source" / label / f"@<i>{take}.npy", keypoints(action, take))
    np.save(folder / "source/=1+1/<img src=x>.npy", keypoints("kick", 9))
    harjax.prepare(folder / "source", folder / "<u>data")
    files = {"report": folder / "folds/report.html", "csv": folder / "answers.csv"}
    return folder, harjax.crossval(
        "pose_svm",
        folder / "<u>data",
        folder / "folds",
        protocol="by-video:2",
        overrides={"augment.flip": True},
        **files,
    )


def test_a_report_is_whole_in_one_file_and_names_stay_text(awkward):
    folder, result = awkward
    page = Page(folder / "folds/report.html")
    assert {*NAMES, "=1+1/<img src=x>.npy", f"{result.accuracy:.1%}", "pose_svm on <u>data"} <= set(page.texts)
    assert "script" not in page.tags
    assert len(page.sources) == result.videos - result.correct >= 1
    assert all(source.startswith("data:image/jpeg") for source in page.sources)
    for name in NAMES:
        pairs = [(each.truth == name, each.probabilities[name]) for each in result.predictions]
        assert f"average precision {average_precision_score(*zip(*pairs, strict=True)):.2f}" in page.texts


def test_names_stay_text_in_tables_and_subtitles(awkward, tmp_path):
    header, *rows = csv.reader((awkward[0] / "answers.csv").read_text("utf-8-sig").splitlines())
    assert header[5:] == ['"><script>-->', "<b>&", "'=1+1"]
    assert {row[1] for row in rows} == set(header[5:])
    assert not any(cell.startswith("=") for row in rows for cell in row)
    with ExitStack() as stack:
        files = WatchFiles([None, tmp_path / "s.vtt", tmp_path / "t.png", tmp_path / "s.csv"], 25, stack)
        for number, label in enumerate([*NAMES, "a\n\nb", None]):
            files.add_segment(Segment(number * 3599.9996, (number + 1) * 3599.9996, label, 0.9, None, {}))
    cues = [cue.splitlines() for cue in (tmp_path / "s.vtt").read_text().split("\n\n")[1:]]
    assert [cue[1:] for cue in cues] == [
        [f"{text} (90%)"] for text in ("&lt;b&gt;&amp;", "=1+1", '"&gt;&lt;script&gt;--&gt;', "a b")
    ]
    assert cues[0][0] == "00:00:00.000 --> 01:00:00.000"
    assert '"\'=1+1"' in (tmp_path / "s.csv").read_text()


def test_a_trained_runs_report_has_its_curves(run, tmp_path, cli):
    assert cli("evaluate", run, "--report", tmp_path / "new/report.html").status == 0
    assert Page(tmp_path / "new/report.html").sources[0].startswith("data:image/svg+xml")
    (tmp_path / "labels.csv").write_text("path,label")
    assert "holds something else" in cli("evaluate", run, "--csv", tmp_path / "labels.csv").err


def test_runs_on_the_same_videos_are_ranked_and_others_are_refused(awkward, tmp_path, cli):
    folder, result = awkward
    overrides = {"classifier.kind": "knn", "classifier.neighbours": 99, "augment.flip": True}
    harjax.crossval("pose_svm", folder / "<u>data", tmp_path / "<b>", protocol="by-video:2", overrides=overrides)
    found = json.loads(cli("compare", tmp_path / "<b>", folder / "folds", "--out", tmp_path / "c.html", "--json").out)
    best, worst = found["runs"]
    assert (best["run"], best["correct"], best["p_value"]) == (str(folder / "folds"), result.correct, None)
    assert worst["p_value"] < 0.1
    assert best["parameters"] > 481_068
    assert {str(tmp_path / "<b>"), *NAMES} <= set(Page(tmp_path / "c.html").texts)
    shutil.rmtree(tmp_path / "<b>/fold2")
    for others in ([folder / "folds", tmp_path / "<b>"], [folder / "folds/fold1", folder / "folds/fold2"]):
        with pytest.raises(HarjaxError, match="Refusing to rank"):
            harjax.compare(others, tmp_path / "d.html")
    assert not (tmp_path / "d.html").exists()


def test_mcnemars_test_counts_only_the_videos_on_which_two_runs_differ():
    first, second = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [50, 5, 0, 9], axis=1).astype(bool)
    assert (mcnemar(first, second), mcnemar(first, first)) == (2 / 2**5, 1)
