"""The reference is the ResNet of `transformers`, given timm's tensors under its own names."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

import harjax
from harjax.methods.pretrained.backbone import Backbone
from harjax.methods.pretrained.encoder import PretrainedEncoder
from harjax.methods.pretrained.files import copies
from harjax.ops.backend import tuned_jit
from harjax.video.framing import Framing

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def reference(depths, bottleneck, stem=64, labels=1000):
    widths = [stem * 2**stage * (4 if bottleneck else 1) for stage in range(4)]
    kind = "bottleneck" if bottleneck else "basic"
    config = transformers.ResNetConfig(
        embedding_size=stem, hidden_sizes=widths, depths=depths, layer_type=kind, num_labels=labels
    )
    return transformers.ResNetForImageClassification(config).eval()


def timm_name(name):
    for pattern, replacement in (
        (r"resnet\.embedder\.embedder", "layer.0"),
        (r"resnet\.encoder\.stages\.(\d)\.layers", lambda match: f"layer{int(match[1]) + 1}"),
        (r"layer\.(\d)\.convolution", lambda match: f"conv{int(match[1]) + 1}"),
        (r"layer\.(\d)\.normalization", lambda match: f"bn{int(match[1]) + 1}"),
        (r"shortcut\.convolution", "downsample.0"),
        (r"shortcut\.normalization", "downsample.1"),
        (r"classifier\.1", "fc"),
    ):
        name = re.sub(pattern, replacement, name)
    return name


def differences(backbone, model, size):
    """The largest in the pooled features, and in the logits."""
    frames = np.random.default_rng(0).integers(0, 256, (2, size // 4, size // 4, 3), np.uint8).repeat(4, 1).repeat(4, 2)
    with torch.no_grad():
        features = model.resnet(torch.tensor(np.float32((frames / 255 - MEAN) / DEVIATION)).permute(0, 3, 1, 2))
        expected = {"features": features.pooler_output.flatten(1), "logits": model.classifier(features.pooler_output)}
    for output, values in expected.items():
        encoder = PretrainedEncoder(output=output, backbone=backbone)
        assert values.std() > 0.05
        yield np.abs(tuned_jit(encoder.build("float32").apply)(encoder.load("float32"), frames) - values.numpy()).max()


def write_small(folder, depths, bottleneck):
    torch.manual_seed(0)
    model = reference(depths, bottleneck, stem=4, labels=7)
    for name, tensor in model.state_dict().items():
        if "normalization" in name and tensor.is_floating_point():
            tensor.uniform_(*((0.5, 1) if name.endswith(("weight", "var")) else (-0.2, 0.2)))
    folder.mkdir()
    save_file({timm_name(name): t.numpy() for name, t in model.state_dict().items()}, folder / "model.safetensors")
    processor = {"input_size": [3, 36, 36], "crop_pct": 0.9, "interpolation": "bicubic", "mean": MEAN, "std": DEVIATION}
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet101", "pretrained_cfg": processor}))
    return model


@pytest.mark.parametrize(("depths", "bottleneck"), [((1, 2, 1, 1), False), ((1, 1, 11, 2), True)])
def test_generated_weights(depths, bottleneck, tmp_path):
    model = write_small(tmp_path / "model", depths, bottleneck)
    backbone = Backbone.find(str(tmp_path / "model"))
    assert max(differences(backbone, model, 36)) < 1e-4


def test_a_resnet_is_fine_tuned_by_recipe(data, tmp_path):
    write_small(tmp_path / "model", (1, 1, 1, 1), False)
    overrides = {"encoder.weights": tmp_path / "model", "encoder.train_blocks": 1, "train.batch_size": 4}
    run = harjax.train("resnet18", data, tmp_path / "run", overrides=overrides | {"train.epochs": 2})
    assert set(harjax.load(run).trained_variables["params"]["encoder"]) == {"block4"}
    assert harjax.evaluate(run).accuracy == 1


@pytest.mark.weights
@pytest.mark.parametrize(("name", "depths", "bottleneck"), [(18, (2, 2, 2, 2), False), (50, (3, 4, 6, 3), True)])
def test_real_weights(name, depths, bottleneck):
    backbone, model = Backbone.find(f"timm/resnet{name}.a1_in1k"), reference(depths, bottleneck)
    assert backbone.framing == Framing(224, 11, keep_aspect=True, filter="bicubic")
    tensors = next(copies(backbone.source, "")).tensors()
    model.load_state_dict({name: torch.tensor(tensors[timm_name(name)]) for name in model.state_dict()})
    assert max(differences(backbone, model, 224)) < 1e-3
