"""Each means to accuracy, against the same conversion without it; and trained ranges."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import convert, normal, operators, run_litert
from measuring import AS_IT_IS, draws, save_samples, sqnr_of, subject, tensors, weights

quantization = tf.quantization


def gain_of(method, model, mode, **others):
    def measure(is_on):
        recipe = {"version": 1, "mode": mode, "methods": {method: is_on, **others}}
        Path("recipe.json").write_text(json.dumps(recipe))
        return model.measure(None, "--recipe", "recipe.json", *AS_IT_IS)

    return measure(True) - measure(False)


def test_ranges_clip_a_long_tail():
    inputs = [[x * np.exp(y / 2)] for x, y in draws((256, 512), (256, 512), count=16)]
    assert gain_of("clip_ranges", subject(lambda x: x @ weights(512, 8), inputs), "int8") > 0.7


def test_equalization_saves_the_small_channels():
    sizes = np.geomspace(0.02, 1, 16, dtype=np.float32)

    def function(x):
        x = tf.nn.relu(tf.nn.conv2d(x, weights(1, 1, 4, 16) * sizes, 1, "SAME"))
        return tf.nn.depthwise_conv2d(x, weights(3, 3, 16, 1) / sizes[:, None], [1] * 4, "SAME")

    assert gain_of("equalize", subject(function, draws((1, 8, 8, 4))), "int8") > 10


def test_smoothing_tames_the_outliers_of_a_norm():
    sizes = np.where(np.arange(64) % 20 == 0, 40, 1).astype(np.float32)

    def function(x):
        mean, variance = tf.nn.moments(x, -1, keepdims=True)
        x = (x - mean) * tf.math.rsqrt(variance + 1e-5) * sizes + normal(64)
        return [x @ (weights(64, n) / sizes[:, None]) for n in (32, 48)]

    assert subject(function, draws((16, 64))).measure("int8") > 28


def test_bias_correction_removes_the_mean_error():
    model = subject(
        lambda x: x @ weights(64, 32), [[x / 4 + normal(64)] for (x,) in draws((8, 64))]
    )
    # The other methods take some of the same error away.
    assert (
        gain_of("correct_bias", model, "weight-int4", compensate_rounding=False, equalize=False) > 1
    )


def test_compensated_rounding_uses_the_correlation_of_inputs():
    inputs = [[a @ weights(8, 128) + b / 20] for a, b in draws((64, 8), (64, 128), count=64)]
    model = subject(lambda x: x @ weights(128, 32), inputs)
    save_samples(model.runs[:32])
    model.runs, model.wanted = model.runs[32:], model.wanted[32:]
    assert gain_of("compensate_rounding", model, "weight-int4") > 6


MASKS = {
    "added": lambda scores, mask: scores + (1 - tf.cast(mask, tf.float32)) * -1e9,
    "subtracted": lambda scores, mask: scores - 10000 * tf.cast(mask < 1, tf.float32),
    "selected": lambda scores, mask: tf.where(mask > 0, scores, np.finfo(np.float32).min),
    "infinite": lambda scores, mask: tf.where(mask > 0, scores, -np.inf),
    "causal": lambda scores, mask: scores + np.triu(np.full((8, 8), -1e9, np.float32), 1),
}


@pytest.mark.parametrize("mode, least", [("int8", 27), ("int16x8", 50)])
@pytest.mark.parametrize("form", MASKS)
def test_a_mask_does_not_ruin_the_softmax(form, mode, least):
    def attend(x, y, mask):
        return tf.nn.softmax(MASKS[form](tf.matmul(x, y, transpose_b=True) / 4, mask[:, None]))

    inputs = [
        [x, y, np.int32([np.arange(8) <= i % 8] * 2)]
        for i, (x, y) in enumerate(draws((2, 8, 16), (2, 8, 16)))
    ]
    assert subject(attend, inputs).measure(mode, "--integer-only") > least


def test_the_worst_layer_is_the_one_that_does_the_harm():
    def function(x):
        x = x @ weights(8, 8)
        return tf.subtract(tf.nn.relu(x + 80), 80 * tf.ones_like(x) + x / 2, "cancels") @ weights(
            8, 4
        )

    report = subject(function, draws((16, 8))).quantize("int8", *AS_IT_IS)["quantization"]
    assert report["worst_layers"][0]["layer"] == "cancels"


def fake_quant(bits):
    def activation(x, low, high):
        return quantization.fake_quant_with_min_max_vars(x, low, high, bits)

    def weight(w):
        peaks = np.abs(w).max(0)
        return quantization.fake_quant_with_min_max_vars_per_channel(
            w, -peaks, peaks, bits, narrow_range=True
        )

    return activation, weight


def quantize_and_dequantize(bits):
    def activation(x, low, high):
        return quantization.quantize_and_dequantize_v2(
            x, low, high, low < 0, bits, range_given=True
        )

    def weight(w):
        return quantization.quantize_and_dequantize_v2(
            w, -0.5, 0.5, True, bits, range_given=True, narrow_range=True
        )

    return activation, weight


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("kind", [fake_quant, quantize_and_dequantize])
@pytest.mark.parametrize("data", [None, "calibration.npz"])
def test_trained_ranges_are_kept(kind, bits, data):
    activation, weight = kind(bits)

    def function(x):
        x = activation(x, -1.5, 2.0) @ weight(weights(32, 64)) + normal(64) / 4
        return activation(activation(tf.nn.relu(x), 0.0, 1.7) @ weight(weights(64, 16)), -1.0, 1.1)

    model = subject(function, draws((4, 32)))
    assert model.quantize("int8", "--integer-only", data=data)["verified"]
    got = np.array([run["y0"] for run in run_litert("model.tflite", model.runs)])
    wanted = np.array([run["y0"] for run in model.wanted])
    assert np.isclose(got, wanted, atol=1e-5).mean() > 0.9
    assert np.abs(got - wanted).max() < 2.1 * 2.2 / (2**bits - 1)
    assert {kind for kind, stored, t in tensors() if stored and len(t.shape) == 2} == {f"INT{bits}"}


def test_trained_ranges_without_quantize_are_plain_arithmetic():
    model = subject(lambda x: quantization.fake_quant_with_min_max_args(x, -1, 2, 5), draws((4, 8)))
    assert convert("graph.pb", *model.flags)["verified"]
    assert sqnr_of(run_litert("model.tflite", model.runs), model.wanted) > 100
    assert "QUANTIZE" not in operators()
