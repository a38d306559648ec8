"""The layers of tf.nn, and small graphs of ops drawn at random."""

import numpy as np
import tensorflow as tf

from drawing import FLOATS, case, raw, sparse_parts

PADDINGS = ["SAME", "VALID"]


def image(d, spatial_rank, channels, dtype="float32"):
    return d.array([d.size(1, 2), *(d.size(5, 7) for _ in range(spatial_rank)), channels], dtype)


@case
def convolution(d):
    rank, padding, dtype = d.int(1, 3), d.pick(PADDINGS), d.pick([*FLOATS, "int32"])
    groups = d.int(1, 2) if rank < 3 else 1
    weights = d.fixed([*d.ints(rank, 1, 3), 2, 2 * groups], dtype)
    options = {d.pick(["strides", "dilations"]): d.ints(rank, 1, 2), "padding": padding}
    x = image(d, rank, 2 * groups, dtype)
    if d.flag():
        return lambda x, w: tf.nn.convolution(x, w, **options), x, weights
    return lambda x: tf.nn.relu(tf.nn.convolution(x, weights, **options) + 1), x


@case
def convolution_with_any_number_of_filters(d):
    op = d.pick([tf.nn.conv2d, tf.nn.depthwise_conv2d])
    return lambda x, w: op(x, w, [1, 1, 1, 1], "SAME"), image(d, 2, 2), d.array([3, 2, 2, d.size()])


@case
def transposed_convolution(d):
    rank = d.int(1, 3)
    weights, strides = d.fixed([*d.ints(rank, 1, 3), 2, 3]), d.ints(rank, 1, 2)
    padding = d.pick(PADDINGS + [[[0, 0], [1, 0], [2, 1], [0, 0]]] * (rank == 2))
    dilations = 2 if rank == 2 and max(strides) == 1 and d.flag() else None

    def there_and_back(x):
        if rank != 2:
            y = tf.nn.convolution(x, weights, strides, padding)
            return tf.nn.conv_transpose(y, weights, tf.shape(x), strides, padding)
        y = tf.nn.conv2d(x, weights, strides, padding, dilations=dilations)
        return tf.nn.conv2d_transpose(
            y, weights, tf.shape(x), strides, padding, dilations=dilations
        )

    return there_and_back, image(d, rank, 2)


@case
def pool(d):
    rank, padding = d.int(1, 3), d.pick(PADDINGS)
    op, dtypes = d.pick([(tf.nn.max_pool, [*FLOATS, "int32", "uint8"]), (tf.nn.avg_pool, FLOATS)])
    window, strides = d.ints(rank, 1, 3), d.ints(rank, 1, 3)
    if rank == 3:
        # TensorFlow's portable kernel shifts a window that is smaller than its stride.
        window = np.maximum(window, strides).tolist()
    return lambda x: op(x, window, strides, padding), image(d, rank, 2, d.pick(dtypes))


@case
def pool_over_channels(d):
    return lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"), image(d, 2, 4)


@case
def pool_with_positions(d):
    options = d.ints(2, 1, 3), d.ints(2, 1, 3), d.pick(PADDINGS)
    batch = d.flag()
    return lambda x: tuple(
        tf.nn.max_pool_with_argmax(x, *options, include_batch_in_index=batch)
    ), image(d, 2, 2)


@case
def morphology(d):
    op, heights = d.pick([tf.nn.dilation2d, tf.nn.erosion2d]), d.fixed([*d.ints(2, 1, 3), 2])
    options = [1, *d.ints(2, 1, 2), 1], d.pick(PADDINGS), "NHWC", [1, *d.ints(2, 1, 2), 1]
    return lambda x: op(x, heights, *options), image(d, 2, 2)


@case
def local_response_norm(d):
    options = d.int(0, 6), d.pick([1.0, 2.0]), d.pick([1.0, 0.1]), d.pick([0.5, 0.75])
    return lambda x: tf.nn.local_response_normalization(x, *options), image(d, 2, 5)


@case
def nearest_resize(d):
    size, centres = d.ints(2, 1, 11), d.flag()
    x = image(d, 2, 2, d.pick([*FLOATS, "uint8", "int16", "int32", "int64"]))
    return lambda x: raw.ResizeNearestNeighbor(images=x, size=size, half_pixel_centers=centres), x


@case
def mirrored_convolution(d):
    options = {
        "filter": d.fixed([3, 2, 2, 3]),
        "paddings": [[0, 0], [1, 2], [2, 0], [0, 0]],
        "mode": d.pick(["REFLECT", "SYMMETRIC"]),
        "strides": [1, 2, 1, 1],
        "padding": d.pick(PADDINGS),
    }
    # TensorFlow's kernel is wrong for every image after the first.
    return lambda x: (
        raw.FusedPadConv2D(input=x, **options),
        raw.FusedResizeAndPadConv2D(input=x, size=[9, 8], **options),
    ), image(d, 2, 2)[:1]


@case
def cross_entropy(d):
    rows = d.size()

    def losses(x, labels):
        dense = raw.SoftmaxCrossEntropyWithLogits(features=x * 30, labels=tf.one_hot(labels, 4))
        return *dense, *raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=labels)

    return losses, d.array([rows, 4]), d.between([rows], 0, 3)


@case
def greedy_decoder(d):
    batch, steps, merge, blank = d.size(), d.size(8, 11), d.flag(), d.pick([None, 0])

    def decode(x, lengths):
        (paths,), costs = tf.nn.ctc_greedy_decoder(x, lengths, merge, blank)
        return sparse_parts(paths), costs

    return decode, d.array([steps, batch, 4]), d.between([batch], 6, steps)


@case
def recurrent_cells(d):
    batch, peephole = d.size(), d.flag()
    gru = {
        "w_ru": d.fixed([5, 6]),
        "w_c": d.fixed([5, 3]),
        "b_ru": d.fixed([6]),
        "b_c": d.fixed([3]),
    }
    lstm = {"w": d.fixed([5, 12]), "b": d.fixed([12])} | {
        k: d.fixed([3]) for k in ["wci", "wcf", "wco"]
    }

    def step(x, h):
        return *raw.GRUBlockCell(x=x, h_prev=h, **gru), *raw.LSTMBlockCell(
            x=x, cs_prev=h * 2, h_prev=h, use_peephole=peephole, **lstm
        )

    return step, d.array([batch, 2]), d.array([batch, 3])


def draw_step(d, rank):
    """A function from two tensors of one shape to a third."""
    axis, order, number = d.int(0, rank - 1), d.order(rank), d.pick([0.0, 1.0, -1.0, 0.5, 6.0])
    unary = d.pick(
        [
            tf.nn.relu,
            tf.nn.relu6,
            tf.tanh,
            tf.abs,
            tf.negative,
            tf.nn.silu,
            tf.nn.gelu,
            tf.nn.softmax,
        ]
    )
    binary = d.pick([tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum])
    reduce = d.pick([tf.reduce_mean, tf.reduce_max, tf.reduce_sum])
    weights, bias = d.fixed([3, 3]) / 4, d.fixed([3])
    return d.pick(
        [
            lambda x, y: unary(x),
            binary,
            lambda x, y: binary(x, number),
            lambda x, y: binary(bias, x),
            lambda x, y: binary(x, reduce(y, axis, True)),
            lambda x, y: tf.tensordot(x, weights, 1),
            lambda x, y: tf.transpose(unary(tf.transpose(x, order)), np.argsort(order)),
            lambda x, y: tf.reshape(binary(tf.reshape(x, [-1, 3]), bias), tf.shape(y)),
            lambda x, y: tf.split(tf.reverse(tf.concat([x, y], axis), [axis]), 2, axis)[1],
            lambda x, y: tf.pad(x[1:], [[0, 1]] + [[0, 0]] * (rank - 1), constant_values=number),
        ]
    )


@case
def small_graph(d):
    shape = [d.size(2, 3), *d.shape(0, 5), 3]
    steps = [(draw_step(d, len(shape)), d.int(0, count + 1)) for count in range(d.int(2, 8))]

    def graph(*inputs):
        values = list(inputs)
        for step, other in steps:
            values.append(step(values[-1], values[other]))
        return values[-1], values[len(values) // 2]

    return graph, d.array(shape), d.array(shape)
