"""Branches and loops, as TF2 and as TF1 spell them."""

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, check_model, convert, normal
from tf_harness import check, check_runs, freeze

I32 = np.int32
v1 = tf.compat.v1


@pytest.fixture(params=["functions", "dataflow"])
def either_form(request):
    if request.param == "dataflow":
        v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


def repeat(count, step, *values, **options):
    body = lambda i, *values: (i + 1, *tf.nest.flatten(step(i, *values)))  # noqa: E731
    return tf.while_loop(lambda i, *_: i < count, body, (0, *values), **options)[1:]


def test_zero_one_and_many_trips(either_form):
    def swap(x, y, count):
        return repeat(count, lambda _, a, b: (b, a + b), x, y)

    check_runs(swap, *([normal(n), normal(n, seed=1), I32(c)] for n, c in [(2, 0), (3, 1), (2, 5)]))


def test_a_body_may_give_constants_and_one_value_twice(either_form):
    def odd(x, count):
        def step(_, a, b, c, d):
            doubled = a * 2 + c
            return doubled, doubled, tf.ones(3), b

        return repeat(count, step, x, -x, x * x, x)

    check_runs(odd, *([normal(3), I32(count)] for count in (3, 0, 1, 2)))


def test_a_value_that_grows(either_form):
    def grow(x, count):
        shapes = (tf.TensorShape([]), tf.TensorShape([None, 2]))
        return repeat(count, lambda _, y: tf.concat([y, y[-1:] + 1], 0), x, shape_invariants=shapes)

    check_runs(grow, *([normal(1, 2), I32(count)] for count in (3, 0, 1)))


def test_loops_and_branches_nest(either_form):
    def nested(x, count):
        def step(i, y):
            inner = lambda: repeat(i, lambda _, z: z * 0.5 + x, y)[0]  # noqa: E731
            return tf.cond(tf.equal(i % 2, 0), inner, lambda: -y)

        return tf.cond(count > 0, lambda: repeat(count, step, x)[0], lambda: x + 1)

    check_runs(nested, *([normal(4), I32(count)] for count in (5, 0, 1)))


def test_branches_in_a_row_on_one_predicate(either_form):
    def chain(x, flag):
        def shared():
            y = tf.tanh(x)
            return y, y * y, x

        a, b, c = tf.cond(flag, shared, lambda: (x, x, tf.ones(3)))
        return tf.cond(flag, lambda: a + b, lambda: a - c), b

    ops = check(chain, normal(3), True, also=[normal(3), False])
    assert ops["TANH"] == 1


def test_branches_of_different_sizes(either_form):
    def either(x, flag):
        return tf.cond(flag, lambda: x[:1], lambda: tf.concat([x, x], 0)) + 1

    check_runs(either, *([normal(3), flag] for flag in (True, False, True)))


def test_case_takes_the_last_branch_when_out_of_range():
    def choose(x, index):
        return tf.switch_case(index, [lambda: x + 1, lambda: x * 2, lambda: -x])

    check_runs(choose, *([normal(3), I32(index)] for index in (0, 1, 2, 7, -1)))


def test_switch_and_merge_by_hand():
    def either(x, flag):
        no, yes = tf.raw_ops.Switch(data=x, pred=flag)
        return tuple(tf.raw_ops.Merge(inputs=[yes * 2, no - 1]))

    check(either, normal(3), True, also=[normal(3), False])


def test_a_scan_and_its_gradient(either_form):
    def slope(x):
        y = tf.scan(lambda state, row: tf.tanh(state * row + 0.5), x, tf.ones(3))
        return y, tf.gradients(tf.reduce_sum(y * y), x)[0]

    check(slope, normal(4, 3), also=[normal(2, 3)])


def test_unused_loop_values_and_second_counters_are_dropped():
    def wasteful(x, count):
        return repeat(count, lambda _, a, b: (a * x, tf.sin(b)), x, x)[0]

    ops = check(wasteful, normal(3), I32(3))
    assert ops == {"WHILE": 1, "LESS": 1, "ADD": 1, "MUL": 1}


def test_a_loop_that_never_ends_is_not_verified():
    def endless(x):
        return tf.while_loop(lambda y: tf.abs(y) < 2, lambda y: [tf.sin(y)], [x])

    flags, _ = freeze(endless, as_runs([np.float32(5)]))
    report = convert("graph.pb", *flags)
    assert not report["verified"]
    assert "did not end" in report["not_verified_because"]


def test_a_guess_on_which_a_loop_would_fill_the_memory_is_dropped():
    """It is finite for factors from 0 to 1, and squares its size for those that are negative."""

    def pyramid(x, factor):
        def step(scale, y):
            copies = tf.where(factor < 0, tf.size(y), 1)
            return scale * tf.maximum(factor, tf.cast(factor < 0, tf.float32)), tf.tile(
                tf.sin(y), [copies]
            )

        shapes = [tf.TensorShape([]), tf.TensorShape([None])]
        return tf.while_loop(lambda scale, _: scale > 0.1, step, [1.0, x], shapes)[1]

    flags, _ = freeze(pyramid, as_runs([normal(8), np.float32(0.5)]))
    assert convert("graph.pb", *flags)["verified"]


def pipelines(x):
    numbers = tf.data.Dataset.range(tf.cast(tf.shape(x)[0], tf.int64) * 2)
    rows = tf.data.Dataset.from_tensor_slices(x)
    odd = numbers.filter(lambda n: n % 2 == 1).map(lambda n: tf.cast(n, tf.float32))
    return {
        "map": rows.map(lambda row: row * x[0]),
        "filter": rows.filter(lambda row: row[0] > 0).skip(1),
        "batch": rows.batch(2).map(lambda batch: tf.reduce_mean(batch, 0)),
        "whole batches": odd.batch(2, drop_remainder=True),
        "zip": tf.data.Dataset.zip((rows, odd.take(4))).map(lambda row, n: row * n),
    }


@pytest.mark.parametrize("kind", ["map", "filter", "batch", "whole batches", "zip"])
def test_a_reduced_dataset_is_a_loop(kind):
    def total(x):
        return pipelines(x)[kind].reduce(tf.zeros(2), lambda state, item: state * 0.5 + item)

    check_runs(total, [normal(7, 2)], [normal(1, 2)])


def test_a_list_that_grows_in_a_branch(either_form):
    def positive_rows(x):
        def step(i, count, rows):
            return tf.cond(
                x[i, 0] > 0, lambda: (count + 1, rows.write(count, x[i])), lambda: (count, rows)
            )

        first = tf.TensorArray(tf.float32, 0, dynamic_size=True).write(0, x[0])
        return repeat(tf.shape(x)[0], step, 1, first)[1].stack()

    check(positive_rows, normal(6, 2), also=[normal(3, 4)])


def test_an_input_without_a_rank():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, None, "x")
        tf.identity(tf.reduce_sum(x) + x > 0, "y")
    tf.io.write_graph(graph, ".", "graph.pb", as_text=False)
    runs = [{"x": normal(2, 3)}, {"x": normal(5)}]
    check_model("graph.pb", runs, [{"y": run["x"].sum() + run["x"] > 0} for run in runs])
