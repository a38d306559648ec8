"""TensorList ops, as plain tensors."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import list_ops

from harness import as_runs, lathe, normal
from tf_harness import check, check_runs, freeze

I32 = np.int32


def fill_array(count, item, **options):
    array = tf.TensorArray(tf.float32, **({"size": count} | options))
    step = lambda i, array: (i + 1, array.write(i, item(i)))  # noqa: E731
    return tf.while_loop(lambda i, _: i < count, step, (0, array))[1]


def test_a_write_is_one_update_whatever_the_batch():
    def powers(x):
        return fill_array(3, lambda i: x * tf.cast(i, tf.float32), infer_shape=False).stack()

    ops = check(powers, normal(2, 4), also=[normal(5, 4)])
    assert ops["DYNAMIC_UPDATE_SLICE"] == 1
    assert not ops["PAD"]


@pytest.mark.parametrize("options", [{}, {"size": 0, "dynamic_size": True}], ids=["fixed", "grows"])
def test_lists_of_zero_one_and_many_items(options):
    def ramp(x, count):
        array = fill_array(
            count, lambda i: x + tf.cast(i, tf.float32), element_shape=[3], **options
        )
        # LiteRT's Python API cannot fetch an empty tensor of a computed size.
        return tf.concat([array.stack(), [x]], 0), array.size()

    check_runs(ramp, *([normal(3), I32(count)] for count in (4, 0, 1, 6)))


def test_unwritten_items_are_zeros():
    def sparse(x, at):
        items = list_ops.tensor_list_reserve(None, 4, tf.float32)
        items = list_ops.tensor_list_set_item(items, at, x)
        first = list_ops.tensor_list_get_item(items, 0, tf.float32)
        return list_ops.tensor_list_stack(items, tf.float32), first

    check(sparse, normal(2, 3), I32(2), also=[normal(1, 3), I32(0)])


def test_push_pop_and_resize():
    def shuffle(x, length):
        items = list_ops.empty_tensor_list(None, tf.float32)
        for scale in (1.0, 2.0, 3.0):
            items = list_ops.tensor_list_push_back(items, x * scale)
        items, last = list_ops.tensor_list_pop_back(items, tf.float32)
        resized = list_ops.gen_list_ops.tensor_list_resize(items, length)
        return last, list_ops.tensor_list_stack(resized, tf.float32)

    check(shuffle, normal(3), I32(5), also=[normal(2), I32(1)])


def test_scatter_and_gather():
    def permute(x, places):
        items = list_ops.tensor_list_scatter(x, places, element_shape=[2])
        picked = list_ops.tensor_list_gather(items, places[::-1], tf.float32)
        return list_ops.tensor_list_stack(items, tf.float32), picked

    check(permute, normal(3, 2), I32([4, 0, 2]), also=[normal(3, 2), I32([1, 2, 0])])


def test_items_of_different_sizes_need_no_custom_op():
    def prefixes(x):
        array = fill_array(tf.shape(x)[0], lambda i: x[: i + 1], infer_shape=False)
        return array.concat(), array.read(1)

    check(prefixes, normal(4, 2), also=[normal(2, 2)])


def test_split_into_items():
    def second(x, lengths):
        items = list_ops.tensor_list_split(x, [-1, 2], lengths)
        return list_ops.tensor_list_get_item(items, 1, tf.float32)

    check(second, normal(6, 2), np.int64([1, 3, 2]))


def test_sum_and_zeros_of_lists():
    def combine(x, y):
        a, b = (list_ops.tensor_list_from_tensor(t, None) for t in (x, y))
        total = tf.add_n([a, b, tf.raw_ops.ZerosLike(x=a)])
        return list_ops.tensor_list_stack(total, tf.float32)

    check(combine, normal(2, 3), normal(2, 3, seed=1))
    check(combine, normal(2, 3), normal(2, 3, seed=1), also=[normal(2, 1), normal(2, 1, seed=1)])


def test_the_gradient_of_a_loop():
    def slope(x):
        y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y * x)), (0, x))[1]
        return tf.gradients(y, x)

    check(slope, normal(2, 3))


def test_items_of_different_ranks_run_but_do_not_convert():
    def mixed(x, at):
        items = list_ops.tensor_list_reserve(None, 2, tf.float32)
        items = list_ops.tensor_list_set_item(items, 0, x)
        items = list_ops.tensor_list_set_item(items, 1, x[0])
        return tf.reshape(list_ops.tensor_list_get_item(items, at, tf.float32), [-1])

    flags, _ = freeze(mixed, as_runs([normal(2, 3), I32(1)]))
    assert (
        "differ in rank" in lathe("convert", "graph.pb", "-o", "m.tflite", *flags, status=1).stderr
    )
