import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, convert, normal
from tf_harness import check, check_saved_model, save

X = normal(4, 6)


@pytest.mark.parametrize("mode", ["MIN_COMBINED", "MIN_FIRST", "SCALED"])
@pytest.mark.parametrize("dtype", [tf.quint8, tf.qint8, tf.qint16])
def test_dequantize(mode, dtype):
    stored = (X * 40).astype(np.int64).astype(dtype.as_numpy_dtype)

    def weigh(x):
        weights = tf.constant(stored, dtype)
        return x * tf.quantization.dequantize(weights, -1.3, 2.9, mode)

    check(weigh, X)


def test_dequantize_by_channel():
    weights = (X * 40).astype(np.int8).astype(tf.qint8.as_numpy_dtype)
    bounds = [-1.0, -2, -3, -9], [4.0, 3, 2, 1]
    check(lambda x: x * tf.quantization.dequantize(weights, *bounds, "SCALED", axis=0), X)


def test_approximate_top_k():
    runs = as_runs([X])
    smallest = tf.function(lambda x: tf.math.approx_min_k(x, 3, 0), jit_compile=True)
    check_saved_model(save(lambda x: [tf.math.approx_max_k(x, 2), smallest(x)], runs), runs)


def test_extremes_scattered_into_a_variable():
    table = tf.Variable(X)

    def update(rows):
        table.scatter_nd_max([[1], [3]], rows)
        table.scatter_nd_min([[0], [1]], rows / 2)
        return table.read_value()

    runs = as_runs([normal(2, 6)], [normal(2, 6, seed=1)])
    check_saved_model(save(update, runs, [table]), runs)


def test_a_function_that_a_server_batches():
    weights = tf.Variable(normal(6, 3))
    runs = as_runs([X])
    batched = tf.nondifferentiable_batch_function(1, 8, 10)(lambda x: tf.tanh(x @ weights))
    check_saved_model(save(batched, runs, [weights]), runs)


def test_a_reshape_to_a_shape_of_unknown_rank_is_read_back():
    with tf.Graph().as_default() as graph:
        x, shape = (tf.compat.v1.placeholder(*spec) for spec in ([tf.float32, [6]], [tf.int32]))
        tf.size(tf.reshape(x, shape))
    tf.io.write_graph(graph, ".", "graph.pb", as_text=False)
    assert "RESHAPE" in str(convert("graph.pb"))
