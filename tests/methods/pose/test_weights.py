import functools
import hashlib
import http.server
import os
import pickle
import threading

import jax
import numpy as np
import pytest

from harjax.errors import HarjaxError
from harjax.methods.pose import weights as pose
from harjax.methods.pose.encoder import PoseEncoder
from harjax.methods.pose.torch_files import read_tensors
from harjax.models import LightPose, VGGPose
from harjax.ops.backend import tuned_jit
from harjax.ops.normalisation import normalise_each_image, plain_normalise_each_image, widen_and_normalise


def size(module):
    shapes = jax.eval_shape(module.init, jax.random.key(0), np.zeros((1, 16, 16, 3)))
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))


def test_the_networks_have_the_published_sizes():
    assert (size(LightPose()), size(VGGPose())) == (481_068, 52_311_446)


def test_each_image_is_normalised_by_its_own_statistics():
    rng = np.random.default_rng(0)
    x, (scale, bias) = (
        np.float32(rng.normal(500, [[[[1]]], [[[30]]]], (2, 5, 6, 3))),
        np.float32(rng.normal(size=(2, 3))),
    )
    expected = [(each - each.mean((0, 1))) / np.sqrt(each.var((0, 1)) + 1e-3) * scale + bias for each in np.float64(x)]
    np.testing.assert_allclose(tuned_jit(normalise_each_image)(x, scale, bias, 1e-3), expected, atol=1e-3)
    kernel, wide = np.float32(rng.normal(size=(3, 7))), np.float32(rng.normal(size=(2, 7)))
    plain = plain_normalise_each_image(x @ kernel, *wide, 1e-3)
    np.testing.assert_allclose(tuned_jit(widen_and_normalise)(x, kernel, *wide, 1e-3), plain, atol=1e-3)


@pytest.mark.samples
def test_the_light_network_gives_tensorflows_output_whatever_shares_its_batch(samples, monkeypatch):
    monkeypatch.setenv("HARJAX_POSE_WEIGHTS", str(samples / "pose/mobilenet_v2_small.pb"))
    reference, params = np.load(samples / "pose/reference.npz"), PoseEncoder().load(np.float32)["params"]
    image = reference["image_bgr"][..., ::-1]
    found = tuned_jit(LightPose().apply)({"params": params}, np.stack([255 - image, image]))
    np.testing.assert_allclose(found[1], reference["output"], atol=1e-4)


def test_the_light_weights_are_fetched_once_and_checked(tmp_path, monkeypatch, cache):
    (tmp_path / "graph.pb").write_bytes(b"weights")
    server = http.server.HTTPServer(
        ("127.0.0.1", 0), functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pose, "LIGHT_ADDRESS", f"http://127.0.0.1:{server.server_port}/graph.pb")
    try:
        with pytest.raises(HarjaxError, match=r"another SHA-256.*set HARJAX_POSE_WEIGHTS"):
            pose._fetch_light()
        assert not list(cache.rglob("*.pb*"))
        monkeypatch.setattr(pose, "LIGHT_SHA256", hashlib.sha256(b"weights").hexdigest())
        pose._fetch_light()
    finally:
        server.shutdown()
        server.server_close()
    assert pose._fetch_light().read_bytes() == b"weights"


def test_a_named_file_must_be_there_and_have_the_hash(tmp_path, monkeypatch):
    monkeypatch.setenv("HARJAX_POSE_WEIGHTS", str(tmp_path / "graph.pb"))
    with pytest.raises(HarjaxError, match="not a file"):
        pose.light_parameters(pose.LIGHT_SHA256)
    (tmp_path / "graph.pb").write_bytes(b"other")
    with pytest.raises(HarjaxError, match=hashlib.sha256(b"other").hexdigest()):
        pose.light_parameters(pose.LIGHT_SHA256)


def test_the_vgg_weights_wait_for_their_licence(monkeypatch):
    monkeypatch.delenv("HARJAX_VGG_POSE_LICENCE", raising=False)
    with pytest.raises(HarjaxError, match=r"non-commercial.*HARJAX_VGG_POSE_LICENCE=accept"):
        pose.vgg_parameters(pose.VGG_SHA256)


def test_a_weights_file_runs_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "bad.pth").write_bytes(pickle.dumps(Trap(), 2))
    with pytest.raises(HarjaxError, match="mkdir, and only plain tensors"):
        read_tensors(tmp_path / "bad.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [False, True])
def test_tensors_are_read_as_pytorch_saved_them(zipped, tmp_path):
    torch = pytest.importorskip("torch")
    whole = torch.arange(24.0).reshape(2, 3, 4)
    tensors = {"turned": whole.permute(2, 0, 1), "part": whole[1, 1:], "half": whole.half()}
    tensors |= torch.nn.Linear(2, 3).state_dict(keep_vars=True)
    torch.save(tensors, tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
    np.testing.assert_equal(read_tensors(tmp_path / "w.pth"), {k: v.detach().numpy() for k, v in tensors.items()})
    saved = (tmp_path / "w.pth").read_bytes()
    for cut in range(1, 250):
        (tmp_path / "w.pth").write_bytes(saved[:-cut])
        with pytest.raises(HarjaxError, match="Cannot read"):
            read_tensors(tmp_path / "w.pth")


def test_the_vgg_network_is_pytorchs_on_a_generated_file_with_the_published_names(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    state = {}

    def convolve(x, name, width, side, relu=True):
        weight, bias = (
            torch.randn(width, x.shape[1], side, side) * (2 / x.shape[1]) ** 0.5 / side,
            torch.randn(width) / 9,
        )
        state.update({f"{name}.weight": weight, f"{name}.bias": bias})
        y = torch.nn.functional.conv2d(x, weight, bias, padding=side // 2)
        return y.relu() if relu else y

    frame = np.random.default_rng(0).integers(0, 256, (1, 16, 24, 3), np.uint8)
    x = torch.tensor(frame[..., ::-1].copy()).permute(0, 3, 1, 2) / 256 - 0.5
    for level, widths in enumerate(([64] * 2, [128] * 2, [256] * 4, [512, 512, 256, 128]), 1):
        x = torch.nn.functional.max_pool2d(x, 2) if level > 1 else x
        for number, width in enumerate(widths, 1):
            x = convolve(x, f"conv{level}_{number}" + "_CPM" * (level == 4 and number > 2), width, 3)
    features = x
    for stage in range(1, 7):
        outputs = []
        for branch, last in ((1, 38), (2, 19)):
            y, layers = x, [*([(128, 3)] * 3 + [(512, 1)] if stage == 1 else [(128, 7)] * 5 + [(128, 1)]), (last, 1)]
            for n, layer in enumerate(layers, 1):
                name = f"conv5_{n}_CPM_L{branch}" if stage == 1 else f"Mconv{n}_stage{stage}_L{branch}"
                y = convolve(y, name, *layer, relu=n < len(layers))
            outputs.append(y)
        x = torch.cat([*outputs, features], 1)

    path = tmp_path / "body_pose_model.pth"
    torch.save(state, path, _use_new_zipfile_serialization=False)
    monkeypatch.setenv("HARJAX_VGG_POSE_WEIGHTS", str(path))
    monkeypatch.setenv("HARJAX_VGG_POSE_LICENCE", "accept")
    encoder = PoseEncoder(network="vgg", sha256=hashlib.sha256(path.read_bytes()).hexdigest())
    found = jax.jit(encoder.build(np.float32).apply)(encoder.load(np.float32), frame)
    path.unlink()  # 209 MB
    np.testing.assert_allclose(found, torch.cat(outputs[::-1], 1).permute(0, 2, 3, 1), atol=1e-4)
