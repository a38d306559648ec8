import numpy as np
import pytest
import tensorflow as tf

from harness import normal
from tf_harness import check

IMAGE = normal(2, 9, 8, 4)


@pytest.mark.parametrize("padding", ["SAME", "VALID", [[0, 0], [2, 0], [1, 3], [0, 0]]])
@pytest.mark.parametrize("strides, dilations", [([1, 1], [1, 1]), ([2, 3], [1, 1]), (1, [2, 1])])
def test_conv(padding, strides, dilations):
    weights = normal(3, 2, 4, 5)
    check(lambda x: tf.nn.conv2d(x, weights, strides, padding, dilations=dilations), IMAGE)


@pytest.mark.parametrize("multiplier", [1, 3])
def test_depthwise_conv(multiplier):
    weights = normal(3, 2, 4, multiplier)
    check(lambda x: tf.nn.depthwise_conv2d(x, weights, [1, 2, 2, 1], "SAME"), IMAGE)


@pytest.mark.parametrize("padding, size", [("SAME", (18, 15)), ("VALID", (19, 17))])
def test_transposed_conv(padding, size):
    weights = normal(3, 2, 5, 4)
    check(lambda x: tf.nn.conv2d_transpose(x, weights, (2, *size, 5), 2, padding), IMAGE)


@pytest.mark.parametrize("pool", [tf.nn.max_pool2d, tf.nn.avg_pool2d])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pool(pool, padding):
    check(lambda x: pool(x, [3, 2], [2, 1], padding), IMAGE)


@pytest.mark.parametrize("op", [tf.raw_ops.ResizeBilinear, tf.raw_ops.ResizeNearestNeighbor])
@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resize(op, options):
    check(lambda x: op(images=x, size=[5, 19], **options), IMAGE)


@pytest.mark.parametrize("training", [False, True])
def test_fused_batch_norm(training):
    scale, offset, mean = (normal(4, seed=seed) for seed in range(3))
    variance = np.abs(normal(4, seed=3))
    norm = tf.compat.v1.nn.fused_batch_norm
    check(lambda x: norm(x, scale, offset, mean, variance, is_training=training), IMAGE)


@pytest.mark.parametrize(
    "equation, shapes",
    [
        ("btnh,bsnh->bnts", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,jk->...ik", [(2, 3, 4, 5), (5, 6)]),
        ("abc,cde->abde", [(2, 3, 4), (4, 5, 6)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ijk,jl->", [(2, 3, 4), (3, 5)]),
        ("iji->ij", [(3, 2, 3)]),
    ],
)
def test_einsum(equation, shapes):
    check(lambda *xs: tf.einsum(equation, *xs), *(normal(*shape) for shape in shapes))


def test_squeeze_without_axes_follows_the_sizes():
    def pitch(x):
        shares = tf.nn.softmax(tf.squeeze(x))
        return tf.reduce_sum(shares * [1.0, 2.0, 4.0], -1), tf.stack(
            [tf.concat([shares] * 2, -1)], -2
        )

    check(pitch, normal(4, 1, 1, 3), also=[normal(1, 1, 1, 3)])


def test_a_layer_after_squeeze_without_axes():
    def head(x):
        return tf.nn.bias_add(tf.nn.relu(tf.squeeze(x)) @ normal(3, 2), normal(2))

    check(head, normal(4, 1, 1, 3), also=[normal(2, 1, 1, 3)])
