"""Graphs that TensorFlow 1's tools rewrote to eight-bit ops."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import gen_array_ops, gen_math_ops, gen_nn_ops

from harness import normal
from tf_harness import check


def quantize(x, dtype=tf.quint8, mode="MIN_FIRST", **flags):
    return tf.quantization.quantize(x, tf.reduce_min(x), tf.reduce_max(x), dtype, mode, **flags)


def real(q, mode="MIN_FIRST", **flags):
    return tf.quantization.dequantize(*q, mode, **flags)


def narrow(q):
    return gen_math_ops.requantize(*q, *gen_math_ops.requantization_range(*q), tf.quint8)


def pair(op, p, q, *more, **flags):
    return op(p[0], q[0], *p[1:], *q[1:], *more, **flags)


def test_quantize():
    def round_trips(x):
        results = []
        for dtype in (tf.quint8, tf.qint8, tf.qint16):
            for mode in ("MIN_FIRST", "MIN_COMBINED", "SCALED"):
                q = quantize(x, dtype, mode)
                results += [real(q, mode), q[2] - q[1]]
        flags = {"narrow_range": True, "axis": 1}
        bounds = tf.reduce_min(x, 0), tf.reduce_max(x, 0)
        q = tf.quantization.quantize(x, *bounds, tf.qint8, "SCALED", "HALF_TO_EVEN", **flags)
        return results, real(q, "SCALED", **flags)

    check(round_trips, normal(5, 3), also=[np.abs(normal(5, 3)) / 1000])


def convolve(x):
    window = [1, 2, 2, 1], [1, 2, 2, 1], "SAME"
    y = narrow(
        pair(gen_nn_ops.quantized_conv2d, x, quantize(normal(3, 3, 2, 4)), [1, 1, 1, 1], "SAME")
    )
    y = narrow(pair(gen_nn_ops.quantized_bias_add, y, quantize(normal(4)), tf.qint32))
    y = gen_nn_ops.quantized_relu(*y)
    return gen_nn_ops.quantized_max_pool(*y, *window), gen_nn_ops.quantized_avg_pool(*y, *window)


def dense(x):
    rows = gen_array_ops.quantized_reshape(x[0], [-1, 10], *x[1:])
    y = pair(gen_math_ops.quantized_mat_mul, rows, quantize(normal(4, 10)), transpose_b=True)
    return y, gen_nn_ops.quantized_relu6(
        *gen_math_ops.quantize_down_and_shrink_range(*y, tf.quint8)
    )


def join(x):
    other = quantize(3 * normal(1, 5, 5, 2, seed=1))
    return (
        narrow(pair(gen_math_ops.quantized_add, x, other)),
        pair(gen_math_ops.quantized_mul, x, other),
        tf.quantization.quantized_concat(3, *zip(x, other, strict=True)),
    )


@pytest.mark.parametrize("layers", [convolve, dense, join])
def test_layers(layers):
    check(lambda x: [real(q) for q in layers(quantize(x))], normal(1, 5, 5, 2))
