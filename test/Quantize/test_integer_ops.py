"""Each op that has an integer form, in both widths, in LiteRT."""

import numpy as np
import pytest
import tensorflow as tf

from harness import assert_same, normal, run_lathe, run_litert, run_session
from measuring import AS_IT_IS, draws, sqnr_of, subject, tensors, weights

IMAGE = (1, 8, 8, 4)


def layer_norm(x):
    mean, variance = tf.nn.moments(x, -1, keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 1e-6) * normal(32) + normal(32, seed=1)


OPS = {
    "conv": lambda x, y: tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 4, 8), 2, "SAME") + normal(8)),
    "one filter": lambda x, y: tf.nn.conv2d(x, weights(3, 3, 4, 1), 1, "VALID"),
    "dilated": lambda x, y: tf.nn.conv2d(x, weights(3, 3, 4, 8), 1, "SAME", dilations=2),
    "grouped": lambda x, y: tf.concat(
        [tf.nn.conv2d(p, weights(3, 3, 2, 4), 1, "SAME") for p in tf.split(x, 2, -1)], -1
    ),
    "conv1d": lambda x, y: tf.nn.conv1d(x[:, 0], weights(3, 4, 8), 1, "SAME"),
    "depthwise": lambda x, y: tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 2), [1] * 4, "SAME"),
    "transposed": lambda x, y: (
        tf.nn.conv2d_transpose(x, weights(3, 3, 6, 4), (1, 16, 16, 6), 2) + normal(6)
    ),
    "dense": lambda x, y: tf.reshape(x, (1, 256)) @ weights(256, 10) + normal(10),
    "dense on rows": lambda x, y: x @ weights(4, 6),
    "batched": lambda x, y: tf.matmul(x, y, transpose_b=True),
    "batched constant": lambda x, y: x @ weights(8, 4, 5),
    "arithmetic": lambda x, y: (x + y) * (x - normal(4)) / 3,
    "broadcast": lambda x, y: x - tf.reduce_mean(y, -1, keepdims=True) + y[:, :1],
    "negate and square": lambda x, y: -tf.square(x) + y**3,
    "squared difference": lambda x, y: tf.math.squared_difference(x, y),
    "extremes": lambda x, y: tf.minimum(tf.maximum(x, 2 * y), 1.5),
    "logistic and tanh": lambda x, y: tf.sigmoid(x) + tf.tanh(y),
    "swish": lambda x, y: tf.nn.silu(3 * x),
    "softsign": lambda x, y: tf.nn.softsign(2 * x),
    "hard swish": lambda x, y: x * tf.nn.relu6(x + 3) / 6,
    "gelu": lambda x, y: tf.nn.gelu(2 * x),
    "elu": lambda x, y: tf.nn.elu(x),
    "rectifiers": lambda x, y: tf.nn.leaky_relu(x) + tf.nn.relu6(y) + tf.abs(x) + tf.nn.relu(x),
    "prelu": lambda x, y: tf.nn.relu(x) - normal(4) * tf.nn.relu(-x),
    "exp": lambda x, y: tf.exp(x / 2),
    "log": lambda x, y: tf.math.log(tf.abs(x) + 0.5),
    "roots": lambda x, y: tf.sqrt(tf.abs(x) + 0.5) + tf.math.rsqrt(tf.abs(y) + 0.5),
    "softmax": lambda x, y: tf.nn.softmax(x),
    "log softmax": lambda x, y: tf.nn.log_softmax(x),
    "layer norm": lambda x, y: layer_norm(tf.reshape(x, (8, 32))),
    "pools": lambda x, y: tf.nn.max_pool2d(x, 2, 2, "SAME") + tf.nn.avg_pool2d(y, 3, 2, "SAME"),
    "reductions": lambda x, y: tf.reduce_sum(x, 1) + tf.reduce_max(y, 2) + tf.reduce_mean(x, 2),
    "resize": lambda x, y: tf.image.resize(x, (16, 12)) + tf.image.resize(y, (16, 12), "nearest"),
    "joins": lambda x, y: tf.stack([tf.concat([x, tf.sigmoid(y)], 1), tf.concat([y, x], 1)]),
    "pads": lambda x, y: (
        tf.pad(x, [[0, 0]] + [[1, 1]] * 3)
        + tf.pad(y, [[0, 0]] + [[2, 0]] * 3, constant_values=1.5)
        + tf.pad(x, [[0, 0]] + [[1, 1]] * 3, "REFLECT")
    ),
    "slices": lambda x, y: (
        tf.transpose(x, (0, 2, 1, 3))[:, ::2, 1:5] + tf.unstack(y, axis=1)[3][:, 4:]
    ),
    "gather": lambda x, y: tf.gather(tf.reverse(x, [1]), [3, 0, 3], axis=2),
    "tile": lambda x, y: tf.tile(x, (1, 2, 1, 3)),
    "select": lambda x, y: tf.where(normal(8, 4) > 0, x, y),
}

# LiteRT has only an 8-bit kernel for these, which --integer-only then falls back on.
ONLY_8_BITS = {"elu", "prelu", "log softmax", "tile"}


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("name", OPS)
def test_integer_form(name, mode):
    model = subject(OPS[name], draws(IMAGE, IMAGE, count=8))
    assert model.quantize(mode, "--integer-only")["verified"]
    in_litert = run_litert("model.tflite", model.runs)
    least = 24 if mode == "int8" or name in ONLY_8_BITS else 40
    assert sqnr_of(in_litert, model.wanted) > least
    # The figures that lathe reports come from its own kernels, so those must be LiteRT's.
    ours = run_lathe("model.tflite", model.runs)
    assert sqnr_of(ours, in_litert) > least + 8
    assert_same(run_session("model.tflite", model.runs), ours)
    assert sum(kind == "FLOAT32" for kind, _, _ in tensors()) <= 3


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.int64])
def test_whole_numbers_become_quantized_without_floats(dtype, mode):
    inputs = [
        [np.abs(60 * x).clip(0, 250).round().astype(dtype)]
        for (x,) in draws((4, 16)) + draws((3, 16), count=1)
    ]
    model = subject(lambda x: tf.cast(x, tf.float32) @ weights(16, 8), inputs)
    assert model.measure(mode, "--integer-only") > 35
    assert sum(kind == "FLOAT32" for kind, _, _ in tensors()) == 1


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_norm_of_rows_of_very_different_size_is_reported_as_litert_computes_it(mode):
    sizes = np.geomspace(0.02, 1, 8, dtype=np.float32)[:, None]
    model = subject(layer_norm, [[x * sizes] for (x,) in draws((8, 32))])
    (output,) = model.quantize(mode, "--integer-only", *AS_IT_IS)["quantization"]["outputs"]
    assert output["sqnr_db"] == pytest.approx(model.sqnr(), abs=1.5)
    assert mode == "int8" or model.sqnr() > 28


def test_a_16_bit_norm_holds_the_outliers_of_a_transformer():
    outlier = 400 * np.eye(16, 32, 20, dtype=np.float32) * (np.arange(16) == 0)[:, None]
    assert subject(layer_norm, [[x + outlier] for (x,) in draws((16, 32))]).measure("int16x8") > 25


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_dead_channels_and_tiny_weights_neither_overflow_nor_crash(mode):
    matrix = weights(16, 8) * np.float32([1, 0, 1e-12, 1, 1e-30, 1, 1, 1])

    def function(x):
        dead = tf.nn.relu(x @ weights(16, 8) - 100)
        return (x @ matrix + normal(8)) + dead + dead * dead

    assert subject(function, draws((4, 16))).measure(mode, "--integer-only") > 30


@pytest.mark.parametrize("width", [5, 32, 1000])
def test_a_peaked_softmax_in_16_bits_has_literts_very_numbers(width):
    model = subject(tf.nn.softmax, [[7 * x] for (x,) in draws((12, width), count=4)])
    model.quantize("int16x8", *AS_IT_IS)
    got, wanted = (run("model.tflite", model.runs) for run in (run_lathe, run_litert))
    assert_same(got, wanted, rtol=0, atol=0)
