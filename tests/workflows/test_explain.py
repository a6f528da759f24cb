import dataclasses
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageDraw

import harjax
from harjax.inference import saliency
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe
from harjax.video.clips import ArrayClip
from tests.support import TINY, tinted, write_video


def untrained(name, overrides):
    recipe = load_recipe(name, overrides | {"train.dtype": "float32"}).pinned()
    pipeline = Pipeline(recipe, 3)
    shapes = jax.eval_shape(
        pipeline.whole_network.init, jax.random.key(0), np.zeros((1, *recipe.window.shape), np.uint8)
    )
    rng = np.random.default_rng(0)
    variables = jax.tree.map(lambda leaf: np.float32(rng.uniform(0.01, 0.2, leaf.shape)), shapes)
    run = SimpleNamespace(recipe=recipe, stream="frames")
    return SimpleNamespace(pipeline=pipeline, module=pipeline.whole_network, variables=variables, run=run)


def test_a_picture_has_a_row_for_each_gate_and_a_video_a_frame_for_each_moment(run, model, videos, tmp_path, cli):
    video = next(videos.rglob("clip 2.mp4"))
    done = cli("explain", run, video, "--out", tmp_path / "why.png")
    assert model.predict(video).label in done.out
    assert Image.open(tmp_path / "why.png").height // 226 == 4  # frames, a spatial gate, channel gates and Grad-CAM
    harjax.explain(model, video, tmp_path / "why.mp4")
    assert len(harjax.read_video(tmp_path / "why.mp4")) == TINY["window.frames"]
    assert "would overwrite" in cli("explain", run, video, "--out", video).err


def test_moments_are_timed_as_a_player_shows_them(model, videos, tmp_path, monkeypatch):
    frame = harjax.read_video(next(videos.rglob("clip 2.mp4")))[0]
    times = [start + tick / model.run.fps for start in (0, 120) for tick in range(4)]
    write_video(tmp_path / "paused.mkv", [frame] * len(times), round(model.run.fps), times, sound_from=-2)
    written, draw = [], ImageDraw.ImageDraw.text
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda *given: (written.append(given[2]), draw(*given)))
    harjax.explain(model, tmp_path / "paused.mkv", tmp_path / "why.png")
    assert {int(float(text[:-2])) for text in written if text.endswith(" s")} == {2, 122}


def test_grad_cam_under_a_mean_and_a_dense_layer_is_the_class_activation_map():
    overrides = {"window.size": 32, "window.frames": 2, "encoder.widths": [4, 4], "encoder.attention": "none"}
    model = untrained("da_cnn_bigru", overrides | {"head.kind": "mean"})
    window = np.random.default_rng(1).integers(0, 256, (1, 2, 32, 32, 3), np.uint8)
    sown = jax.jit(lambda: model.module.apply(model.variables, window, capture_intermediates=True)[1])()
    (maps,) = sown["intermediates"]["encoder"]["conv4"]["__call__"]
    expected = maps @ model.variables["params"]["head"]["classifier"]["kernel"][:, 2] / (2 * 8 * 8)
    (found,) = jax.jit(lambda: saliency.grad_cam(model, 2, model.variables, window))()
    np.testing.assert_allclose(found.values, expected, rtol=1e-4)


def test_the_vits_attention_is_that_of_transformers(weights):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = untrained("dinov2_linear", {"encoder.weights": weights, "window.frames": 1})
    model.variables["params"]["encoder"] = model.run.recipe.encoder.load(np.float32)["params"]
    size, shape = model.run.recipe.window.size, model.module.encoder.architecture
    window = np.random.default_rng(0).integers(0, 256, (1, 1, size, size, 3), np.uint8)
    pixels = torch.tensor(np.float32((window[0] - shape.pixel_mean) / shape.pixel_deviation)).permute(0, 3, 1, 2)
    peer = transformers.AutoModel.from_pretrained(
        weights,
        hidden_size=16,
        mlp_ratio=2,
        patch_size=8,
        image_size=24,
        use_mask_token=False,
        attn_implementation="eager",
    )
    expected = peer(pixels, output_attentions=True).attentions[-1][0, :, 0, 1:].mean(0).detach().numpy()
    (found,) = jax.jit(lambda: saliency.attention(model, model.variables, window))()
    np.testing.assert_allclose(jnp.ravel(found.values), np.minimum(expected, np.quantile(expected, 0.97)), atol=1e-5)


def test_a_3d_cnn_on_pixels_is_explained_too():
    model = untrained(
        "mhi_cnn3d", {"features.kind": "none", "window.size": 16, "head.filters": [2], "head.widths": [2]}
    )
    views = saliency.network_views(model, ArrayClip(tinted((99, 99, 99), 0, 16)), 0, 6)
    assert [len(row) for row in dataclasses.asdict(views)["rows"].values()] == [6, 6]
