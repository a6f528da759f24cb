import re

import pytest

from harjax import HarjaxError
from harjax.methods.heads import Mean
from harjax.runs.recipe_files import load_recipe, parse_override, shipped_recipes


@pytest.mark.parametrize(
    ("name", "attention", "cell", "bidirectional"),
    [
        ("da_cnn_bigru", "dual", "gru", True),
        ("da_cnn_bigru_paper", "dual", "gru", True),
        ("cnn_lstm", "none", "lstm", False),
        ("cnn_bilstm", "none", "lstm", True),
        ("cnn_gru", "none", "gru", False),
        ("cnn_bigru", "none", "gru", True),
    ],
)
def test_shipped_recipes_are_what_their_names_say(name, attention, cell, bidirectional):
    recipe = load_recipe(name)
    assert (recipe.encoder.attention, recipe.head.cell, recipe.head.bidirectional) == (attention, cell, bidirectional)
    assert recipe.description
    if attention == "none":
        assert recipe.train == load_recipe("da_cnn_bigru").train


def test_a_file_saved_on_windows_extends_another(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "cnn_gru"\ntrain.seed = 3\n')
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbfextends = "base.toml"\r\n\r\n[train]\r\nepochs = 2\r\n')
    recipe = load_recipe(tmp_path / "mine.toml", {"head.cell": "lstm"})
    changes = {"train.seed": 3, "train.epochs": 2, "head.cell": "lstm"}
    assert (recipe.name, recipe.settings) == ("mine", load_recipe("cnn_gru").settings | changes)


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("train.learning_rate=1e-3", "train.learning_rate", 0.001),
        ("train.learning_rate=.5", "train.learning_rate", 0.5),
        (" augment.flip = False", "augment.flip", False),
        ("encoder.attention=none", "encoder.attention", "none"),
        ("head.widths=[8, 4]", "head.widths", [8, 4]),
    ],
)
def test_overrides_as_typed(text, key, value):
    assert load_recipe("da_cnn_bigru", dict([parse_override(text)])).settings[key] == value


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Unknown key 'train.epoch'. Did you mean 'train.epochs'?"),
        ("epochs=3", "Did you mean 'train.epochs'?"),
        ("seed=3", "train.seed"),
        ("train.epochs", "KEY=VALUE"),
        ("train.epochs=many", "train.epochs is 'many'"),
        ("train.epochs=0", "train.epochs must be above 0"),
        ("train.learning_rate=inf", "train.learning_rate"),
        ("train.warmup=1.5", "train.warmup must be"),
        ("head.widths=[]", "head.widths must be above 0"),
        ("head.widths=8", "list"),
        ("head.cell=rnn", "'gru' or 'lstm'"),
        ("head.kind=linear", "Unknown head.kind 'linear'"),
        ("head.dropout=1", "head.dropout must be"),
        ("encoder.train_blocks=2", "goes only with encoder.kind=pretrained"),
        ("train.accumulate=2", "batch norm"),
        ("window.size=8", "da_cnn needs a window.size of at least 16"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(HarjaxError, match=re.escape(message)):
        load_recipe("da_cnn_bigru", dict([parse_override(override)]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n", "is empty"),
        (b"[train\n", "not valid TOML.*line 1"),
        (b"[trian]\nepochs = 1", "Unknown key 'trian.epochs'"),
        (b'extends = "mine.toml"', "extends itself"),
        ("a = 1".encode("utf-16-le"), "not text"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(HarjaxError, match=message):
        load_recipe(tmp_path / "mine.toml")


def test_a_stage_of_another_kind_starts_afresh():
    recipe = load_recipe("vit_lstm", {"head.kind": "mean"})
    assert (recipe.head, recipe.encoder) == (Mean(), load_recipe("vit_lstm").encoder)
    assert load_recipe("dinov2_bigru", {"head.kind": "recurrent"}) == load_recipe("dinov2_bigru")


def test_a_folder_of_weights_is_found_from_the_recipe_that_names_it(tmp_path):
    (tmp_path / "models/mine").mkdir(parents=True)
    (tmp_path / "mine.toml").write_text('encoder = {kind = "pretrained", weights = "models/mine"}')
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.encoder.weights, recipe.window.size) == (str(tmp_path / "models/mine"), 0)


def test_every_shipped_recipe_loads():
    assert [load_recipe(name).name for name in shipped_recipes()] == list(shipped_recipes())


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        ("da_cnn_bigru", {"features.kind": "rectangles"}, "set encoder.kind=none"),
        ("da_cnn_bigru", {"head.kind": "cnn3d"}, "takes a picture for each step"),
        ("da_cnn_bigru", {"head.kind": "none", "classifier.kind": "knn"}, "trains through a head"),
        ("mhi_cnn3d", {"head.kind": "recurrent"}, "takes a vector for each step"),
        ("mhi_cnn3d", {"window.frames": 12}, "at least 13"),
        ("mhi_cnn3d", {"augment.min_crop": 0.5}, "min_crop must be 1"),
        ("hor", {"classifier.kind": "softmax"}, "there is no softmax"),
        ("hor", {"features.kind": "tracks"}, "so set encoder.kind=pose"),
        ("pose_svm", {"window.frames": 4}, "one row for a whole clip"),
        ("pose_svm", {"encoder.height": 250}, "multiple of 16"),
        ("pose_bigru", {"classifier.kind": "svm", "classifier.select": True}, "chooses among joints"),
        ("dinov2_linear", {"classifier.kind": "knn", "classifier.velocity_gate": True}, "silhouette's speed"),
    ],
)
def test_stages_that_cannot_meet_are_refused(recipe, overrides, message):
    with pytest.raises(HarjaxError, match=message):
        load_recipe(recipe, overrides)
