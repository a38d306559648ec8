"""What the legalizer promises beyond equal results: exact integers, and no silent loss."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, convert, lathe, normal
from tf_harness import check, freeze

LARGE = np.array([2**63 - 1, -(2**63), -(2**63) + 1, 10**18, -(10**15) - 1, 2**31, 7, 0, -1])


def write_graph(function, *inputs):
    return "graph.pb", *freeze(function, as_runs(inputs))[0]


@pytest.mark.parametrize("op", [tf.math.floordiv, tf.truncatediv, tf.truncatemod])
def test_int64_division_is_exact(op):
    divisors = np.array([1, 3, -7, 1000, 2**31 + 1, -(10**12), 2**63 - 1])
    check(op, LARGE[:, None], divisors)


def test_int64_shifts_and_powers_are_exact():
    counts = np.array([0, 1, 31, 32, 62, 63])
    check(lambda x, n: (tf.bitwise.right_shift(x, n), x & n, x | n), LARGE[:, None], counts)
    check(lambda x: tf.constant(10, tf.int64) ** x, np.arange(19))


def test_float64_that_is_only_moved_keeps_every_bit():
    x = np.array([[1e300, np.pi], [1 + 2**-50, -1e-300]])

    def move(x):
        return tf.gather(tf.transpose(tf.concat([x, x], 0)), [1, 0])

    check(move, x, rtol=0, atol=0)
    assert convert(*write_graph(move, x), "--strict")["warnings"] == []


def test_float64_arithmetic_warns_and_names_the_op():
    arguments = write_graph(lambda x: tf.tanh(x, name="squash"), np.ones(3))
    arguments = (*arguments, "--allow-precision-loss")
    (warning,) = convert(*arguments)["warnings"]
    assert "tanh on float64 is computed in float32" in warning and "'squash'" in warning

    error = lathe("convert", *arguments, "--strict", "-o", "strict.tflite", status=1).stderr
    assert warning in error
    assert not Path("strict.tflite").exists()


def test_bfloat16_inside_a_graph():
    def layer(x):
        y = tf.cast(x, tf.bfloat16)
        return tf.cast(tf.nn.relu(tf.matmul(y, y, transpose_b=True)) + 1, tf.float32)

    check(layer, normal(3, 4), rtol=1e-2)


def test_an_untouched_infinity_survives_a_scatter():
    def splat(i, updates):
        return tf.tensor_scatter_nd_max(tf.fill([4], -np.inf), i, updates)

    check(splat, np.array([[2], [0], [2]]), normal(3))


def test_negative_axes_in_a_permutation():
    check(lambda x: tf.transpose(x, [-2, -1]), normal(2, 3))


@pytest.mark.parametrize(
    "function",
    [
        tf.tanh,
        tf.nn.softmax,
        lambda x: tf.reduce_max(x, [1, 6]),
        lambda x: tf.reduce_mean(x, 3, keepdims=True),
        lambda x: tf.concat([x, x * x], -2),
        lambda x: tf.split(x, 2, 1) + tf.split(x, [1, 2], -1),
        lambda x: tf.tensordot(x, normal(3, 4), 1),
    ],
)
def test_seven_axes_stay_away_from_xnnpack(function):
    """It would take the operator, and then fail to load the model. The older one does for more."""
    check(function, normal(2, 2, 1, 2, 1, 2, 3), also=[normal(3, 2, 2, 2, 1, 2, 3)])
    tf.lite.Interpreter("model.tflite").allocate_tensors()


@pytest.mark.parametrize("dtype", ["float64", "uint16", "uint64", "complex128"])
def test_an_empty_result_of_any_dtype_can_be_fetched(dtype):
    check(lambda x: x[:, 3:], np.ones((2, 3), dtype))
