"""Values at the edges, where a rewrite or a narrower dtype would change the result."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, assert_same, convert, lathe, normal, run_lathe, run_litert, run_session
from tf_harness import check, freeze, save

TIMES = 1.7e9 + np.float64([[0.25, -4e9, 0.5, 0.375], [1e300, -1e300, 0.5, 0.5]])
WIDE = np.int64([2**40 + 5, 2**40 + 2**31 + 7, -(2**45), -(2**45) - 1, 3, 2**62])
UNSIGNED = np.uint64([2**64 - 1, 2**63, 2**63 + 12345, 77, 0])


def check_exactly(function, *inputs):
    return check(function, *inputs, rtol=0, atol=0)


def test_narrowing_needs_its_flag():
    flags, _ = freeze(lambda t: t[:, 1:] - t[:, :-1], as_runs([TIMES]))
    printed = lathe("convert", "graph.pb", *flags, "-o", "model.tflite", status=1).stderr
    assert "--allow-precision-loss" in printed and "sub on float64" in printed
    assert not Path("model.tflite").exists()
    report = convert("graph.pb", *flags, "--allow-precision-loss")
    assert report["verified"] and "float64" in report["warnings"][0]


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t[0] > t[1],
        lambda t: tf.equal(t, t[0, 2]),
        lambda t: tf.maximum(t[0], -t[1]),
        lambda t: tf.abs(t),
        lambda t: tf.reduce_min(t, 1),
        lambda t: tf.argmax(t, 1),
        lambda t: tuple(tf.math.top_k(t[0], 3)),
    ],
)
def test_the_order_of_float64_is_exact(function):
    check_exactly(function, TIMES)


def test_float64_that_is_only_a_detour_asks_nothing():
    def product(x):
        wide = tf.cast(x, "float64")
        return tf.cast(wide * wide, "float32")

    assert check_exactly(product, normal(8))["MUL"] == 1


@pytest.mark.parametrize("reduce", [tf.math.unsorted_segment_max, tf.math.unsorted_segment_min])
def test_the_extremes_of_int64_segments(reduce):
    check_exactly(lambda x: reduce(x, [0, 0, 1, 1, -1, 3], 4), WIDE)


def test_uint64_division_and_shifts():
    def arithmetic(x, y):
        return x // y, x % y, tf.bitwise.right_shift(x, y % np.uint64(64))

    check_exactly(arithmetic, UNSIGNED, np.uint64([3, 2**63 + 1, 2**63, 64, 63]))


def test_a_slice_to_the_largest_int64():
    check_exactly(
        lambda x, end: x[tf.constant(1, "int64") : end], normal(7, 2), np.int64(2**63 - 1)
    )


@pytest.mark.parametrize(
    ("values", "limits", "count"),
    [
        (np.arange(-5, 106, dtype="float32") / np.float32(100), [0.0, 1.0], 10),
        (np.arange(-5, 106, dtype="int32"), [0, 100], 30),
        (np.arange(700, dtype="float32") / np.float32(100), [0.1, 6.9], 340),
    ],
)
def test_values_on_the_edges_of_a_histogram(values, limits, count):
    check_exactly(lambda x: tf.histogram_fixed_width(x, limits, count), values)


@pytest.mark.parametrize("count", [2, 300])
def test_nan_goes_to_the_last_bucket(count):
    bounds = list(np.linspace(0, 1, count))
    x = np.float32([np.nan, -1, 0, 0.5, 2])
    check_exactly(lambda x: tf.raw_ops.Bucketize(input=x, boundaries=bounds), x)


def test_a_computed_order_may_count_from_the_end():
    flags, wanted = freeze(tf.transpose, as_runs([normal(2, 3, 4), np.int32([2, 0, 1])]))
    runs = as_runs([normal(2, 3, 4), np.int32([-1, 0, -2])])
    assert_same(run_lathe("graph.pb", runs, *flags), wanted)
    convert("graph.pb", *flags)
    assert_same(run_litert("model.tflite", runs), wanted)


@pytest.mark.parametrize("flags", [["--target", "micro"], ["--to", "stablehlo"]])
def test_a_response_norm_with_a_negative_bias(flags):
    names, _ = freeze(lambda x: tf.nn.lrn(x, 1, -9.0, 0.1, 2.0), as_runs([normal(1, 2, 2, 4)]))
    assert convert("graph.pb", *names, *flags)["verified"]


def test_a_normalization_with_a_constant_column_stays_apart():
    mean, spread = np.float32([3, 0.5, -2]), np.float32([1e-7, 2, 300])
    x = mean + normal(5, 3) * np.float32([0, 2, 300])
    assert check(lambda x: (x - mean) / spread @ normal(3, 4), x)["SUB"] == 1


def test_a_mask_still_hides_the_nan_of_padding():
    def attend(queries, keys, mask):
        scores = tf.matmul(queries, keys / tf.norm(keys, axis=-1, keepdims=True), False, True)
        return tf.nn.softmax(tf.where(mask[:, None] > 0, scores, -1e30)) @ keys

    mask = np.float32([[1, 1, 1, 0]])
    check(attend, normal(1, 3, 8), normal(1, 4, 8) * mask[..., None], mask)


def test_an_assertion_stops_a_run_and_is_told_of():
    def look_up(ids):
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(ids < 5), ["unknown id"])]):
            return tf.gather(normal(5, 2), tf.minimum(ids, 4))

    good, bad = as_runs([np.int32([1, 4])], [np.int32([1, 9])])
    model = save(look_up, [good])
    report = convert(model)
    assert report["verified"] and "assertions" in report["warnings"][0]
    assert_same(run_litert("model.tflite", [good]), run_session(model, [good]))
    with pytest.raises(Exception, match="unknown id"):
        run_session(model, [bad])
    with pytest.raises(AssertionError, match="unknown id"):
        run_lathe(model, [bad])
