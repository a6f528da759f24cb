import hashlib
import json
import shutil
import socket

import pytest
from safetensors.numpy import load_file, save_file

from harjax import HarjaxError
from harjax.methods.pretrained.backbone import Backbone
from tests.pretrained import write_dinov2
from tests.support import python

FIND = """
from harjax import HarjaxError
from harjax.methods.pretrained.backbone import Backbone
try:
    print(Backbone.find("someone/model").revision or "by hand")
except HarjaxError as error:
    print(error)
"""


def test_without_a_network_the_message_says_what_to_put_where(tmp_path, weights):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        places = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HARJAX_CACHE": str(tmp_path / "cache")}
        offline = {
            "HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            **places,
        }
        message = python(FIND, **offline).strip()
        assert "model.safetensors" in message
        assert "https://huggingface.co/someone/model/tree/main" in message

        cached = tmp_path / "hub/models--someone--model"
        shutil.copytree(weights, cached / "snapshots" / ("a" * 40))
        (cached / "refs").mkdir()
        (cached / "refs/main").write_text("a" * 40)
        assert python(FIND, **offline).strip() == "a" * 40

        shutil.copytree(weights, message.rpartition("put them in ")[2])
        assert python(FIND, **offline).strip() == "by hand"


def test_weights_are_known_by_their_hash_wherever_they_lie(tmp_path, cache):
    folder = write_dinov2(tmp_path / "mine")
    backbone = Backbone.find(str(folder))
    assert backbone.sha256 == hashlib.sha256((folder / "model.safetensors").read_bytes()).hexdigest()
    shutil.copy(write_dinov2(tmp_path / "old", seed=2) / "model.safetensors", folder / "model_old.safetensors")
    assert Backbone.find(str(folder)) == backbone
    write_dinov2(folder, seed=1)
    with pytest.raises(HarjaxError, match=f"{backbone.sha256}.*holds other weights") as refusal:
        backbone.parameters()
    assert str(refusal.value).endswith(str(cache / "models/mine"))
    write_dinov2(cache / "models/mine")
    assert "block2" in backbone.parameters()


def test_a_model_that_another_library_cached_in_part_is_fetched(tmp_path, weights, monkeypatch):
    partial = shutil.copytree(weights, tmp_path / "partial", ignore=shutil.ignore_patterns("preprocessor*"))
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *_, local_files_only, **__: partial if local_files_only else weights
    )
    assert Backbone.find("someone/model").content == Backbone.find(str(weights)).content


def test_a_config_saved_on_windows_is_the_same_model(tmp_path, weights):
    folder = shutil.copytree(weights, tmp_path / "copy")
    for path in folder.glob("*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()), indent=2), "utf-8-sig", newline="\r\n")
    assert Backbone.find(str(folder)).content == Backbone.find(str(weights)).content


def drop_a_tensor(folder):
    tensors = load_file(folder / "model.safetensors")
    del tensors["encoder.layer.1.norm2.bias"]
    save_file(tensors, folder / "model.safetensors")


def edit_config(**fields):
    def edit(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "is not a folder"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (lambda folder: (folder / "model.safetensors").write_text("version https://git-lfs"), "partly downloaded"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "lacks preprocessor_config.json"),
        (lambda folder: (folder / "config.json").write_text("<html>"), "not a JSON object"),
        (edit_config(model_type="bert"), "of type bert"),
        (edit_config(hidden_act="quick_gelu"), "quick_gelu"),
        (edit_config(num_hidden_layers=1), "config.json says 1 block"),
        (drop_a_tensor, "lacks 'encoder.layer.1.norm2.bias'"),
    ],
)
def test_a_bad_folder_is_explained(tmp_path, damage, message):
    damage(write_dinov2(tmp_path / "model"))
    with pytest.raises(HarjaxError, match=message):
        Backbone.find(str(tmp_path / "model")).parameters()
