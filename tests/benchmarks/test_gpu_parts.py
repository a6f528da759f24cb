import json
import sys

import pytest

from benchmarks.gpu import forms, parts
from benchmarks.recipes import ARCHITECTURES
from harjax.methods.pretrained.backbone import Backbone
from harjax.ops.forms import CANDIDATES

MACHINE = {"device": "a card", "dtype": "bfloat16", "platform": "gpu"}


def test_a_part_saves_each_item_outlives_a_failure_and_goes_on_with_what_is_left(tmp_path, monkeypatch, capsys):
    def run(*options, **items):
        monkeypatch.setattr(parts, "items", lambda *_: {f"profile/{name}": item for name, item in items.items()})
        monkeypatch.setattr(sys, "argv", ["gpu", "profile", "--json", str(tmp_path / "card.json"), *options])
        with pytest.raises(SystemExit) as stopped:
            parts.main()
        saved = json.loads((tmp_path / "card.json").read_text())["parts"]
        return stopped.value.code, {path: each.get("problem") for path, each in saved.items()}, capsys.readouterr().out

    monkeypatch.setattr(parts, "choose_machine", lambda: MACHINE)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    status, saved, said = run("--seconds=80", good=vars, bad=len)  # too little time to begin a second
    assert (status, saved, "Left: profile/bad" in said) == (False, {"profile/good": None}, True)
    status, saved, _ = run(good=len, bad=len, last=vars)
    assert (status, saved["profile/good"], saved["profile/last"]) == (True, None, None)
    assert "TypeError" in saved["profile/bad"]
    assert "Left: profile/bad" in run("--seconds=80", bad=len, new=vars)[2]


def test_every_choice_of_form_is_timed_somewhere():
    assert {choice for choices in forms.CHOICES.values() for choice in choices} == set(CANDIDATES)


@pytest.mark.weights
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "google/vit-base-patch16-224", "timm/resnet50.a1_in1k"])
def test_the_offline_architectures_are_the_real_ones(name):
    pytest.importorskip("transformers")
    real, ours = (vars(each) for each in (Backbone.find(name).architecture, ARCHITECTURES[name]))
    assert real == {key: pytest.approx(value) if key.startswith("pixel") else value for key, value in ours.items()}
