"""Optionals, lists of lists and ragged rows, as gradients and map_fn make them."""

import numpy as np
import pytest
import tensorflow as tf

from harness import lathe, normal
from tf_harness import check_runs

WEIGHTS = normal(3, 3) / 2


def branch(x, w):
    return tf.cond(
        tf.reduce_sum(x) > 0,
        lambda: tf.sin(x @ w) * tf.gather(x, [2, 0, 1], axis=1),
        lambda: tf.exp(tf.reduce_sum(w, 0)) * tf.abs(x),
    )


def loop(body):
    def run(x, w):
        count = tf.cast(tf.reduce_max(x) > 1, tf.int32) + 2
        return tf.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, body(y, w)), (0, x))[1]

    return run


def cell(x, w):
    return tf.tanh(x @ w) + x / 2


def cases(x, w):
    choice = tf.argmax(x[0], output_type=tf.int32)
    return tf.switch_case(choice, [lambda: cell(x, w), lambda: x * w[0], lambda: branch(x, w)])


def loop_in_branch(x, w):
    return tf.cond(x[0, 0] > 0, lambda: loop(cell)(x, w), lambda: tf.cos(x * w[1]))


def mapped_fold(x, w):
    def row(r):
        return tf.foldl(lambda h, v: tf.tanh(tf.linalg.matvec(w, h) + v), r, tf.ones(3))

    return tf.map_fn(row, x)


@pytest.mark.parametrize(
    "model",
    [branch, cases, loop(branch), loop_in_branch, loop(loop(cell)), mapped_fold],
    ids=["branch", "cases", "branch_in_loop", "loop_in_branch", "loop_in_loop", "mapped_fold"],
)
def test_gradients(model):
    def gradients(x, w):
        y = model(x, w)
        return y, tf.gradients(tf.reduce_sum(y * y), [x, w])

    inputs = normal(2, 3), -normal(2, 3), normal(4, 3), -normal(4, 3)
    check_runs(tf.function(gradients, autograph=False), *([x, WEIGHTS] for x in inputs))


def test_optionals():
    def read(x):
        spec = tf.TensorSpec([2])
        kept = tf.cond(
            x[0] > 0,
            lambda: tf.experimental.Optional.from_value(x * 2),
            lambda: tf.experimental.Optional.empty(spec),
        )
        return kept.has_value(), tf.cond(kept.has_value(), kept.get_value, lambda: -x)

    check_runs(tf.function(read), [np.float32([1, 2])], [np.float32([-1, 2])])


def ragged_runs():
    return [normal(6, 2), np.int64([2, 0, 4])], [normal(4, 2), np.int64([3, 1])]


@pytest.mark.parametrize(
    "function",
    [
        lambda row: tf.reduce_sum(tf.nn.softmax(row @ tf.transpose(row)) @ row, 0),
        lambda row: tf.reduce_sum(tf.nn.conv1d(row[None], normal(3, 2, 2), 1, "SAME"), [0, 1]),
        lambda row: tf.cond(tf.size(row) > 0, lambda: row[-1], lambda: tf.ones(2)),
    ],
)
def test_ragged_rows_to_dense(function):
    def pool(values, lengths):
        rows = tf.RaggedTensor.from_row_lengths(values, lengths)
        return tf.map_fn(function, rows, fn_output_signature=tf.float32)

    check_runs(pool, *ragged_runs())


def test_ragged_rows_to_ragged_rows():
    def change(values, lengths):
        rows = tf.RaggedTensor.from_row_lengths(values, lengths)
        summed = tf.map_fn(lambda r: tf.cumsum(r, 0), rows)
        nested = tf.RaggedTensor.from_row_lengths(rows, [1, tf.size(lengths) - 1])
        doubled = tf.map_fn(lambda r: r * 2, nested)
        return summed.values, summed.row_splits, doubled.flat_values, doubled.nested_row_splits

    check_runs(change, *ragged_runs())


def test_gradients_of_ragged_rows():
    def gradients(values, lengths):
        rows, w = tf.RaggedTensor.from_row_lengths(values, lengths), tf.constant(normal(2, 2))
        pool = tf.map_fn(
            lambda r: tf.reduce_sum(tf.tanh(r @ w), 0), rows, fn_output_signature=tf.float32
        )
        return tf.gradients(pool * pool, [values, w])

    check_runs(tf.function(gradients, autograph=False), *ragged_runs())


def test_a_variant_is_no_output():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [2], "x0")
        tf.raw_ops.OptionalFromValue(components=[x], name="y")
    tf.io.write_graph(graph, ".", "graph.pb", as_text=False)
    error = lathe("convert", "graph.pb", "--outputs", "y", "-o", "m.tflite", status=1).stderr
    assert "is a variant" in error
