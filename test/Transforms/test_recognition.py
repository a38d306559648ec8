import numpy as np
import pytest
import tensorflow as tf

from harness import normal
from tf_harness import check

X = 3 * normal(4, 6, 8)
ROOT_HALF = 0.5**0.5


@pytest.mark.parametrize(
    "function, builtin",
    [
        (lambda x: 0.5 * x * tf.math.erfc(-x * ROOT_HALF), "GELU"),
        (lambda x: x * (0.5 + 0.5 * tf.math.erf(x / 2**0.5)), "GELU"),
        (lambda x: tf.nn.gelu(x, approximate=True), "GELU"),
        (lambda x: x * (tf.nn.relu6(x + 3) / 6), "HARD_SWISH"),
        (lambda x: x * tf.nn.relu6(3 + x) * (1 / 6), "HARD_SWISH"),
        (lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), -1, keepdims=True), "SOFTMAX"),
        (lambda x: tf.clip_by_value(x, 0, 6), "RELU6"),
    ],
)
def test_arithmetic_becomes_one_builtin(function, builtin):
    assert check(function, X) == {builtin: 1}


@pytest.mark.parametrize(
    "function, builtin",
    [
        (lambda x: 0.5 * x * tf.math.erfc(x * ROOT_HALF), "GELU"),
        (lambda x: x * tf.nn.relu6(x + 2) / 6, "HARD_SWISH"),
        (lambda x: tf.exp(x) / tf.reduce_sum(tf.exp(x), 1, keepdims=True), "SOFTMAX"),
    ],
)
def test_a_near_miss_is_left_as_it_is(function, builtin):
    assert builtin not in check(function, X)


def test_a_scale_along_another_axis_stays_out_of_the_weights():
    assert check(lambda x: (x @ normal(6, 6)) * normal(6, 1), normal(6, 6))["MUL"] == 1


def test_padding_that_is_not_same_padding_stays():
    def model(x):
        padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])
        return tf.nn.conv2d(padded, normal(3, 3, 2, 2), 2, "VALID")

    assert check(model, normal(1, 8, 8, 2))["PAD"] == 1


def test_a_division_does_not_become_a_product():
    multiples = np.arange(200, dtype=np.float32) * 41
    check(lambda x: tf.floor(x / 41), multiples, rtol=0, atol=0)
