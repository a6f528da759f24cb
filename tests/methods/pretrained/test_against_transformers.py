import jax
import numpy as np
import pytest
from PIL import Image

import harjax
from harjax.methods.pretrained.backbone import Backbone
from harjax.methods.pretrained.encoder import PretrainedEncoder
from harjax.ops.backend import tuned_jit

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

REAL = [("google/vit-base-patch16-224", "logits"), ("facebook/dinov2-small", "features")]


def ours(backbone, output, frames, dtype="float32"):
    encoder = PretrainedEncoder(output=output, backbone=backbone)
    return np.asarray(tuned_jit(encoder.build(dtype).apply)(encoder.load(dtype), frames))


@torch.no_grad()
def theirs(source, output, pixels):
    if output == "logits":
        model = transformers.AutoModelForImageClassification.from_pretrained(source, dtype=torch.float32)
        return model(pixels).logits.numpy()
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32)
    return model(pixels).last_hidden_state[:, 0].numpy()


def preprocess(source, frames, **options):
    kind = transformers.BitImageProcessorPil if "dinov2" in source else transformers.ViTImageProcessorPil
    pictures = [Image.fromarray(frame) for frame in frames]
    return kind.from_pretrained(source)(pictures, return_tensors="pt", **options)["pixel_values"]


def cosines(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.mark.parametrize(
    ("kind", "options", "saving"),
    [
        ("vit", {"intermediate_size": 40}, {}),
        ("vit", {"qkv_bias": False, "layer_norm_eps": 0.01}, {"max_shard_size": "20KB"}),
        ("dinov2", {"image_size": 70}, {}),
        ("dinov2", {"image_size": 14, "use_swiglu_ffn": True}, {"dtype": torch.bfloat16}),
    ],
)
def test_each_variant_as_the_library_saves_it(kind, options, saving, tmp_path):
    sizes = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 3, "patch_size": 7, "image_size": 28}
    config = transformers.AutoConfig.for_model(kind, **{**sizes, **options})
    torch.manual_seed(0)
    if kind == "vit":
        model, output = transformers.AutoModelForImageClassification.from_config(config), "logits"
        processor = transformers.ViTImageProcessorPil(size={"height": 28, "width": 28})
    else:
        model, output = transformers.AutoModel.from_config(config), "features"
        processor = transformers.BitImageProcessorPil(size={"shortest_edge": 33}, crop_size=28)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, 0, 0.3)
    source = str(tmp_path / kind)
    model.to(saving.get("dtype", torch.float32)).save_pretrained(
        source, max_shard_size=saving.get("max_shard_size", "1GB")
    )
    processor.save_pretrained(source)

    rng, backbone = np.random.default_rng(0), Backbone.find(source)
    frames = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in ((40, 63), (51, 20), (28, 28))]
    found = ours(backbone, output, np.stack([backbone.framing(frame) for frame in frames]))
    np.testing.assert_allclose(found, theirs(source, output, preprocess(source, frames)), atol=2e-5)


@pytest.mark.weights
@pytest.mark.parametrize(("name", "output"), REAL)
def test_real_weights_on_the_same_tensor(name, output):
    backbone = Backbone.find(name)
    assert (len(backbone.revision), backbone.framing.size) == (40, 224)
    noise = jax.image.resize(jax.random.uniform(jax.random.key(0), (2, 20, 20, 3)), (2, 224, 224, 3), "linear")
    frames = np.uint8(255 * noise)
    pixels = preprocess(name, frames, do_resize=False, do_center_crop=False)
    np.testing.assert_allclose(ours(backbone, output, frames), theirs(name, output, pixels), atol=1e-3)


@pytest.mark.weights
@pytest.mark.samples
@pytest.mark.parametrize(("name", "output"), REAL)
def test_real_weights_from_raw_frames(name, output, samples):
    backbone = Backbone.find(name)
    frames = [harjax.read_video(path)[10] for path in sorted(samples.glob("ucf101/**/*_g01_*.avi"))[:3]]
    expected = theirs(name, output, preprocess(name, frames))
    for dtype in ("float32", "bfloat16"):
        found = ours(backbone, output, np.stack([backbone.framing(frame) for frame in frames]), dtype)
        assert cosines(found, expected).min() > 0.995
