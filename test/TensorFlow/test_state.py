"""Variables and hash tables."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from harness import (
    as_runs,
    assert_same,
    builtin_name,
    check_model,
    convert,
    lathe,
    normal,
    read_tflite,
)
from tf_harness import check_saved_model, save

v1 = tf.compat.v1


def check_function(function, tracked, *input_lists):
    runs = as_runs(*input_lists)
    return check_saved_model(save(function, runs, tracked), runs)


def test_two_signatures_share_a_variable():
    root = tf.Module()
    root.total = tf.Variable([1.0, 2.0])
    spec = tf.TensorSpec([2], name="x")
    add = tf.function(lambda x: {"y": root.total.assign_add(x)}).get_concrete_function(spec)
    scale = tf.function(lambda x: {"y": root.total * x}).get_concrete_function(spec)
    tf.saved_model.save(root, "saved_model", {"add": add, "scale": scale})
    assert convert("saved_model")["verified"]
    interpreter = Interpreter(model_path="model.tflite")
    x = np.float32([10, 20])
    got = [interpreter.get_signature_runner(key)(x=x) for key in ("scale", "add", "scale")]
    assert_same(got, [{"y": np.float32(y)} for y in ([10, 40], [11, 22], [110, 440])])


def test_a_variable_is_lifted_out_of_loops_and_branches():
    total, weight = tf.Variable(normal(3)), tf.Variable(normal(3, seed=1))

    def accumulate(x, count):
        def step(i):
            total.assign(total * 0.5)
            tf.cond(i > 1, lambda: total.assign_add(x * weight), lambda: x)
            return [i + 1]

        before = total.read_value()
        tf.while_loop(lambda i: i < count, step, [0])
        return before, total + 0

    ops = check_function(
        accumulate, [total, weight], *([normal(3), np.int32(n)] for n in (4, 0, 1))
    )
    assert ops["READ_VARIABLE"] == 1
    for subgraph in (model := read_tflite()).subgraphs:
        names = {
            builtin_name(model.operatorCodes[op.opcodeIndex]) for op in subgraph.operators or []
        }
        assert "READ_VARIABLE" not in names or subgraph.name == b"serving_default"


def test_a_variable_that_a_condition_writes():
    calls = tf.Variable(0)

    def count(limit):
        trips = tf.while_loop(lambda _: calls.assign_add(1) < limit, lambda i: [i + calls], [0])
        return trips, calls + 0

    check_function(count, [calls], *([np.int32(limit)] for limit in (4, 0, 9)))


def test_stores_that_nothing_reads_are_dropped():
    scratch, weight = tf.Variable(tf.zeros(3)), tf.Variable(normal(3))

    def detour(x):
        scratch.assign(x)
        scratch.assign(scratch * weight)
        ready = tf.raw_ops.VarIsInitializedOp(resource=weight.handle)
        return tf.cond(ready, lambda: scratch + 0, lambda: -x)

    assert check_function(detour, [scratch, weight], [normal(3)]) == {"MUL": 1, "RESHAPE": 2}


def test_scattered_updates_carry_over():
    rows = tf.Variable(normal(5, 2))

    def update(at, x):
        rows.scatter_add(tf.IndexedSlices(x, at))
        return rows + 0

    check_function(update, [rows], *([np.int32(at), normal(2, 2)] for at in ([0, 3], [3, 3])))


KEYS = {
    "few": np.int64([7, -3, 2**40]),
    "dense": np.int32(np.random.default_rng(0).permutation(90)[:60] - 20),
    "sparse": np.random.default_rng(0).integers(-(2**62), 2**62, 500),
}


@pytest.mark.parametrize("kind", KEYS)
def test_integer_keys_need_no_table(kind):
    keys = KEYS[kind]
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(keys, normal(len(keys))), -9
    )
    limits = np.iinfo(keys.dtype)
    others = np.array([0, -21, 70, limits.min, limits.max], keys.dtype)
    ops = check_function(
        lambda x: (table.lookup(x), table.size()), [table], [keys], [others], [keys + 1]
    )
    assert not {"HASHTABLE", "CALL_ONCE"} & set(ops)


def test_vocabulary_assets_both_ways():
    Path("words.txt").write_text("the\t0.5\r\nchâteau\t-2\nof\t1e3\n")
    index = tf.lookup.TextFileIndex

    def table(key_dtype, key, value_dtype, value, default):
        source = tf.lookup.TextFileInitializer("words.txt", key_dtype, key, value_dtype, value)
        return tf.lookup.StaticHashTable(source, default)

    ids = table(tf.string, 0, tf.int64, index.LINE_NUMBER, -1)
    weights = table(tf.string, 0, tf.float32, 1, 0.0)
    words = table(tf.int64, index.LINE_NUMBER, tf.string, 0, "?")
    calls = tf.Variable(0.0)

    def look_up(x):
        return ids[x], weights[x] + calls.assign_add(1), words[ids[x]]

    runs = as_runs([np.array([b"of", "château".encode(), b"", b"the"])], [np.array([b"no"])])
    path = save(look_up, runs, [ids, weights, words, calls])
    Path("words.txt").unlink()
    assert check_saved_model(path, runs)["HASHTABLE_IMPORT"] == 1


def test_a_vocabulary_outside_the_model_is_not_read():
    Path("private.txt").write_text("secret\n")
    with tf.Graph().as_default() as graph:
        source = tf.lookup.TextFileInitializer("private.txt", tf.int64, -1, tf.string, -2)
        table = tf.lookup.StaticHashTable(source, "")
        tf.identity(table.lookup(v1.placeholder(tf.int64, [1])), "y")
        v1.tables_initializer()
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    done = lathe("convert", "graph.pb", "--outputs", "y", "-o", "m.tflite", status=1)
    assert "not among the assets" in done.stderr


def test_a_tf1_saved_model_with_references_tags_and_a_legacy_init_op():
    Path("words.txt").write_text("a\nb\nc\n")
    runs = [{"x": np.array([word])} for word in (b"b", b"c", b"z")]
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.string, [1])
        source = tf.lookup.TextFileInitializer("words.txt", tf.string, -2, tf.int64, -1)
        rows = v1.Variable(normal(4, 2), use_resource=False)
        calls = v1.Variable(10.0, use_resource=False, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        y = tf.gather(rows, tf.lookup.StaticHashTable(source, 3)[x]) * v1.assign_add(calls, 1)
        set_up = tf.group(v1.tables_initializer(), v1.local_variables_initializer())
        session.run([v1.global_variables_initializer(), set_up])
        builder = v1.saved_model.Builder("saved_model")
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(
            ["serve", "cpu"],
            {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            legacy_init_op=set_up,
        )
        builder.save()
        wanted = [{"y": session.run(y, {x: run["x"]})} for run in runs]
    Path("words.txt").unlink()
    check_model("saved_model", runs, wanted, "--tags", "cpu,serve")


def test_weights_that_only_the_object_graph_finds():
    model = keras.Sequential([keras.Input((3,), name="x"), keras.layers.Dense(2)])
    tf.saved_model.save(model, "saved_model")
    name = next(
        iter(tf.saved_model.load("saved_model").signatures["serving_default"]._arg_keywords)
    )
    assert "READ_VARIABLE" not in check_saved_model("saved_model", [{name: normal(2, 3)}])


def test_a_variable_without_a_value_is_refused():
    with tf.Graph().as_default() as graph:
        tf.identity(v1.placeholder(tf.float32, [2]) * v1.Variable([1.0, 2.0], name="w"), "y")
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    done = lathe("convert", "graph.pb", "--outputs", "y", "-o", "m.tflite", status=1)
    assert "nothing gives 'w' a value" in done.stderr


def test_a_variable_that_grows():
    rows = tf.Variable(tf.zeros([1, 2]), shape=[None, 2])
    append = lambda x: rows.assign(tf.concat([rows, x], 0)) + 1  # noqa: E731
    check_function(append, [rows], [normal(1, 2)], [normal(300, 2)], [normal(2, 2)])


def test_assignments_to_slices_and_swaps():
    first, second = tf.Variable(normal(4, 2)), tf.Variable(normal(4, 2, seed=1))

    def swap(x):
        first[1:3].assign(x)
        a, b = first.read_value(), second.read_value()
        first.assign(b)
        second.assign(a)
        return a, b

    check_function(swap, [first, second], *([normal(2, 2, seed=seed)] for seed in range(3)))
