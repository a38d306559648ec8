"""--pipeline-embeddings: exact with fixed tables, and two trips late with updates."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, assert_same, convert, lathe, normal, run_lathe, run_litert
from tf_harness import freeze, save

FLAG = "--pipeline-embeddings"
TRIPS = (0, 1, 2, 3, 4, 25)
TABLE = normal(6, 4)
FIXED = normal(5, 4)
IDS = np.random.default_rng(0).integers(0, 5, (25, 3), dtype=np.int32)


def dense_work(rows, fixed_rows, state):
    return tf.tanh(rows * fixed_rows + state), state * 0.5 + tf.reduce_mean(rows, 0)


def delayed_reference(table, trips, delay):
    """Each update lands after the lookups of the next `delay` trips."""
    table, state, waiting = table.copy(), np.zeros(4, np.float32), []
    for ids in IDS[:trips]:
        change, state = dense_work(table[ids], FIXED[ids], state)
        waiting.append((ids, change))
        if len(waiting) > delay:
            np.subtract.at(table, *waiting.pop(0))
    for ids, change in waiting:
        np.subtract.at(table, ids, change)
    return {"y0": state, "y1": table}


def train(table, ids, trips):
    def body(i, state, table):
        batch = tf.gather(ids, i)
        change, state = dense_work(tf.gather(table, batch), tf.gather(FIXED, batch), state)
        return i + 1, state, tf.tensor_scatter_nd_sub(table, batch[:, None], change)

    return tf.while_loop(lambda i, *_: i < trips, body, (0, tf.zeros(4), table))[1:]


def check_pipelined(model, runs, wanted, *flags):
    """On one thread and on several, and in sequence in LiteRT."""
    assert "pipeline" in lathe("inspect", model, FLAG, *flags).stdout
    alone, together = (run_lathe(model, runs, FLAG, *flags, "--threads", n) for n in (1, 3))
    assert_same(alone, wanted)
    assert_same(together, alone, rtol=0, atol=0)
    np.savez("data.npz", **runs[-1])
    report = convert(model, FLAG, *flags, "--data", "data.npz")
    assert report["verified"] and not report["warnings"]
    assert_same(run_litert("model.tflite", runs), wanted)
    return together


def test_a_fixed_table_gives_exactly_the_same():
    def score(ids, trips):
        def body(i, state, scores):
            rows = tf.gather(TABLE, (ids[i] + i) % 6)
            out, state = dense_work(rows, tf.gather(FIXED, ids[i]), state)
            return i + 1, state, scores.write(i, out)

        scores = tf.TensorArray(tf.float32, 25, element_shape=[3, 4])
        _, state, scores = tf.while_loop(lambda i, *_: i < trips, body, (0, tf.zeros(4), scores))
        return state, scores.stack()

    runs = as_runs(*([IDS, np.int32(n)] for n in TRIPS))
    flags, wanted = freeze(score, runs)
    got = check_pipelined("graph.pb", runs, wanted, *flags)
    assert_same(got, run_lathe("graph.pb", runs, *flags), rtol=0, atol=0)


def test_updates_come_two_trips_late():
    runs = as_runs(*([TABLE, IDS, np.int32(n)] for n in TRIPS))
    flags, prompt = freeze(train, runs)
    assert_same(prompt, [delayed_reference(TABLE, n, 0) for n in TRIPS])
    wanted = [delayed_reference(TABLE, n, 2) for n in TRIPS]
    check_pipelined("graph.pb", runs, wanted, *flags)

    convert("graph.pb", FLAG, *flags, "--to", "stablehlo", "--data", "data.npz", output="out.mlir")
    assert "stablehlo.while" in Path("out.mlir").read_text()
    assert_same(run_lathe("out.mlir", runs), wanted)


def test_a_table_in_a_variable_lasts_from_run_to_run():
    table = tf.Variable(TABLE)

    def train_in_place(ids, trips):
        def body(i, state):
            change, state = dense_work(tf.gather(table, ids[i]), tf.gather(FIXED, ids[i]), state)
            table.scatter_sub(tf.IndexedSlices(change, ids[i]))
            return i + 1, state

        return tf.while_loop(lambda i, _: i < trips, body, (0, tf.zeros(4)))[1], table.read_value()

    runs = as_runs([IDS, np.int32(5)], [IDS, np.int32(2)])
    first = delayed_reference(TABLE, 5, 2)
    wanted = [first, delayed_reference(first["y1"], 2, 2)]
    check_pipelined(save(train_in_place, runs, [table]), runs, wanted)


def chase(ids):
    body = lambda i, at: (i + 1, tf.argmax(tf.gather(TABLE, at), 1, tf.int32))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 9, body, (0, ids[0]))[1]


def stop_early(ids):
    body = lambda i, x: (i + 1, x + tf.reduce_sum(tf.abs(tf.gather(TABLE, ids[i]))))  # noqa: E731
    return tf.while_loop(lambda _, x: x < 30, body, (0, 0.0))[1]


def decay(ids):
    body = lambda i, t: (i + 1, t * tf.reduce_mean(tf.gather(t, ids[i])))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 2, body, (0, TABLE))[1]


def count(ids):
    return tf.while_loop(lambda i, _: i < 9, lambda i, n: (i + 1, n + ids[i]), (0, ids[0]))[1]


@pytest.mark.parametrize(
    "function,reason",
    [
        (chase, "depends on rows that it looked up before"),
        (stop_early, "whether it goes on depends on the rows"),
        (decay, "updated by one scatter"),
        (count, "looks up no rows"),
        (tf.negative, "the model has no loop"),
    ],
)
def test_a_loop_that_does_not_fit_is_left_alone(function, reason):
    runs = as_runs([IDS])
    flags, wanted = freeze(function, runs)
    np.savez("data.npz", **runs[0])
    (warning,) = convert("graph.pb", FLAG, *flags, "--data", "data.npz")["warnings"]
    assert reason in warning
    assert_same(run_litert("model.tflite", runs), wanted)
    assert (
        reason in lathe("run", "graph.pb", FLAG, *flags, "--data", "data.npz", "-o", "y.npz").stderr
    )
