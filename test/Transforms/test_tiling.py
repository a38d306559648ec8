"""Long loops over sequences become nested loops over windows of them."""

from pathlib import Path

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from harness import as_runs, assert_same, convert, normal, operators, run_litert
from tf_harness import check, check_runs, save


def running_sums(x):
    def body(i, total, sums):
        total = total * 0.5 + x[i] + tf.cast(i % 7, tf.float32)
        return i + 1, total, sums.write(i, total)

    count = tf.shape(x)[0]
    sums = tf.TensorArray(tf.float32, count, element_shape=[3])
    i, total, sums = tf.while_loop(lambda i, *_: i < count, body, (0, tf.zeros(3), sums))
    return i, tf.concat([sums.stack(), total[None]], 0)


@pytest.mark.parametrize("length, loops", [(100, 1), (128, 2), (333, 2), (5000, 3)])
def test_a_fixed_length(length, loops):
    assert check(running_sums, normal(length, 3))["WHILE"] == loops


def test_a_dynamic_length():
    lengths = [5, 0, 1, 32, 33, 1024, 1025, 2100]
    assert check_runs(running_sums, *[[normal(n, 3)] for n in lengths])["WHILE"] == 3


def test_a_scan_of_jax():
    def scan(x):
        return jax.lax.scan(lambda last, row: (jax.numpy.tanh(last + row),) * 2, x[0], x)[1]

    x = normal(300, 3)
    Path("scan.mlir").write_text(jax.jit(scan).lower(x).as_text())
    assert convert("scan.mlir")["verified"] and operators()["WHILE"] == 2
    run = Interpreter("model.tflite").get_signature_runner()
    [got] = run(**dict.fromkeys(run.get_input_details(), x)).values()
    np.testing.assert_allclose(got, scan(x), atol=1e-5)


def test_a_list_that_is_also_read_stays_whole():
    def fibonacci(x):
        def body(i, rows):
            return i + 1, rows.write(i, tf.tanh(rows.read(tf.maximum(i - 40, 0)) + x))

        rows = tf.TensorArray(tf.float32, 200, clear_after_read=False).unstack(tf.ones([200, 3]))
        return tf.while_loop(lambda i, _: i < 200, body, (0, rows))[1].stack()

    path = save(fibonacci, as_runs([normal(3)]))
    assert convert(path)["verified"] and operators()["WHILE"] == 1


@pytest.mark.parametrize("flags", [[], ["--quantize", "int8", "--calibration", "samples.npz"]])
def test_an_lstm_gives_what_its_plain_loop_gives(flags):
    keras.utils.set_random_seed(0)
    layer = keras.layers.LSTM(8, return_sequences=True)
    layer.build((1, None, 4))
    runs = as_runs([normal(1, 150, 4)], [normal(1, 1100, 4)])
    path = save(layer, runs, [w.value for w in layer.weights])
    np.savez("samples.npz", x0=normal(8, 1, 20, 4))
    assert convert(path, *flags)["verified"] and operators()["WHILE"] == 3
    convert(path, *flags, "--target", "gpu", output="plain.tflite")
    assert operators("plain.tflite")["WHILE"] == 1
    assert_same(
        run_litert("model.tflite", runs),
        run_litert("plain.tflite", runs),
        atol=0.05 if flags else 1e-5,
    )
