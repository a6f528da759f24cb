import json
import shutil

import jax
import pytest
from PIL import Image

import harjax
from harjax import HarjaxError
from harjax.data import Dataset
from harjax.data.protocols import make_split
from harjax.data.validation import validation_split
from harjax.runs.recipe_files import load_recipe
from harjax.workflows import trials
from harjax.workflows.tune import _Record
from tests.support import TINY, class_folders, set_options

FIXED = {key: value for key, value in TINY.items() if key != "train.learning_rate"}
QUICK = FIXED | {"search.particles": 3, "search.iterations": 2, "search.epochs": 2}


def tune(data, out, **more):
    overrides = QUICK | {key.replace("__", "."): value for key, value in more.items()}
    return harjax.tune("da_cnn_bigru", data, out, protocol="by-video:3", overrides=overrides)


def done(out):
    return [{**trial, "seconds": 0} for trial in json.loads((out / "search.json").read_text())["trials"]]


@pytest.fixture(scope="module")
def search(data, tmp_path_factory):
    """With the videos that it read, and the compilations so far at the end of each trial."""
    out, read, compiled, counts = tmp_path_factory.mktemp("tune") / "out", set(), [], []
    clip, run = Dataset.clip, trials.TrialRunner.run

    def listen(event, seconds, **_):
        compiled.append(event.endswith("jaxpr_to_mlir_module_duration"))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dataset, "clip", lambda self, video, *rest: read.add(video.name) or clip(self, video, *rest))
        patch.setattr(trials.TrialRunner, "run", lambda *all: (run(*all), counts.append(sum(compiled)))[0])
        jax.monitoring.register_event_duration_secs_listener(listen)
        result = tune(data, out)
        jax.monitoring.unregister_event_duration_listener(listen)
    return out, result, read, counts


def test_a_search_compiles_once_reads_no_test_video_and_writes_its_best(search, data):
    out, result, read, counts = search
    assert read == {video.name for video in make_split(Dataset(data).index, "by-video:3").train}
    assert len(counts) > 3
    assert counts[0] == counts[-1] > 0
    tried = done(out)
    assert tried[0]["settings"] == {"train.learning_rate": 0.002, "train.momentum": 0.9}
    assert len({trial["loss"] for trial in tried}) == len(counts)
    assert result.settings == min(tried, key=lambda trial: (trial["error"], trial["loss"]))["settings"]
    expected = load_recipe("da_cnn_bigru", FIXED | result.settings | {"augment.flip": False})
    assert load_recipe(result.recipe).settings == expected.settings
    assert Image.open(result.plot).height > 400


def test_the_winner_remembers_the_videos_that_chose_it(search, data, tmp_path, cli):
    shutil.copy(search[1].recipe, tmp_path / "copy.toml")
    (tmp_path / "child.toml").write_text('extends = "copy.toml"')
    (tmp_path / "printed.toml").write_text(cli("recipes", tmp_path / "child.toml").out)
    for command in (["train", "--fold=2"], ["crossval"], ["tune", "--fold=3"]):
        refused = cli(
            *command, tmp_path / "printed.toml", "--data", data, "--out", tmp_path / "no", "--protocol=by-video:3"
        )
        assert (refused.status, "were chosen on videos" in refused.err) == (1, True)
    assert not (tmp_path / "no").exists()
    assert (
        harjax.evaluate(harjax.train(tmp_path / "copy.toml", data, tmp_path / "run", protocol="by-video:3")).videos == 7
    )

    harjax.prepare(class_folders(tmp_path / "videos", per_class=2, seed=5), tmp_path / "other")
    elsewhere = harjax.train(tmp_path / "copy.toml", tmp_path / "other", tmp_path / "elsewhere", all_data=True)
    with pytest.raises(HarjaxError, match=r"14 of the 21 videos.*chose its settings"):
        harjax.evaluate(elsewhere, data)


def test_an_interrupted_search_ends_like_an_unbroken_one(search, data, tmp_path, monkeypatch, cli):
    out = shutil.copytree(search[0], tmp_path / "out")
    record = _Record.read(out)
    record.model_copy(update={"trials": record.trials[:4]}).write(out)
    (out / "search.json.partial").write_text("{")
    (out / "winner.toml").unlink()
    tune(data, out)
    assert (done(out), (out / "winner.toml").read_text()) == (done(search[0]), (search[0] / "winner.toml").read_text())

    monkeypatch.setattr(trials.TrialRunner, "run", lambda *_: pytest.fail("A finished search ran a trial"))
    finished = cli("tune", "da_cnn_bigru", "--data", data, "--out", out, "--protocol=by-video:3", *set_options(QUICK))
    assert (finished.status, "--protocol by-video:3 --out RUN" in finished.out) == (0, True)
    for change in ({"search__seed": 1}, {"search__train__momentum__low": 0.2}, {"train__seed": 1}):
        with pytest.raises(HarjaxError, match="holds another search"):
            tune(data, out, **change)


def test_trials_that_diverge_cost_only_themselves(data, tmp_path):
    rates = {"choices": [1e30, 0.01]}
    result = tune(data, tmp_path, search__train__learning_rate=rates, train__momentum=0.9, search__particles=6)
    assert (result.settings, result.failed > 0) == ({"train.learning_rate": 0.01}, True)
    assert "diverged" in done(tmp_path)[0]["failure"]


def test_a_search_over_the_classifier_trains_one_network(data, tmp_path, monkeypatch):
    trained, train = [], trials._TrialNetwork._train
    monkeypatch.setattr(trials._TrialNetwork, "_train", lambda *all: trained.append(1) or train(*all))
    fixed = {"train__momentum": 0.9, "train__learning_rate": 0.01, "classifier__kind": "shallow"}
    tune(data, tmp_path, search__classifier__penalty={"low": 0.01, "high": 10}, **fixed)
    assert (len(trained), len({trial["loss"] for trial in done(tmp_path)}) > 2) == (1, True)


def test_validation_is_the_datasets_own_or_whole_training_groups(data):
    index = Dataset(data).index
    sides = ["train"] * 4 + ["validation"] * 2 + ["test"]
    groups = ["a", "a", "b", "c", "d", "e", "e"]
    videos = [
        v.model_copy(update={"official": (sides[n % 7],), "group": groups[n % 7]}) for n, v in enumerate(index.videos)
    ]
    index = index.model_copy(update={"videos": tuple(videos)})
    assert {video.group for video in validation_split(index, make_split(index, "official"), 0).test} == {"d"}

    outer = make_split(index, "leave-one-group-out", 5)
    splits = [validation_split(index, outer, seed) for seed in range(4)]
    assert {frozenset(video.group for video in split.test) for split in splits} == set(map(frozenset, "abcd"))
    assert all(sorted((*s.train, *s.test), key=str) == sorted(outer.train, key=str) for s in splits)


def test_validation_grows_until_it_holds_every_class_or_is_refused(data):
    index = Dataset(data).index

    def validation_with(groups):
        videos = [v.model_copy(update={"group": f"{v.label}{n % groups}"}) for n, v in enumerate(index.videos)]
        grouped = index.model_copy(update={"videos": tuple(videos)})
        return validation_split(grouped, make_split(grouped, "all-data"), 0)

    split = validation_with(groups=2)
    assert {video.label for video in split.train} == {video.label for video in split.test} == set(index.classes)
    with pytest.raises(HarjaxError, match="too few groups"):
        validation_with(groups=1)
