"""Stages that are defined only here go through every command."""

import dataclasses
import enum
import json
import pickle
import re
import shutil
from collections.abc import Callable, Sequence
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from PIL import Image

import harjax
from harjax import HarjaxError
from harjax.pipeline.embeddings import Example, TrainingSet
from harjax.pipeline.pipeline import Pipeline
from harjax.pipeline.stages import Encoder
from harjax.pipeline.tracing import bytecode
from harjax.runs.recipe_files import load_recipe, parse_override, recipe_text
from harjax.training.checkpoints import saved_steps
from harjax.video.clips import ArrayClip
from tests.support import CLASSES, ROOT, python, tinted

SMALL = {"window.frames": 4, "window.size": 16, "train.epochs": 12, "train.batch_size": 4, "train.dtype": "float32"}
SMALL |= {"train.learning_rate": 0.05, "head.kind": "mean", "augment.min_crop": 1, "augment.flip": False}


class Pool(enum.Enum):
    MEAN, MAX = "mean", "max"


@harjax.register_encoder("by_frame")
class ByFrame(nn.Module):
    widths: Sequence[int] = (4,)
    version: str | None = None  # stages have an attribute of this name
    activation: Callable = nn.relu
    pool: Pool = Pool.MEAN
    sloppy: tuple[int] = (1, 2)
    unhashable: dict = dataclasses.field(default_factory=dict)

    @nn.compact
    def __call__(self, frames, *, train):
        x = frames - 128  # which would wrap around in uint8
        for width in self.widths:  # XLA cannot differentiate groups under harjax's options for the CPU
            x = nn.Conv(3 * width, (3, 3), strides=2, feature_group_count=3)(x)
            x = self.activation(nn.BatchNorm(not train, momentum=0.5)(x))
        return nn.Dropout(0.2)(x.mean((1, 2)), deterministic=not train)


@harjax.register_encoder("by_window", scope="window")
class ByWindow(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, windows, *, train):
        x = nn.remat(nn.Conv)(self.width, (2, 4, 4), strides=(2, 4, 4), name="Conv_0")(windows / 128 - 1)
        return nn.Dropout(0.1, deterministic=not train)(x.mean((2, 3)))


@pytest.mark.parametrize("encoder", [{"kind": "by_frame", "widths": [2]}, {"kind": "by_window", "width": 6}])
def test_a_module_cross_validates_resumes_predicts_watches_explains_and_exports(encoder, data, tmp_path):
    overrides = SMALL | {f"encoder.{key}": value for key, value in encoder.items()}
    options, run = {"protocol": "by-video:2", "overrides": overrides}, tmp_path / "folds/fold1"
    assert harjax.crossval("da_cnn_bigru", data, tmp_path / "folds", **options).correct == 21
    model = harjax.load(run)
    assert model.variables["params"]["encoder"]["Conv_0"]["kernel"].shape[-1] == 6
    assert pickle.loads(pickle.dumps(model.run)) == model.run  # as hosts exchange it

    shutil.rmtree(run / "checkpoints" / str(saved_steps(run)[-1]))
    resumed = harjax.load(harjax.train("da_cnn_bigru", data, run, **options))
    np.testing.assert_equal(resumed.trained_variables, model.trained_variables)

    footage = np.concatenate([tinted(colour, 99, 40)[:, 8:24, 8:24] for colour in CLASSES.values()])
    assert [segment.label for segment in harjax.watch(model, footage, window=0.4)] == list(CLASSES)
    prediction = harjax.explain(model, footage[:4], tmp_path / "why.png")
    assert (prediction.label, Image.open(tmp_path / "why.png").height // 226) == ("NA", 2)
    harjax.export(run, tmp_path / "model.jax")
    exported = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes())).call(footage[None, :4])
    assert {name: each[0] for name, each in exported.items()} == pytest.approx(prediction.probabilities, abs=1e-5)


def test_the_manuals_examples_run(data, videos, tmp_path, monkeypatch):
    """On less data and for fewer epochs."""
    shutil.copytree(data, tmp_path / "harjax-demo/data")
    for video in shutil.copytree(videos, tmp_path / "harjax-demo/videos").rglob("*.mp4"):
        video.rename(video.with_name(video.name.replace("clip ", "figure")))
    monkeypatch.chdir(tmp_path)
    pages = "".join((ROOT / f"docs/own-{page}.md").read_text() for page in ("model", "dataset"))
    code = "".join(re.findall(r"```python\n([^`]*)```", pages)).replace("=strided)", '=strided, protocol="by-video:2")')
    exec(code.replace('"train.epochs": 10', '"train.epochs": 2'), names := {"__name__": __name__})
    assert (names["index"].protocol, {video.group for video in names["index"].videos}) == (
        "grouped",
        {f"figure{number}" for number in range(7)},
    )
    assert not harjax.data.Dataset("data/figures").index.is_published  # or it would be flipped unasked
    by_hand = harjax.load("runs/by_hand")
    assert sum(by_hand.predict(tinted((99, 99, 99), 0)).probabilities.values()) == pytest.approx(1)
    assert by_hand.predict(np.zeros((9, 16, 16, 3), np.uint8)).reason == "nothing moves"
    with pytest.raises(HarjaxError, match=r"runs features\.kind=motion_by_row and classifier\.kind=centroids on"):
        harjax.export("runs/by_hand", "model.jax")


def test_fields_are_settings_in_toml_and_on_the_command_line(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "da_cnn_bigru"\n[encoder]\nkind = "by_frame"\nwidths = [2, 5]')
    recipe = load_recipe(tmp_path / "mine.toml", dict(map(parse_override, ["encoder.version=b", "encoder.pool=max"])))
    assert recipe.encoder.build(np.float32) == ByFrame((2, 5), "b", pool=Pool.MAX)
    (tmp_path / "again.toml").write_text(recipe_text(plain := load_recipe(tmp_path / "mine.toml")))
    assert load_recipe(tmp_path / "again.toml").settings == plain.settings
    for override, message in [
        ("encoder.width=3", "only with encoder.kind="),
        ("encoder.widht=3", "Did you mean 'encoder.widths'"),
        ("encoder.widths=[1.5]", "encoder.widths is 1.5"),
        ("encoder.activation=gelu", "Unknown key"),
        ("train.accumulate=2", "batch norm"),
    ]:
        with pytest.raises(HarjaxError, match=re.escape(message)):
            load_recipe(tmp_path / "mine.toml", dict([parse_override(override)]))


def module_that(function, **fields):
    body = {"__call__": nn.compact(lambda self, x, *, train: function(self, x)), "__annotations__": fields}
    return type("Mine", (nn.Module,), {**body, "__module__": __name__})


@pytest.mark.parametrize(
    ("table", "module", "message"),
    [
        ("encoder", module_that(lambda _, x: x), r"must give one array \[N, F\], and for 5 frames it gives \[5, 64"),
        ("encoder", module_that(lambda _, x: x.reshape(7, 7)), r"fails at line \d+ of .*test_own_stages.py.*reshape"),
        ("encoder", module_that(lambda _, x: nn.Dropout(0.5)(x, False)), "needs PRNG"),
        ("encoder", module_that(lambda _, x: x, depth=int), "encoder.depth needs a value"),
        ("encoder", module_that(lambda _, x: x, kind=str), "Rename that field"),
        ("encoder", nn.Dense, "must take a flag for training"),
        ("head", module_that(lambda _, x: x[:, 0].squeeze()), "for a batch of one"),
        ("head", module_that(lambda _, x: {"logits": x[:, 0]}, classes=int), "gives no array"),
        ("head", module_that(lambda _, x: x, depth="Missing"), "annotations of Mine"),
        (
            "features",
            type("Mine", (harjax.Features,), {"__module__": __name__, "output_spec": lambda *_: 3}),
            "must return",
        ),
        ("head", module_that(lambda _, x: x), "must give an embedding"),
        ("head", module_that(lambda _, x: x[:, 0], classes=int), "or logits"),
        ("features", ByWindow, "must be a subclass of harjax.Features"),
        ("features", type("Mine", (harjax.Features,), {"__module__": __name__}), "must declare the shape"),
    ],
)
def test_a_faulty_stage_is_refused_before_any_work(table, module, message):
    with pytest.raises(HarjaxError, match=message):  # noqa: PT012
        getattr(harjax, f"register_{table}")("faulty")(module)
        load_recipe("hor" if table == "features" else "da_cnn_bigru", {f"{table}.kind": "faulty"})


def test_a_name_that_is_taken_or_left_out_is_refused():
    with pytest.raises(HarjaxError, match=r"'da_cnn' is taken by harjax\.methods"):
        harjax.register_encoder("da_cnn")(ByWindow)
    with pytest.raises(HarjaxError, match=r"'ucf101' is taken"):
        harjax.register_dataset("UCF101")(lambda source: [])
    with pytest.raises(HarjaxError, match=r'Write @harjax\.register_head\("name"\)'):
        harjax.register_head(ByWindow)


def test_an_edited_module_does_not_pass_for_the_one_that_was_trained(data, tmp_path, capsys):
    helper = SimpleNamespace(means=[1, 2, 3], width=3)  # as in a notebook, where it changes and the class does not

    def logits(own, x):
        return nn.Dense(own.classes)(nn.Dense(helper.width)(x.mean((1, 2, 3)) / 255 - jnp.array(helper.means)))

    def train():
        overrides = SMALL | {"encoder.kind": "none", "head.kind": "edited", "train.epochs": 1}
        return harjax.train("da_cnn_bigru", data, tmp_path / "run", overrides=overrides)

    for _ in range(2):
        harjax.register_head("edited")(module_that(logits, classes=int))
        before = harjax.load(train()).predict(frames := tinted((99, 99, 99), 0))
    assert "Warning" not in capsys.readouterr().err
    helper.means = [3, 2, 1]
    with pytest.raises(HarjaxError, match=r"the code of head\.kind=edited has changed"):
        train()
    assert harjax.load(tmp_path / "run").predict(frames) != before
    assert "Warning" in capsys.readouterr().err
    helper.width = 5
    with pytest.raises(HarjaxError, match=r"Dense_\d/\w+ as \[3.*now needs \[5"):
        harjax.load(tmp_path / "run")
    harjax.register_head("edited")(module_that(lambda _, x: x, depth=int))
    with pytest.raises(HarjaxError, match=r"does not fit its stages as they are now: head\.depth needs a value"):
        harjax.load(tmp_path / "run")


@pytest.mark.parametrize(
    "member",
    [
        "gain = {}",
        "def f(self, k={}): pass",
        "def f(self, *, k={}): pass",
        "@staticmethod\n def f(): return {}",
        "@classmethod\n def f(cls): return {}",
        "@property\n def f(self): return [{} for _ in self]",
        "@jax.jit\n def f(x): return x in {{'a', {}}}",
    ],
)
def test_any_edit_to_a_class_or_its_base_changes_its_digest_and_a_comment_does_not(member):
    def of(number, comment=""):
        source = f"{comment}\nclass Base(harjax.Features):\n {member.format(number)}\nclass Mine(Base): pass"
        exec(source, names := {"harjax": harjax, "jax": jax})
        return bytecode(names["Mine"])

    assert of(1) == of(1, "# Moved\n") != of(2)


def test_a_users_head_sees_its_devices_whole_share_of_the_batch():
    sizes = []
    harjax.register_head("mixing")(module_that(lambda _, x: sizes.append(len(x)) or x.mean(1) - x.mean((0, 1))))
    pipeline = Pipeline(load_recipe("da_cnn_bigru_paper", SMALL | {"head.kind": "mixing", "train.batch_size": 12}), 3)
    trainer, table = pipeline.trainer(), jax.ShapeDtypeStruct((9, 16 * 16 * 3), np.uint8)
    trainer.resident_steps.trace(*trainer.resident_arguments(trainer.state_shapes(pipeline.variable_shapes()), table))
    assert sizes[-1] == 12 // 4


@pytest.mark.parametrize("arrays", [{}, [1], {"a/b": 1}, {0: 1}, {"a": object()}, {"a": [np.ones(1), np.ones(2)]}])
def test_a_classifier_that_could_not_be_stored_is_refused(arrays):
    mine = type("Mine", (harjax.Classifier,), {"kind": "mine", "fit": lambda *_: arrays})
    with pytest.raises(HarjaxError, match="numeric arrays"):
        mine().fit_clips(TrainingSet([Example(np.ones((1, 2)), 0, 0)], 2))


def test_clip_features_are_kept_between_runs_only_with_a_version_and_until_they_are_edited(data, tmp_path):
    def calls_with(version, function):
        calls.clear()
        body = {"version": version, "output_spec": lambda _, given: given.features(3), "__call__": function}
        harjax.register_features("colours")(type("Colours", (harjax.Features,), body | {"__module__": __name__}))
        overrides = {"features.kind": "colours", "window.size": 16, "classifier.distance": "euclidean"}
        run = harjax.train(
            "hor", data, tmp_path / str(len(list(tmp_path.iterdir()))), all_data=True, overrides=overrides
        )
        assert harjax.load(run).predict(tinted(CLASSES["NA"], 99)).label == "NA"
        return len(calls) - 1

    calls = []
    mean, peak = (lambda _, x: calls.append(1) or x.mean((1, 2))), (lambda _, x: calls.append(1) or x.max((1, 2)))
    assert [calls_with(1, mean), calls_with(1, mean), calls_with(1, peak), calls_with(2, peak)] == [21, 0, 21, 21]
    assert min(calls_with(None, mean), calls_with(None, mean)) >= 21
    with pytest.raises(HarjaxError, match=r"declares rows \[steps, 3\], and gives \[\d+, 16\]"):
        calls_with(None, lambda _, x: x.mean((1, 3)))


def test_a_frozen_encoder_of_windows_is_cached_by_window(data, tmp_path, monkeypatch):
    variables = ByWindow().init(jax.random.key(0), jnp.zeros((1, 4, 16, 16, 3)), train=False)

    @harjax.register_encoder("frozen_windows", scope="window")
    class Frozen(Encoder):
        pretrained, trains, version = True, False, 1

        def build(self, dtype):
            return ByWindow()

        def load(self, dtype):
            return variables

    overrides = SMALL | {"encoder.kind": "frozen_windows", "window.sampling": "consecutive", "window.hop": 3}
    model = harjax.load(harjax.train("da_cnn_bigru", data, tmp_path / "run", all_data=True, overrides=overrides))
    frames = tinted(CLASSES["NA"], 99, 8)[:, 8:24, 8:24]
    logits = model.module.apply(model.variables, np.stack([frames[:4], frames[3:7], frames[4:]]))
    prediction = model.predict(frames)
    np.testing.assert_allclose(list(prediction.probabilities.values()), nn.softmax(logits).mean(0), atol=1e-5)
    assert prediction.label == "NA"
    monkeypatch.setattr(Frozen, "load", lambda *_: pytest.fail("The weights were read"))
    dataset = harjax.data.Dataset(data)
    answers = [
        model.prediction(parts).label
        for parts in harjax.load(model.directory).score_prepared(dataset, dataset.index.videos)
    ]
    assert answers == [video.label for video in dataset.index.videos]


@pytest.mark.parametrize("name", ["da_cnn_bigru", "inbrwsa", "mhi_cnn3d", "hor", "vit_lstm_paper"])
def test_shipped_stages_give_what_they_declare(name, weights):
    pretrained = {"encoder.weights": weights, "encoder.output": "features"} if "vit" in name else {}
    pipeline = Pipeline(load_recipe(name, pretrained).pinned(), 3)
    specs = pipeline.fixed.specs
    for stage, following in ((pipeline.recipe.encoder, "features"), (pipeline.recipe.head, "classifier")):
        if stage.table == "head" or not stage.is_absent:
            assert jax.tree.leaves(stage.traced(specs[stage.table]).output)[-1].shape[1:] == specs[following].shape


def test_an_installed_plugin_serves_the_command_line_and_a_run_never_imports_what_it_names(run, data, tmp_path):
    (tmp_path / "lab-1.dist-info").mkdir()
    (tmp_path / "lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1")
    (tmp_path / "lab-1.dist-info/entry_points.txt").write_text("[harjax.plugins]\nbroken = absent\nlab = lab")
    (tmp_path / "lab.py").write_text(
        "from __future__ import annotations\nimport harjax, flax.linen as nn\nfrom collections.abc import Sequence\n"
        "@harjax.register_encoder('from_lab')\nclass Lab(nn.Module):\n    sizes: Sequence[int] = (7,)\n"
        "    def __call__(self, x, train): return x.mean((1, 2))"
    )
    (tmp_path / "mine.toml").write_text('encoder.kind = "from_lab"')
    (tmp_path / "trap.py").write_text("print('imported')")
    stored = json.loads((run / "run.json").read_text())
    stored["format_version"], stored["recipe"]["encoder"] = 2, {"kind": "trap"}
    (tmp_path / "run.json").write_text(json.dumps(stored))
    code = """
import contextlib, sys
from harjax.cli import main
sys.stderr = sys.stdout
for sys.argv in (["harjax", "recipes", "mine.toml"], ["harjax", "evaluate", "."]):
    with contextlib.suppress(SystemExit):
        main()
"""
    printed = python(code, cwd=tmp_path)
    assert "encoder.sizes = [7]" in printed
    assert "The plugin absent failed to load" in printed
    assert "needs the encoder.kind 'trap', which is not registered" in printed
    assert "imported" not in printed


def test_a_mirror_that_works_in_place_leaves_the_clip_alone():
    @harjax.register_features("in_place")
    class InPlace(harjax.Features):
        def output_spec(self, given):
            return given.features(3)

        def __call__(self, frames):
            return frames.mean((1, 2))

        def mirror(self, row):
            return np.negative(row, out=row)

    fixed = Pipeline(load_recipe("hor", {"features.kind": "in_place"}), 2).fixed
    clip = fixed.of_clip(ArrayClip(np.ones((2, 64, 64, 3), np.uint8)))
    assert [np.sum(list(each.read([0, 1]))) for each in (clip.mirrored, clip)] == [-6, 6]
