"""Sets, and arithmetic on sparse tensors."""

import numpy as np
import pytest
import tensorflow as tf

from harness import normal
from tf_harness import check, check_runs


def parts(*tensors):
    return [(x.indices, x.values, x.dense_shape) for x in tensors]


@pytest.mark.parametrize("sparse", [(False, False), (False, True), (True, True)])
def test_sets(sparse):
    def combine(*dense):
        a, b = (tf.sparse.from_dense(x) if s else x for x, s in zip(dense, sparse, strict=True))
        return tf.sets.size(tf.sparse.from_dense(dense[0])), parts(
            tf.sets.intersection(a, b),
            tf.sets.union(a, b),
            tf.sets.difference(a, b),
            tf.sets.difference(a, b, aminusb=False),
        )

    numbers = np.random.default_rng(0).integers(-3, 4, (2, 3, 9)) * 2**40
    apart = np.ones((1, 3, 2), np.int64), np.full((1, 3, 1), 2)
    check_runs(combine, [numbers[..., :5], numbers[..., 5:]], apart)


def test_intersection_with_nothing():
    def keep(scores):
        high, even = tf.where(scores > 0)[:, 0], tf.range(0, 6, 2, tf.int64)
        return tf.sparse.to_dense(tf.sets.intersection(high[None], even[None]))[0]

    check_runs(keep, [np.float32([1, 1, -1, 1, 1, 1])], [-np.ones(6, np.float32)])


def thinned(*shape, seed=0):
    x = normal(*shape, seed=seed)
    return np.where(normal(*shape, seed=seed + 5) > 0, x, 0)


def test_arithmetic():
    def compute(first, second):
        a, b = tf.sparse.from_dense(first), tf.sparse.from_dense(second)
        return parts(
            tf.sparse.add(a, b),
            tf.sparse.add(a, b, 0.9),
            tf.sparse.maximum(a, b),
            tf.sparse.minimum(a, b),
            tf.sparse.reduce_sum(a, 0, output_is_sparse=True),
            tf.sparse.reduce_max(a, 1, keepdims=True, output_is_sparse=True),
            *tf.sparse.split(a, 3, 1),
        )

    check(
        compute, thinned(4, 5), thinned(4, 5, seed=1), also=[thinned(6, 7), thinned(6, 7, seed=1)]
    )


def test_gradients():
    def gradients(first, second):
        a, b = tf.sparse.from_dense(first), tf.sparse.from_dense(second)
        cut = tf.sparse.slice(tf.sparse.add(a, b, 0.9), [1, 1], [3, 3])
        filled, _ = tf.sparse.fill_empty_rows(cut, first[0, 0])
        pooled = [
            pool(second, [3, 0, 3, 1], [0, 0, 0, 2], sparse_gradient=sparse)
            for pool, sparse in [
                (tf.sparse.segment_sum, False),
                (tf.sparse.segment_mean, True),
                (tf.sparse.segment_sqrt_n, False),
            ]
        ]
        loss = sum(tf.reduce_sum(tf.sin(x)) for x in [filled.values, *pooled])
        return [tf.convert_to_tensor(g) for g in tf.gradients(loss, [first, second])]

    first, second = thinned(4, 5), thinned(4, 5, seed=1)
    first[2] = second[2] = 0
    check(gradients, first, second)
