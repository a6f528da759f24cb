import re

import pytest
from hypothesis import given, strategies as st

from harjax import HarjaxError
from harjax.runs.recipe_files import load_recipe, parse_override
from harjax.search.declared import load_search
from harjax.search.space import Range


def search_with(*typed, recipe="inbrwsa"):
    return load_search(recipe, dict(map(parse_override, typed)))[1]


def test_ranges_are_declared_inherited_replaced_and_fixed(tmp_path):
    paper = search_with(recipe="inbrwsa_paper")
    assert (paper.trials, paper.ranges["train.learning_rate"]) == (100, Range(low=1e-5, high=0.1, log=True))
    assert list(search_with(recipe="cnn_gru").ranges) == ["train.learning_rate", "train.momentum"]

    mine = tmp_path / "mine.toml"
    mine.write_text('extends = "inbrwsa"\n[search]\n"classifier.widths" = {choices = [[10], [10, 10]]}')
    assert search_with(recipe=mine).ranges == {"classifier.widths": Range(choices=([10], [10, 10]))}
    assert load_recipe(mine).settings == load_recipe("inbrwsa").settings

    typed = ("train.optimizer=sgd", "search.train.momentum.low=0.5", "search.train.batch_size={low=8, high=16}")
    assert search_with(*typed).ranges == {
        "train.learning_rate": paper.ranges["train.learning_rate"],
        "train.momentum": Range(low=0.5, high=0.99),
        "train.batch_size": Range(low=8, high=16),
    }


def test_a_printed_recipe_keeps_its_search(cli, tmp_path):
    (tmp_path / "mine.toml").write_text(cli("recipes", "inbrwsa").out)
    assert search_with(recipe=tmp_path / "mine.toml") == search_with()


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("search.particle=3", "Did you mean 'search.particles'"),
        ("search.particles=0", "search.particles: Input should be greater than 0"),
        ("search.train.momentum=[0.1, 0.9]", "search.train.momentum takes a range"),
        ("search.train.momentum.high=1.5", "search.train.momentum reaches 1.5"),
        ("search.train.momentum.high=0.01", "search.train.momentum needs low below high"),
        ("search.train.momentum.min=0.2", "search.train.momentum.min"),
        ("search.train.learning_rate.low=0", "above 0 to go with log"),
        ("search.train.warmup={low=0}", "either low and high, or choices"),
        ("search.train.warmups={low=0, high=0.5}", "Did you mean 'train.warmup'"),
        ("search.augment.flip={low=0, high=1}", "needs choices"),
        ("search.train.optimizer={choices=['adam', 'lion']}", "reaches lion"),
    ],
)
def test_a_bad_range_is_named_before_any_trial(typed, message):
    with pytest.raises(HarjaxError, match=re.escape(message)):
        search_with(typed)


@given(st.floats(1e-6, 10), st.floats(1.0001, 1e4), st.booleans(), st.floats(0, 1))
def test_a_value_lies_in_its_range_near_its_place(low, factor, log, place):
    span = Range(low=low, high=low * factor, log=log)
    value = span.value(place, whole=False)
    assert span.low <= value <= span.high
    assert span.place(value) == pytest.approx(place, abs=0.05)


def test_whole_numbers_and_choices_reach_both_ends():
    assert [Range(low=16, high=64, log=True).value(place, whole=True) for place in (0, 0.5, 1)] == [16, 32, 64]
    span = Range(choices=("a", "b", "c"))
    assert [span.value(place, whole=False) for place in (0, span.place("b"), 1)] == ["a", "b", "c"]
