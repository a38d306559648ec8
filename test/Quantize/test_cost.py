"""int8 and the 4-bit modes choose forms that XNNPACK takes, and that suit a transformer."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import convert, lathe, normal, operators, read_tflite, run_litert, xnnpack_partitions
from measuring import AS_IT_IS, draws, sqnr_of, subject, tensors, weights

WIDTH = 64
# A few channels that are far from 0 and far larger, as in a trained transformer.
GAIN = np.where(np.arange(WIDTH) % 29 == 0, 30, 1).astype(np.float32)


def norm(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-5)


def transformer(x):
    y = norm(x) * GAIN + 3 * (GAIN - 1)
    q, k, v = (y @ (np.roll(weights(WIDTH, WIDTH), i, 1) / GAIN[:, None]) for i in range(3))
    x += tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 32) @ v @ weights(WIDTH, WIDTH)
    return norm(x + tf.nn.gelu(norm(x) @ weights(WIDTH, 256)) @ weights(256, WIDTH))


def cnn(x):
    x = tf.nn.conv2d(x, weights(3, 3, 32, 32), 2, "SAME")
    x = x * tf.nn.relu6(x + 3) / 6
    x = tf.nn.depthwise_conv2d(x, normal(5, 5, 32, 2) / 5, [1, 1, 1, 1], "SAME")
    x = tf.nn.relu(tf.nn.conv2d(x, weights(2, 3, 64, 32), 1, "VALID", dilations=[1, 2]))
    return tf.nn.conv2d(tf.nn.avg_pool2d(x, 2, 1, "SAME"), weights(1, 1, 32, 64), 1, "SAME")


def stored_bytes():
    return sum(buffer.data.size for buffer in read_tflite().buffers if buffer.data is not None)


def test_a_transformer_stays_on_xnnpack_and_accurate():
    model = subject(transformer, draws([1, 16, WIDTH]))
    report = model.quantize("int8")
    assert report["verified"] and not report["warnings"] and not report["quantization"]["repaired"]
    assert report["partitions"] == xnnpack_partitions() == 1
    assert report["quantization"]["ops_by_mode"]["dynamic"] == 6
    assert model.sqnr() > 35
    whole = model.quantize("int8", "--integer-only", *AS_IT_IS)
    assert whole["partitions"] == xnnpack_partitions() > 3
    assert "BATCH_MATMUL" in whole["outside_partitions"] or "SOFTMAX" in whole["outside_partitions"]


@pytest.mark.parametrize("mode", ["dynamic", "dynamic-int4"])
def test_smoothing_gains(mode):
    model = subject(transformer, draws([1, 16, WIDTH]))
    recipe = {"version": 1, "mode": mode, "methods": {"equalize": False}}
    Path("recipe.json").write_text(json.dumps(recipe))
    assert model.measure(mode) > model.measure(None, "--recipe", "recipe.json", *AS_IT_IS) + 3


def test_a_cnn_keeps_its_integer_convolutions():
    model = subject(cnn, draws([1, 12, 13, 32]))
    report = model.quantize("int8")
    assert report["partitions"] == xnnpack_partitions() == 1 and model.sqnr() > 25
    assert "dynamic" not in report["quantization"]["ops_by_mode"]
    left = report["quantization"]["left_float"]
    assert len(left) == 2 and all("delegate" in op["because"] for op in left)
    assert list(model.quantize("int8", "--no-xnnpack")["quantization"]["ops_by_mode"]) == ["int8"]


@pytest.mark.parametrize("mode", ["weight-int4", "dynamic-int4"])
@pytest.mark.parametrize(
    ("function", "shape"), [(cnn, [2, 12, 13, 32]), (transformer, [1, 16, WIDTH])]
)
def test_four_bits_stay_on_xnnpack(mode, function, shape):
    model = subject(function, draws(shape))
    assert model.measure(mode) > 15
    assert xnnpack_partitions() == 1
    # All but the depthwise weights.
    narrow = sum(np.prod(t.shape) for kind, stored, t in tensors() if stored and kind == "INT4")
    assert (
        narrow
        == {cnn: (9 * 32 + 6 * 64 + 64) * 32, transformer: (4 * WIDTH + 512) * WIDTH}[function]
    )


def test_an_addend_that_is_too_small_for_xnnpack():
    def layer_scale(x):
        small = tf.nn.conv2d(x, weights(1, 1, 8, 8), 1, "SAME") * 1e-6
        return tf.nn.conv2d(x + small, weights(3, 3, 8, 8), 1, "SAME")

    model = subject(layer_scale, draws([1, 6, 6, 8]))
    assert model.measure("int8") > 30 and xnnpack_partitions() == 1


TABLE = normal(512, WIDTH)


def tied(ids):
    y = tf.tanh(tf.gather(TABLE, ids) @ weights(WIDTH, WIDTH))
    return tf.raw_ops.BatchMatMulV2(x=y, y=TABLE.T[None])


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        (["dynamic"], 1),
        (["int8"], 1),
        (["dynamic-int4"], 1),
        (["weight-int4", "--block-size", 32], 0.5),
    ],
)
def test_a_tied_table_is_stored_once(flags, share):
    ids = np.random.default_rng(0).integers(512, size=(16, 1, 1, 8), dtype=np.int32)
    model = subject(tied, [[*sample] for sample in ids])
    assert model.measure(*flags) > 14
    assert share * TABLE.size < stored_bytes() < (share + 0.4) * TABLE.size


def test_a_float16_file_is_quantized():
    model = subject(cnn, draws([1, 12, 13, 32]))
    halves = model.quantize("fp16", output="halves.tflite")
    report = convert("halves.tflite", "--quantize", "int8", "--calibration", "calibration.npz")
    assert report["bytes"] < 0.7 * halves["bytes"]
    assert all(kind != "FLOAT16" for kind, _, _ in tensors())
    assert 25 < sqnr_of(run_litert("model.tflite", model.runs), model.wanted) < 60


def test_a_max_pool_after_an_infinite_pad_is_integer():
    def pooled(x):
        padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=-np.inf)
        return tf.nn.max_pool2d(padded, 3, 2, "VALID")

    assert subject(pooled, draws([1, 8, 8, 4])).measure("int8", "--integer-only") > 30
    assert operators()["MAX_POOL_2D"] == 1


def test_a_large_constant_that_stays_float_is_named():
    model = subject(
        lambda x: tf.tanh(x @ weights(WIDTH, WIDTH)) + normal(32, WIDTH), draws([32, WIDTH])
    )
    (left,) = model.quantize("dynamic")["quantization"]["left_float"]
    assert "neither" in left["because"]
    summary = lathe("convert", "graph.pb", *model.flags, "-o", "a.tflite", "--quantize", "dynamic")
    assert "left float" in summary.stdout and "in 1 partition" in summary.stdout
