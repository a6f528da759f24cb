import re

import pytest

from harjax import HarjaxError
from harjax.recipe import load_recipe, parse_override, shipped_recipes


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
        ("window.size=8", "window.size must be at least 16"),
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
        ("a = 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(HarjaxError, match=message):
        load_recipe(tmp_path / "mine.toml")


def test_every_shipped_recipe_loads():
    assert [load_recipe(name).name for name in shipped_recipes()] == list(shipped_recipes())
