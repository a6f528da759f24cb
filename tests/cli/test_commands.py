import json
import re
import shutil
import tomllib

import numpy as np
import pytest

import harjax
from harjax.cli import output
from harjax.data_builders import PUBLISHED
from harjax.metrics import score
from harjax.runs.recipe_files import load_recipe, shipped_recipes
from tests.support import CLASSES, ROOT, TINY, numbered, set_options, write_video


def test_the_demo_tells_motions_apart(cli, tmp_path):
    done = cli("demo", "--out", tmp_path / "demo")
    correct, videos = map(int, re.search(r"\((\d+)/(\d+) videos", done.out).groups())
    assert done.status == 0
    assert correct >= 0.9 * videos >= 50
    assert "generated" in done.out

    model = harjax.load(tmp_path / "demo/run")
    frames = harjax.read_video(next(tmp_path.glob("demo/videos/**/raise_arms/figure50.mp4")))
    assert (model.predict(frames).label, model.predict(frames[::-1]).label) == ("raise_arms", "lower_arms")


def test_evaluate(cli, run):
    text = cli("evaluate", run).out
    assert "100.0% (7/7 videos; 95% interval 64.6% to 100.0%)" in text
    assert "by-video:3, fold 1" in text
    assert all(text.partition("Class ")[2].count(name) == 2 for name in CLASSES)
    assert re.search(r"Balanced  100\.0%.*\nBaseline  42\.9% \(always answering the commonest class", text)
    assert "Top-5" not in text
    fields = json.loads(cli("evaluate", run, "--json").out)
    assert (fields["accuracy"], fields["videos"], fields["protocol"]) == (1, 7, "by-video:3")
    assert (fields["classes"], np.trace(fields["confusion"])) == (sorted(CLASSES), 7)


def test_version(cli):
    stated = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cli("--version").out == f"harjax {stated}\n"


def test_many_classes_show_the_commonest_mistakes(capsys):
    confusion = 9 * np.eye(101, dtype=int)
    confusion[3, 7], confusion[50, 2] = 2, 5
    truth, answers = np.argwhere(confusion).repeat(confusion[confusion > 0], axis=0).T
    output._print_confusion(score(truth, np.eye(101)[answers], [f"c{number}" for number in range(101)]))
    assert [line.split() for line in capsys.readouterr().out.splitlines()[2:]] == [
        ["c50", "as", "c2", "5"],
        ["c3", "as", "c7", "2"],
    ]


def test_predict_answers_for_every_good_file_and_names_the_bad(cli, run, videos, tmp_path):
    (tmp_path / "notes.txt").write_text("FFmpeg can show a text file as a video.\n" * 200)
    good = [videos / label / "clip 1.mp4" for label in CLASSES]
    done = cli("predict", run, good[0], tmp_path / "notes.txt", *good[1:], tmp_path / "absent.mp4", "--json")
    lines = [json.loads(line) for line in done.out.splitlines()]
    assert [(line["video"], line["label"]) for line in lines] == list(zip(map(str, good), CLASSES, strict=True))
    assert all(sum(line["probabilities"].values()) == pytest.approx(1) for line in lines)
    assert done.status == 1
    assert re.search(r"notes\.txt: it is not a video.*\n.*absent\.mp4: there is no such file", done.err)
    assert cli("predict", run, good[1]).out.startswith(f"{good[1]}: [bold]green ")


def test_finished_work_exits_zero(cli, run, data, videos):
    prepared = cli("prepare", videos, "--out", data)
    trained = cli("train", "da_cnn_bigru", "--data", data, "--out", run, "--protocol=by-video:3", *set_options(TINY))
    assert (prepared.status, trained.status) == (0, 0)
    assert "already prepared" in prepared.err
    assert "already finished" in trained.err


def test_prepare_ends_with_a_summary(cli, videos, tmp_path):
    source = shutil.copytree(videos, tmp_path / "videos")
    shutil.copy(source / "NA/clip 0.mp4", source / "青 007/copy.mp4")
    (source / "NA/cut.mp4").write_bytes((source / "NA/clip 2.mp4").read_bytes()[:2000])
    write_video(source / "na/fast.mp4", numbered(range(50)), rate=50)
    lines = [" ".join(line.split()) for line in cli("prepare", source, "--out", tmp_path / "data").out.splitlines()]
    assert {
        "1 NA 7 ? 0.1 s 0.4 s 1.6 s",
        "3 na 1 ? 1.0 s 1.0 s 1.0 s",
        "Frame rate 25 a second; the sources: 22 at 25, 1 at 50",
        "Protocol by-video",
        "Note These count as different classes: NA, na",
        "NA/clip 0.mp4 = 青 007/copy.mp4 (the labels differ)",
        "NA/cut.mp4: it is truncated",
    } <= set(lines)


def test_the_help_names_every_dataset(cli):
    assert set(PUBLISHED) <= set(re.findall(r"\w+", cli("prepare", "--help").out))


def test_bench(cli, data, brief_timings):
    fields = json.loads(cli("bench", "da_cnn_bigru", "--data", data, "--json", *set_options(TINY)).out)
    assert (fields["batch_shape"], fields["dtype"], fields["device"]) == ([4, 4, 16, 16, 3], "float32", "4 x cpu")
    assert all(fields[key] > 0 for key in ("inference_fps", "training_fps", "input_fps", "compile_seconds"))


def test_recipes_lists_them_and_prints_one_as_a_recipe(cli, tmp_path):
    assert [line.split()[0] for line in cli("recipes").out.splitlines()] == list(shipped_recipes())
    (tmp_path / "copy.toml").write_text(cli("recipes", "cnn_lstm").out)
    assert load_recipe(tmp_path / "copy.toml").settings == load_recipe("cnn_lstm").settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("prepare absent --out new", "absent does not exist"),
        ("prepare empty --out new", "No class folders with videos in empty"),
        ("prepare fake --out new", "text.mp4: it is not a video"),
        ("prepare fake --out new --dataset ufc101", "Did you mean 'ucf101'"),
        ("prepare fake --out new --dataset ucf101", "UCF-101/<Class>"),
        ("prepare fake --out new --fps 0", "--fps must be above 0"),
        ("prepare VIDEOS --out fake", "fake already holds other files"),
        ("prepare VIDEOS --out fake/walk/text.mp4", "is a file"),
        ("prepare VIDEOS --out fake/walk/text.mp4/new", "text.mp4"),
        ("train da_cnn_bigur --data DATA --out new", "Unknown recipe 'da_cnn_bigur'. Did you mean 'da_cnn_bigru'"),
        ("train absent.toml --data DATA --out new", "no recipe file absent.toml"),
        ("train cnn_gru --data DATA --out new --set train.epocs=1", "Did you mean 'train.epochs'"),
        ("train cnn_gru --data absent --out new", "absent does not exist"),
        ("train cnn_gru --data fake --out new", "fake is not a prepared dataset"),
        ("train cnn_gru --data DATA --out new --fold 6", "folds 1 to 5"),
        ("train cnn_gru --data DATA --out new --set train.ema=0.9", "'train.ema'. Choose from: train.epochs"),
        ("predict dinov2_linear clip.mp4", "dinov2_linear is a recipe, and this takes a run"),
        ("export run --out model.ONNX", "cannot write .onnx"),
        ("train cnn_gru --data DATA --out new --protocol oficial", "Did you mean 'official'"),
        ("evaluate absent", "absent does not exist"),
        ("predict empty clip.mp4", "empty is not a run"),
        ("bench nothing", "Unknown recipe 'nothing'"),
        ("demo --out fake", "fake already holds other files"),
    ],
)
def test_a_mistake_gets_a_short_message_and_writes_nothing(
    cli, data, videos, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "fake/walk").mkdir(parents=True)
    (tmp_path / "fake/walk/text.mp4").write_text("no video")
    before = sorted(tmp_path.rglob("*"))
    done = cli(*({"DATA": data, "VIDEOS": videos}.get(word, word) for word in arguments.split()))
    assert (done.status, done.out) == (1, "")
    assert message in done.err
    assert sorted(tmp_path.rglob("*")) == before
