"""The Xla ops that jax2tf wrote before it embedded StableHLO, against XLA."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2 as numbers

from harness import as_runs, check_model, normal
from tf_harness import save

INDICES = np.int32([[4], [-1], [1], [4], [9]])


def scalars(function, *dtypes):
    specs = [tf.TensorSpec([], dtype) for dtype in dtypes or [tf.float32] * 2]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def products(x):
    dot = numbers.DotDimensionNumbers(
        lhs_contracting_dimensions=[1],
        rhs_contracting_dimensions=[2],
        lhs_batch_dimensions=[0],
        rhs_batch_dimensions=[1],
    )
    conv = numbers.ConvolutionDimensionNumbers(
        input_feature_dimension=2,
        input_spatial_dimensions=[1],
        kernel_input_feature_dimension=1,
        kernel_output_feature_dimension=2,
        kernel_spatial_dimensions=[0],
        output_feature_dimension=1,
        output_spatial_dimensions=[2],
    )
    return (
        xla.dot_general(x, normal(3, 2, 6), dot, use_v2=True),
        xla.conv(x, normal(3, 2, 6), [2], [[1, 2]], [2], [1], conv, 2, use_v2=True),
    )


def indexing(x):
    gather = numbers.GatherDimensionNumbers(
        offset_dims=[0, 2], collapsed_slice_dims=[1], start_index_map=[1], index_vector_dim=1
    )
    scatter = numbers.ScatterDimensionNumbers(
        update_window_dims=[0, 2],
        inserted_window_dims=[1],
        scatter_dims_to_operand_dims=[1],
        index_vector_dim=1,
    )
    rows = xla.gather(x, INDICES, gather, [2, 1, 4])
    return (
        xla.scatter(x, INDICES, rows, scalars(tf.add), scatter),
        xla.scatter(x, INDICES[:3], rows[:, :3] * 2, scalars(lambda _, new: new), scatter),
        xla.dynamic_slice(x, tf.cast(x[0, 0, :3] * 4, tf.int32), [1, 3, 2]),
        xla.pad(x, 0.5, [0, -1, 2], [1, 0, 0], [0, 1, 0]),
    )


def windows(x):
    window, ones, padding = [1, 3, 1], [1, 1, 1], [[0, 0], [1, 1], [0, 0]]
    steps = [1, 2, 1]
    largest = xla.reduce_window(x, -np.inf, scalars(tf.maximum), window, steps, ones, ones, padding)
    add, at_least = scalars(tf.add), scalars(tf.greater_equal)
    return largest, xla.select_and_scatter(x, window, steps, padding, largest, 0.0, at_least, add)


def orders(x):
    def better(value, place, other, other_place):
        wins = (value > other) | (tf.equal(value, other) & (place < other_place))
        return tf.where(wins, value, other), tf.where(wins, place, other_place)

    places = tf.broadcast_to(tf.range(4), x.shape)
    best = scalars(better, *[tf.float32, tf.int32] * 2)
    descends = scalars(lambda a, b, *_: a > b, tf.float32, tf.float32, tf.int32, tf.int32)
    return (
        xla.variadic_reduce([x, places], [-np.inf, 0], [2], best),
        xla.reduce(x, 1.0, [0, 1], scalars(tf.multiply)),
        xla.variadic_sort([x, places], 2, descends, True),
        xla.key_value_sort(x, places),
        xla.reduce_precision(x, 5, 3),
    )


@pytest.mark.parametrize("function", [products, indexing, windows, orders])
def test_ops(function):
    runs = as_runs([normal(2, 6, 4)])
    wanted = tf.function(function, jit_compile=True, autograph=False)(runs[0]["x0"])

    check_model(
        save(function, runs), runs, [{f"y{i}": y for i, y in enumerate(tf.nest.flatten(wanted))}]
    )
