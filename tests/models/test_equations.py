"""The modules against a reading of the paper's equations in NumPy loops."""

import jax
import numpy as np
import pytest
from scipy.signal import correlate
from scipy.special import expit, softmax

from harjax.models import DualAttentionCNN, DualAttentionSettings, MeanHead, RecurrentHead, RecurrentSettings
from harjax.models.layers import PIXEL_DEVIATION, PIXEL_MEAN
from harjax.ops.backend import tuned_jit
from harjax.pipeline.pipeline import Pipeline
from harjax.runs.recipe_files import load_recipe


def random_variables(module, example):
    """No value is 0 or 1, as fresh biases and scales are, so every one shows in the output."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(module.init, jax.random.key(0), example)
    variables = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)
    if "batch_stats" in variables:
        variables["batch_stats"] = jax.tree.map(np.exp, variables["batch_stats"])
    return variables


def dense(x, weights):
    return x @ weights["kernel"] + weights.get("bias", 0)


def convolve(image, kernel):
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)))
    return np.dstack([correlate(padded, kernel[..., f], "valid", "direct") for f in range(kernel.shape[-1])])


def attend(maps, weights, kind):
    attended = maps
    if kind in ("channel", "dual"):
        fc1, fc2 = weights["channel"]["fc1"], weights["channel"]["fc2"]
        v_max = dense(dense(maps.max((0, 1)), fc1).clip(0), fc2)  # (4)
        v_avg = dense(dense(maps.mean((0, 1)), fc1).clip(0), fc2)  # (5)
        attended = expit(v_max + v_avg) * maps  # (6), (7)
    if kind in ("spatial", "dual"):
        pooled = np.dstack([attended.max(2), attended.mean(2)])  # (8), (9)
        attended = expit(convolve(pooled, weights["spatial"]["kernel"]) + weights["spatial"]["bias"]) * attended
    return attended + maps  # (3)


def encode(frame, variables, settings):
    x = (frame - np.array(PIXEL_MEAN)) / PIXEL_DEVIATION
    for stage in range(1, len(settings.widths) + 1):
        for name in (f"conv{2 * stage - 1}", f"conv{2 * stage}"):
            unit = variables["params"][name]
            x = convolve(x, unit["kernel"])
            if settings.batch_norm:
                stored = variables["batch_stats"][name]["norm"]
                x = (x - stored["mean"]) / np.sqrt(stored["var"] + 1e-5) * unit["norm"]["scale"]
            x = (x + unit["bias"]).clip(0)
        rows, columns = (range(0, side - 1, 2) for side in x.shape[:2])
        x = np.array([[x[i : i + 2, j : j + 2].max((0, 1)) for j in columns] for i in rows])
        if settings.attention != "none":
            x = attend(x, variables["params"][f"attention{stage}"], settings.attention)
    return x.mean((0, 1))


@pytest.mark.parametrize(
    ("attention", "batch_norm"),
    [("none", False), ("channel", False), ("spatial", False), ("dual", False), ("dual", True)],
)
def test_encoder(attention, batch_norm):
    settings = DualAttentionSettings(widths=(5, 6), attention=attention, batch_norm=batch_norm)
    module = DualAttentionCNN(settings)
    frames = np.random.default_rng(0).integers(0, 256, (2, 14, 12, 3), np.uint8)
    variables = random_variables(module, frames)
    expected = np.array([encode(frame, variables, settings) for frame in frames])
    assert np.count_nonzero(expected) > expected.size / 3
    np.testing.assert_allclose(tuned_jit(module.apply)(variables, frames), expected, rtol=1e-4, atol=1e-5)


def gates(weights, count):
    return zip(*(np.split(weights[name], count, -1) for name in ("kernel", "recurrent_kernel", "bias")), strict=True)


def gru(sequence, weights):
    (w_r, u_r, b_r), (w_z, u_z, b_z), (w, u, b) = gates(weights, 3)
    h = np.zeros(len(u))
    for x in sequence:
        r = expit(x @ w_r + h @ u_r + b_r[0])  # (12)
        z = expit(x @ w_z + h @ u_z + b_z[0])  # (13)
        candidate = np.tanh(x @ w + b[0] + r * (h @ u + weights["candidate_bias"][0]))  # (14)
        h = (1 - z) * h + z * candidate  # (15)
        yield h


def lstm(sequence, weights):
    h = c = np.zeros(len(weights["recurrent_kernel"]))
    for x in sequence:
        i, f, g, o = [x @ w + h @ u + b[0] for w, u, b in gates(weights, 4)]
        c = expit(f + 1) * c + expit(i) * np.tanh(g)
        h = expit(o) * np.tanh(c)
        yield h


def classify(sequence, params, settings):
    cell = {"gru": gru, "lstm": lstm}[settings.cell]
    for depth in range(1, len(settings.widths) + 1):
        layer = params[f"layer{depth}"]
        forward = np.array(list(cell(sequence, {name: value[0] for name, value in layer.items()})))
        backward = np.zeros((len(sequence), 0))
        if settings.bidirectional:
            backward = np.array(list(cell(sequence[::-1], {name: value[1] for name, value in layer.items()})))[::-1]
        sequence = np.hstack([forward, backward])
    embedding = np.hstack([forward[-1], backward[0]])
    if settings.readout == "attention":
        scores = dense(np.tanh(dense(sequence, params["readout"]["hidden"])), params["readout"]["score"])
        embedding = softmax(scores[:, 0]) @ sequence
    return dense(embedding, params["classifier"]), embedding


@pytest.mark.parametrize("readout", ["last", "attention"])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_head(cell, bidirectional, readout):
    settings = RecurrentSettings(cell=cell, widths=(5, 4), bidirectional=bidirectional, readout=readout)
    module = RecurrentHead(3, settings)
    features = np.random.default_rng(0).normal(size=(2, 6, 7)).astype(np.float32)
    variables = random_variables(module, features)
    logits, embeddings = jax.jit(module.apply)(variables, features)
    for place, sequence in enumerate(features):
        expected_logits, expected_embedding = classify(sequence, variables["params"], settings)
        np.testing.assert_allclose(logits[place], expected_logits, atol=1e-5)
        np.testing.assert_allclose(embeddings[place], expected_embedding, atol=1e-5)


def test_the_lstm_papers_dense_layers_and_the_mean_head():
    features = np.random.default_rng(0).normal(size=(1, 6, 7)).astype(np.float32)
    settings = RecurrentSettings(cell="lstm", widths=(5,), bidirectional=False, dropout=0.5, dense=5)
    variables = random_variables(RecurrentHead(3, settings), features)
    params, statistics = variables["params"], variables["batch_stats"]["norm"]
    state = classify(features[0], params, settings)[1]
    normal = (state - statistics["mean"]) / np.sqrt(statistics["var"] + 1e-5) * params["norm"]["scale"]
    hidden = dense((normal + params["norm"]["bias"]).clip(0), params["dense"]).clip(0)
    assert hidden.any()
    logits, _ = RecurrentHead(3, settings).apply(variables, features)
    np.testing.assert_allclose(logits[0], dense(hidden, params["classifier"]), atol=1e-5)

    variables = random_variables(MeanHead(3), features)
    expected = dense(features.mean(1), variables["params"]["classifier"])
    np.testing.assert_allclose(MeanHead(3).apply(variables, features)[0], expected, atol=1e-5)


def test_the_papers_parameter_counts():
    recipe = load_recipe("da_cnn_bigru_paper")
    window = np.zeros((1, *recipe.window.shape), np.uint8)
    shapes = jax.eval_shape(Pipeline(recipe, 51).network.init, jax.random.key(0), window)
    sizes = {jax.tree_util.keystr(path): leaf.size for path, leaf in jax.tree.leaves_with_path(shapes)}
    expected = {"conv": 90_576, "channel": 37_520, "spatial": 76, "layer": 56_064, "classifier": 65 * 51}
    assert {part: sum(size for name, size in sizes.items() if part in name) for part in expected} == expected
    assert sum(sizes.values()) == sum(expected.values())
