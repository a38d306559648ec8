"""Ops that move, gather and scatter elements, and sparse and ragged tensors."""

import numpy as np
import tensorflow as tf

from drawing import ANY, INDICES, NUMBERS, case, raw, sparse_parts

SUMMABLE = ["float32", "float16", "float64", "int32", "int64", "uint8"]


def anything(d, shape):
    return d.array(shape, d.pick(ANY), True)


@case
def transpose(d):
    shape = d.shape(0, 8)
    order, conjugate = d.order(len(shape)), d.flag()
    return lambda x: tf.transpose(x, order, conjugate), anything(d, shape)


@case
def strided_slice(d):
    shape = d.shape(1)
    kinds = [
        slice(None),
        slice(None, None, -1),
        slice(1, None),
        slice(None, -1),
        slice(None, None, 2),
        0,
        -1,
    ]
    index = [d.pick(kinds) for _ in shape[: d.int(1, len(shape))]]
    index.insert(d.int(0, len(index)), d.pick([None, Ellipsis]))
    if d.flag():
        return lambda x: x[tuple(index)], anything(d, shape)
    x = anything(d, shape)
    return lambda x: tf.raw_ops.TensorStridedSliceUpdate(
        input=x, begin=[0], end=[9], strides=[2], value=tf.zeros_like(x[::2])
    ), x


@case
def computed_slice(d):
    shape = d.shape(1)
    starts = np.array([d.between([], 0, size - 1) for size in shape])
    return lambda x, starts: tf.slice(x, starts, [-1] * len(shape)), anything(d, shape), starts


@case
def pad(d):
    shape, mode = d.shape(1, 6), d.pick(["CONSTANT", "SYMMETRIC"])
    amounts, x = [d.ints(2, 0, 1) for _ in shape], anything(d, shape)
    value = np.ones([], x.dtype) if d.flag() and mode == "CONSTANT" else 0
    return lambda x: tf.pad(x, amounts, mode, value), x


@case
def join_and_split(d):
    shape = d.shape(1)
    axis = d.axis(shape)

    def rejoin(x):
        pair = tf.unstack(tf.stack([x, x[::-1]], axis), 2, axis)
        return tf.split(tf.concat([*pair, x], axis), 3, axis), tf.split(x, [1, -1], axis)

    # The stack takes an axis, and so do the parts of complex numbers. LiteRT loads eight at most.
    x = anything(d, shape)
    return rejoin, x.real if len(shape) == 7 else x


@case
def repeat(d):
    shape = d.shape(1, 5)
    multiples, small = d.ints(len(shape), 1, 2), d.broadcast_of(shape)
    return (
        lambda x, y: (tf.tile(x, multiples), tf.broadcast_to(y, tf.shape(x))),
        anything(d, shape),
        anything(d, small),
    )


@case
def reverse(d):
    shape = d.shape(1)
    axes = d.order(len(shape))[: d.int(0, 3)]
    return lambda x: tf.reverse(x, axes), anything(d, shape)


@case
def reverse_sequence(d):
    shape = d.shape(2, 5)
    axis, batch = d.order(len(shape))[:2]
    lengths = d.between([shape[batch]], 0, shape[axis], d.pick(INDICES))
    return lambda x, n: tf.reverse_sequence(x, n, axis, batch), anything(d, shape), lengths


@case
def roll(d):
    shape = d.shape(1, 4)
    axes = np.array([d.axis(shape) for _ in range(3)], "int32")
    if d.flag():
        return tf.roll, anything(d, shape), d.array([3], "int32"), axes
    shifts = d.ints(3, -5, 5)
    return lambda x: tf.roll(x, shifts, axes), anything(d, shape)


@case
def bitcast(d):
    x, to = (
        d.array([*d.shape(0, 3), 2], d.pick(["int32", "uint32"]), True),
        d.pick(["uint8", "int16", "int32", "int64"]),
    )
    return lambda x: tf.bitcast(x, to), x


@case
def space_and_batch(d):
    block = d.ints(d.int(1, 3), 1, 3)
    amounts = [[1, size - 1] for size in block]
    shape = [d.size(), *(size * d.size(1, 2) for size in block), *d.shape(0, 2)]

    def there_and_back(x):
        batched = tf.space_to_batch(x, block, amounts)
        return batched, tf.batch_to_space(batched, block, amounts)

    return there_and_back, d.array(shape, d.pick(SUMMABLE))


@case
def space_and_depth(d):
    x = d.array([d.size(), 2 * d.size(), 2 * d.size(), 4 * d.size()], d.pick([*NUMBERS, "bool"]))
    return lambda x: (tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2)), x


@case
def shape_arithmetic(d):
    def compute(x, flat):
        shape = tf.shape(x)
        return (
            tf.broadcast_dynamic_shape(shape, shape[1:]),
            tf.unravel_index(flat % tf.size(x), shape),
            tf.math.invert_permutation(tf.argsort(flat)),
            raw.ConcatOffset(concat_dim=1, shape=[shape, shape, shape]),
            raw.DataFormatVecPermute(x=shape),
            raw.DataFormatDimMap(x=flat % 4),
        )

    return compute, d.array(d.shape(4, 4)), d.between([5], 0, 99)


@case
def one_hot(d):
    shape = d.shape(0, 5)
    axis, dtype = d.int(-1, len(shape)), d.pick(SUMMABLE)
    return lambda x: tf.one_hot(x, 3, axis=axis, dtype=dtype), d.between(
        shape, -1, 3, d.pick(INDICES)
    )


@case
def diagonals(d):
    low = d.int(-2, 2)
    k, align = (
        (low, d.int(low, 2)),
        d.pick(["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]),
    )
    counts = d.ints(2, -1, 2)

    def take_apart(x):
        band = tf.linalg.diag_part(x, k=k, padding_value=7, align=align)
        return (
            band,
            tf.linalg.diag(band, k=k, padding_value=5, align=align),
            tf.linalg.set_diag(x, band + band, k=k, align=align),
            tf.linalg.set_diag(x, -tf.linalg.diag_part(x)),
            tf.linalg.band_part(x, *counts),
            tf.linalg.tensor_diag_part(tf.linalg.tensor_diag(x[..., 0])),
        )

    # TensorFlow cannot infer the shapes of a band in matrices of unknown size.
    if k[0] != k[1]:
        d.growth = 0
    return take_apart, d.array(
        [*d.shape(0, 2), d.size(3, 5), d.size(3, 5)], d.pick(["float32", *INDICES])
    )


@case
def gather(d):
    shape = d.shape(1, 5)
    axis = d.int(0, len(shape) - 1)
    batch = d.int(0, axis)
    indices = d.between(shape[:batch] + d.shape(0, 2), 0, shape[axis] - 1, d.pick(INDICES))
    return lambda x, i: tf.gather(x, i, axis=axis, batch_dims=batch), anything(d, shape), indices


def index_tuples(d, shape, beyond=0):
    width, count = d.int(1, len(shape)), d.shape(1, 2)
    columns = [d.between(count, 0, size - 1 + beyond) for size in shape[:width]]
    return np.stack(columns, -1).astype(d.pick(INDICES)), count + shape[width:]


@case
def gather_nd(d):
    shape, ignores = d.shape(1, 5), d.flag()
    policy = "IGNORE" if ignores else ""
    return (
        lambda x, i: raw.GatherNd(params=x, indices=i, bad_indices_policy=policy),
        anything(d, shape),
        index_tuples(d, shape, ignores)[0],
    )


@case
def scatter(d):
    shape, dtype, ignores = d.shape(1, 5), d.pick(["float32", "int32", "int64"]), d.flag()
    indices, slices = index_tuples(d, shape, ignores)
    options = {"bad_indices_policy": "IGNORE" if ignores else ""}

    def update(x, i, updates):
        ops = [
            raw.TensorScatterUpdate,
            raw.TensorScatterAdd,
            raw.TensorScatterSub,
            raw.TensorScatterMax,
            raw.TensorScatterMin,
        ]
        fresh = raw.ScatterNd(indices=i, updates=updates, shape=tf.shape(x, i.dtype), **options)
        return fresh, [op(tensor=x, indices=i, updates=updates, **options) for op in ops]

    return update, d.array(shape, dtype), indices, d.array(slices, dtype)


@case
def partition_and_stitch(d):
    def regroup(x):
        groups = tf.range(tf.shape(x)[0]) % 2
        parts = tf.dynamic_partition(x, groups, 2)
        places = tf.dynamic_partition(tf.range(tf.shape(x)[0]), 1 - groups, 2)
        return parts, tf.dynamic_stitch(places[::-1], parts)

    return regroup, anything(d, [d.size(2, 6), *d.shape(0, 2)])


@case
def unsorted_segments(d):
    shape, kind = d.shape(1, 4), d.pick(["sum", "prod", "max", "min"])
    ids = d.between(shape[: d.int(1, len(shape))], -1, 3, d.pick(INDICES))
    op = getattr(tf.math, f"unsorted_segment_{kind}")
    return (
        lambda x, i: op(x, i, 5),
        d.array(shape, d.pick(["float32", *INDICES] if kind == "prod" else SUMMABLE)),
        ids,
    )


@case
def sorted_segments(d):
    shape = d.shape(1, 3)

    def reduce(x, ids):
        m, rows = tf.math, tf.range(tf.shape(x)[0])[::-1]
        dense = [
            op(x, ids)
            for op in [m.segment_sum, m.segment_mean, m.segment_prod, m.segment_max, m.segment_min]
        ]
        sparse = [tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n]
        return dense, [op(x, rows, ids, count) for op in sparse for count in [None, 6]]

    return reduce, d.array(shape), np.sort(d.between(shape[:1], 0, 3))


@case
def sparse_and_dense(d):
    shape = d.shape(2, 2)
    axis, keep = d.pick([0, 1, None]), d.flag()

    def combine(indices, values, dense_shape, dense):
        x = tf.SparseTensor(indices, values, dense_shape)
        return (
            tf.sparse.to_dense(x, 3.0),
            tf.sparse.sparse_dense_matmul(x, dense, adjoint_b=True),
            tf.sparse.sparse_dense_matmul(x, dense, adjoint_a=True),
            tf.sparse.add(x, dense),
            (x * dense[0]).values,
            tf.sparse.reduce_sum(x, axis, keep) if axis is not None else values,
            tf.sparse.reduce_max(x, 1, keep),
            tf.sparse.softmax(x).values,
        )

    return combine, *d.sparse(shape), d.array(shape)


@case
def sparse_rearranged(d):
    def rearrange(*parts):
        x = tf.SparseTensor(*parts)
        filled, was_empty = tf.sparse.fill_empty_rows(x, 7.0)
        results = [
            filled,
            tf.sparse.transpose(x),
            tf.sparse.reshape(x, [-1, 2]),
            tf.sparse.concat(1, [x, filled]),
            tf.sparse.slice(x, [0, 0], [2, 9]),
        ]
        return was_empty, [sparse_parts(y) for y in results]

    return rearrange, *d.sparse([d.size(2, 6), 2])


@case
def sparse_embedding(d):
    table, combiner = d.fixed([6, 3]), d.pick(["sum", "mean", "sqrtn"])

    def embed(ids):
        x = tf.sparse.from_dense(ids)
        counts = tf.math.bincount(x, minlength=6, maxlength=6, axis=-1)
        return tf.nn.safe_embedding_lookup_sparse(tf.constant(table), x, combiner=combiner), counts

    return embed, d.between([d.size(3, 5), 3], 0, 5, "int64")


@case
def ragged(d):
    rows, shape = d.size(2, 4), d.pick([None, [3, 2, 2], [None, 6, 3]])

    def regroup(x, lengths):
        words = tf.RaggedTensor.from_tensor(x, lengths)
        nested = tf.RaggedTensor.from_value_rowids(
            words, tf.range(tf.shape(x)[0], dtype=tf.int64) // 2
        )
        picked = tf.gather(words, [1, 0, 1])
        return (
            words.to_tensor(-1.0, shape),
            nested.to_tensor(),
            picked.values,
            picked.row_splits,
            tf.reduce_sum(words, 1),
            sparse_parts(nested.to_sparse()),
            tf.ragged.range(-1, lengths, 2).to_tensor(),
            tf.math.bincount(tf.ragged.range(lengths), minlength=3, maxlength=3, axis=-1),
        )

    return (
        regroup,
        d.array([rows, 4, 2]),
        np.sort(d.between([rows], 0, 3)) + np.arange(rows, dtype="int32").clip(0, 1),
    )


@case
def empty_operands(d):
    def compute(x, empty):
        return (
            tf.concat([empty, x, empty], 0),
            tf.reduce_sum(empty, 0),
            tf.reduce_max(empty, 0),
            tf.matmul(empty, empty, transpose_a=True),
            tf.pad(empty, [[1, 1], [0, 1]], constant_values=2),
            tf.nn.softmax(empty) + x[0],
            tf.reduce_sum(x, []),
        )

    return compute, d.array([d.size(), 3]), d.array([0, 3])


@case
def strings_moved(d):
    x = d.between([d.size(), 2, d.size()], 0, 999).astype("S")
    return lambda x: (
        tf.transpose(x),
        tf.gather(x, [1, 0], axis=1),
        tf.unstack(x, axis=1),
        x[::-1] == x,
    ), x
