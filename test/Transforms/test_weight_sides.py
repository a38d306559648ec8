"""Wide transformers on few tokens are written with the weights first in their products."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import (
    as_runs,
    assert_same,
    convert,
    lathe,
    normal,
    operators,
    run_litert,
    xnnpack_partitions,
)
from tf_harness import freeze

WIDTH = 512
X = normal(1, 32, WIDTH)


def dense(x, seed, units=WIDTH, bias=True):
    weights = normal(x.shape[-1], units, seed=seed) / np.float32(x.shape[-1] ** 0.5)
    y = tf.einsum("...i,io->...o", x, weights)
    return y + normal(units, seed=seed) if bias else y


def reshape_last(x, dropped, *sizes):
    return tf.reshape(x, tf.concat([tf.shape(x)[:-dropped], sizes], 0))


def swap_heads(x):
    return tf.experimental.numpy.swapaxes(x, -3, -2)


def attend(x, q, k, v):
    shares = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 8)
    return x + dense(reshape_last(swap_heads(shares @ v), 2, x.shape[-1]), 3, x.shape[-1])


def heads(y):
    return reshape_last(y, 1, y.shape[-1] // 64, 64)


def attention(x):
    return attend(x, *(swap_heads(heads(dense(x, seed, x.shape[-1]))) for seed in range(3)))


def one_projection(x):
    return attend(x, *(swap_heads(heads(y)) for y in tf.split(dense(x, 0, 3 * WIDTH), 3, -1)))


def stacked_projection(x):
    parts = tf.reshape(dense(x, 0, 3 * WIDTH), (1, 32, 3, 8, 64))
    return attend(x, *tf.unstack(tf.transpose(parts, (2, 0, 3, 1, 4))))


def rotary(x):
    def rotate(y):
        first, second = tf.split(y, 2, -1)
        return y * normal(32, 1, 64) + tf.concat([-second, first], -1) * normal(32, 1, 64, seed=1)

    q, k, v = (heads(dense(x, seed, bias=False)) for seed in range(3))
    return attend(x, swap_heads(rotate(q)), swap_heads(rotate(k)), swap_heads(v))


def encoder(x, activation=tf.nn.gelu):
    x = attention(x)
    return x + dense(activation(dense(x, 4, 640)), 5, x.shape[-1])


def gated(x):
    x = attention(x)
    gate, value = dense(x, 4, 640, bias=False), dense(x, 5, 640, bias=False)
    return x + dense(tf.nn.silu(gate) * value, 6, bias=False)


def with_weights_first(model, *input_lists):
    runs = as_runs(*input_lists)
    flags, wanted = freeze(model, runs)
    assert convert("graph.pb", *flags, "--weights-first")["verified"]
    assert_same(run_litert("model.tflite", runs), wanted)
    return operators()


@pytest.mark.parametrize(
    ("model", "x", "transposes"),
    [
        (encoder, X, 2),
        (encoder, normal(64, WIDTH), 2),
        (lambda x: encoder(x, tf.nn.relu), X, 2),
        (gated, X, 2),
        (one_projection, X, 1),
        (stacked_projection, X, 3),
        (rotary, X, 6),
    ],
)
def test_weights_come_first(model, x, transposes):
    found = with_weights_first(model, [x])
    assert found["FULLY_CONNECTED"] == 0
    assert found["TRANSPOSE"] <= transposes
    convert("model.tflite", output="last.tflite")
    assert xnnpack_partitions() <= xnnpack_partitions("last.tflite")
    convert("model.tflite", "--weights-first", output="again.tflite")
    assert operators("again.tflite").total() <= found.total()
    assert_same(run_litert("again.tflite", as_runs([x])), run_litert("model.tflite", as_runs([x])))


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (encoder, [(1, 40, WIDTH)]),
        (encoder, [(1, 160, WIDTH)]),
        (encoder, [(5, 32, WIDTH)]),
        (encoder, [(1, 32, 256)]),
        (encoder, [(1, 32, WIDTH), (1, 64, WIDTH)]),
        (lambda x: dense(tf.tanh(dense(x, 0)), 1), [X.shape]),
    ],
)
def test_weights_stay_last(model, shapes):
    found = with_weights_first(model, *([normal(*shape)] for shape in shapes))
    assert found["FULLY_CONNECTED"] == (4 if model is encoder else 2)


def test_a_vocabulary_keeps_its_weights_last():
    assert (
        with_weights_first(lambda x: dense(attention(x), 4, 9 * WIDTH), [X])["FULLY_CONNECTED"] == 1
    )


@pytest.mark.parametrize("flags", [[], ["--no-xnnpack"], ["--target", "gpu"], ["--sparsify"]])
def test_other_kernels_get_fully_connected_layers_back(flags):
    first = with_weights_first(encoder, [X])
    assert convert("model.tflite", *flags, output="last.tflite")["verified"]
    last = operators("last.tflite")
    assert (last["FULLY_CONNECTED"], last["TRANSPOSE"]) == (4, 2)
    assert last.total() < first.total()
    assert_same(run_litert("last.tflite", as_runs([X])), run_litert("model.tflite", as_runs([X])))


@pytest.mark.parametrize(("mode", "share"), [("fp16", 0.52), ("dynamic", 0.3), ("int8", 0.3)])
def test_written_file_can_still_be_quantized(mode, share):
    with_weights_first(encoder, [X])
    np.savez("samples.npz", x0=normal(16, *X.shape))
    calibration = ["--calibration", "samples.npz"] if mode == "int8" else []
    assert convert("model.tflite", "--quantize", mode, *calibration, output="q.tflite")["verified"]
    assert operators("q.tflite")["FULLY_CONNECTED"] == 4
    assert Path("q.tflite").stat().st_size < share * Path("model.tflite").stat().st_size
    runs = as_runs([X])
    assert_same(run_litert("q.tflite", runs), run_litert("model.tflite", runs), rtol=0.08)
    convert("q.tflite", output="again.tflite")
    assert operators("again.tflite").total() <= operators("q.tflite").total()


def test_no_xnnpack_is_for_tflite_output():
    done = lathe("convert", "model", "-o", "m.mlir", "--to", "mlir", "--no-xnnpack", status=2)
    assert "--no-xnnpack applies only to .tflite" in done.stderr


@pytest.mark.parametrize("flags", [["--no-xnnpack"], ["--target", "gpu"], ["--sparsify"]])
def test_weights_first_is_for_xnnpack(flags):
    done = lathe("convert", "model", "-o", "m.tflite", "--weights-first", *flags, status=2)
    assert "--weights-first" in done.stderr
