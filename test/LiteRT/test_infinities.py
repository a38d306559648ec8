"""LiteRT's own kernels and Micro's clamp the infinities that their arithmetic makes."""

import numpy as np
import pytest
import tensorflow as tf

from devices import run_on
from harness import as_runs, assert_same, convert, normal, run_litert
from tf_harness import freeze

X = np.float32([[1, -2, 3, 100, -5, 6]])
Y = np.float32([[0, 0, 2, 1, 4, 0]])
MAKERS = {
    "quotient": lambda x, y: x / y,
    "shifted_log": lambda x, y: tf.reshape(tf.math.log(y) + x, [2, 3]),
    "overflow": lambda x, y: tf.exp(x) - y,
    "mask": lambda x, y: x + tf.where(y > 0, 0.0, -np.inf),
}


def assert_right_everywhere(function, *inputs):
    runs = as_runs(inputs)
    flags, wanted = freeze(function, runs)
    np.savez("in.npz", **runs[0])
    for more in ([], ["--no-xnnpack"]):
        assert convert("graph.pb", *flags, "--data", "in.npz", *more)["verified_with"] == "litert"
    assert_same(run_litert("model.tflite", runs), wanted)
    assert convert("graph.pb", *flags, "--data", "in.npz", "--target", "micro")["verified"]
    assert_same([run_on("micro", runs[0]).outputs], wanted)


@pytest.mark.parametrize("maker", MAKERS)
def test_infinities_are_still_found(maker):
    def tests(x, y):
        z = MAKERS[maker](x, y)
        found = tf.math.is_inf(z), tf.equal(z, -np.inf), tf.not_equal(np.inf, z), z > -np.inf
        return *found, tf.less(-np.inf, z), tf.where(tf.math.is_finite(z), z, 0.0)

    assert_right_everywhere(tests, X, Y)


def test_a_mask_of_the_lowest_float_stays_finite():
    lowest = np.finfo(np.float32).min
    assert_right_everywhere(lambda x, y: tf.math.is_inf(x + tf.where(y > 0, 0.0, lowest)), X, Y)


@pytest.mark.parametrize("backward", [False, True])
def test_an_exclusive_scan_starts_from_its_infinite_identity(backward):
    assert_right_everywhere(
        lambda x: tf.math.cumulative_logsumexp(x, 0, True, backward), normal(3, 5)
    )
