"""What only a Session does: fusing, the JIT and its cache, and `lathe bench`.

`check` runs every model in a Session too, so the other tests hold plans against TensorFlow as well.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from c_api import Session, check

from harness import BIN, ROOT, as_runs, assert_same, convert, lathe, normal, run_lathe, run_session
from tf_harness import check_saved_model, freeze, save

needs_jit = pytest.mark.skipif(
    not (BIN.parent / "lib/liblathe-jit.so").exists(), reason="built without the JIT"
)


def bench(*flags):
    return json.loads(lathe("bench", "graph.pb", "--runs", 1, "--json", *flags).stdout)


def steps_of(function, *input_lists, **tolerance):
    """Holds a Session against TensorFlow, and gives the ops of its steps."""
    runs = as_runs(*input_lists)
    flags, wanted = freeze(function, runs)
    assert_same(run_session("graph.pb", runs, *flags), wanted, **tolerance)
    np.savez("in.npz", **runs[0])
    return sorted(layer["op"] for layer in bench(*flags, "--data", "in.npz")["layers"])


def test_a_convolution_takes_its_residual_and_activation():
    def block(x):
        return tf.nn.silu(tf.nn.conv2d(x, normal(3, 3, 32, 32) / 17, 1, "SAME") + x)

    sizes = [(1, 19, 23), (2, 8, 8), (1, 1, 1), (1, 19, 23)]
    assert steps_of(block, *([normal(*size, 32)] for size in sizes)) == ["conv + add + swish"]


@pytest.mark.parametrize(("taps", "stride"), [(1, 1), (1, 2), (3, 1)])
def test_a_depthwise_convolution_takes_its_input_line_by_line(taps, stride):
    def block(x):
        wide = tf.nn.relu6(tf.nn.conv2d(x, normal(taps, taps, 3, 48), 1, "SAME") + normal(48))
        strides = [1, stride, stride, 1]
        return tf.tanh(tf.nn.depthwise_conv2d(wide, normal(3, 3, 48, 1) / 9, strides, "SAME"))

    inputs = [[normal(2, 37, 30, 3)], [normal(1, 5, 5, 3)]]
    assert steps_of(block, *inputs) == ["conv + depthwise_conv + tanh"]


def test_attention_and_norms_are_one_step_each():
    def attend(q, k, v, mask):
        heads = [tf.transpose(x, [0, 2, 1, 3]) for x in (q, k, v)]
        scores = tf.matmul(heads[0], heads[1], transpose_b=True) + mask
        y = tf.nn.softmax(scores) @ heads[2]
        mean, variance = tf.nn.moments(y, -1, keepdims=True)
        return (y - mean) * tf.math.rsqrt(variance + 1e-3) * normal(10) + normal(10, seed=1)

    inputs = [normal(2, 7, 3, 10, seed=i) for i in range(3)] + [normal(2, 1, 1, 7)]
    assert steps_of(attend, inputs) == [
        "matmul + add + softmax + matmul",
        "normalize + mul + add",
    ]


def test_loop_values_swap_grow_and_are_updated_in_place():
    def loop(n, a, b):
        def body(i, a, b, grown, rows):
            picked = tf.cond(tf.equal(i % 2, 0), lambda: a[0], lambda: b[0, :1])
            written = rows.write(i, tf.transpose(a) + 1)
            return i + 1, tf.transpose(b), a * 2, tf.concat([grown, picked], 0), written

        rows = tf.TensorArray(tf.float32, n, element_shape=[3, 3])
        shapes = [[], [3, 3], [3, 3], [None], None]
        shapes = [None if s is None else tf.TensorShape(s) for s in shapes]
        start = (0, a, b, a[0], rows)
        _, x, y, grown, rows = tf.while_loop(lambda i, *_: i < n, body, start, tuple(shapes))
        return x, y, grown, rows.stack(), a

    inputs = [[np.int32(n), normal(3, 3), normal(3, 3, seed=n)] for n in (5, 1, 4)]
    assert "while" in steps_of(loop, *inputs)


def test_a_scatter_overwrites_only_what_nothing_else_needs():
    def loop(table, rows):
        def body(i, table, before):
            once = tf.tensor_scatter_nd_add(table, rows, tf.gather_nd(table, rows[::-1]))
            twice = tf.tensor_scatter_nd_update(once, rows[:2], once[1:3])
            return i + 1, tf.tensor_scatter_nd_max(twice, rows, before[:3]), table

        return table, *tf.while_loop(lambda i, *_: i < 3, body, (0, table, table))[1:]

    inputs = [[normal(5, 4), np.int32(rows)] for rows in ([[0], [2], [0]], [[4], [1], [3]])]
    assert "scatter_nd" in steps_of(loop, *inputs)


def test_a_variable_is_updated_where_it_lies():
    cache = tf.Variable(normal(6, 4))

    def write(row, x):
        cache.scatter_nd_update(row[None, None], x[None])
        return tf.gather(cache, [0, 3])

    runs = as_runs(*[[np.int32(row), normal(4, seed=row)] for row in (3, 0, 3, 5)])
    check_saved_model(save(write, runs, [cache]), runs)
    np.savez("in.npz", **runs[0])
    report = json.loads(
        lathe("bench", "saved_model", "--data", "in.npz", "--runs", 1, "--json").stdout
    )
    assert not {"read_variable", "assign_variable"} & {layer["op"] for layer in report["layers"]}


def test_what_was_read_of_a_variable_outlasts_its_update():
    a, b = tf.Variable(normal(6, 4)), tf.Variable(normal(6, 4, seed=1))

    def swap(row, x):
        before, other = a.read_value(), b.read_value()
        a.scatter_nd_update(row[None, None], x[None])
        changed = a.read_value()
        a.assign(tf.reverse(other, [0]))
        b.assign(changed + before)
        return before, changed, other[1:3], a.read_value()

    runs = as_runs(*[[np.int32(row), normal(4, seed=row)] for row in (3, 0, 3, 5)])
    check_saved_model(save(swap, runs, [a, b]), runs)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_cache_may_be_its_own_output(in_place):
    def write(cache, row, x):
        cache = tf.tensor_scatter_nd_add(cache, row[None, None], x[None])
        return {"x0": cache, "sum": tf.reduce_sum(cache, 0)}

    [inputs] = runs = as_runs([normal(6, 4), np.int32(2), normal(4)])
    with Session(save(write, runs), [("signature", "serving_default")]) as session:
        call = session.bind(inputs, in_place=in_place)
        for step in range(1, 5):
            check(call())
            wanted = inputs["x0"].copy()
            wanted[2] += inputs["x2"] * (step if in_place else 1)
            assert_same([session.results()], [{"x0": wanted, "sum": wanted.sum(0)}])


def test_shared_steps_on_large_constants_are_evaluated_once():
    def chain(x):
        y = tf.constant(normal(600, 600))
        for _ in range(40):
            y += tf.sin(y)
        return tf.reduce_mean(x * y, 0)

    assert len(steps_of(chain, [normal(600)], rtol=1e-2)) <= 2


@pytest.mark.parametrize("isa", ["portable", "avx2", "avx512-vnni"])
def test_each_instruction_set_gives_the_same_bytes(isa, monkeypatch):
    digits = ROOT / "examples/digits"
    samples = digits / "samples.npz"
    convert(
        digits / "saved_model", "--quantize", "int8", "--integer-only", "--calibration", samples
    )
    runs = [{"image": np.load(samples)["image"][:20]}]
    wanted = run_lathe("model.tflite", runs)
    monkeypatch.setenv("LATHE_ISA", isa)
    assert_same(run_lathe("model.tflite", runs), wanted, rtol=0, atol=0)
    monkeypatch.setenv("LATHE_ISA", "mmx")
    assert (
        "LATHE_ISA"
        in lathe("run", "model.tflite", "--data", "in0.npz", "-o", "o.npz", status=1).stderr
    )


SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-20, 88.5, -87, 200, -200])


@needs_jit
def test_compiled_functions_agree_with_tensorflow():
    unary = [tf.abs, tf.square, tf.sqrt, tf.math.rsqrt, tf.exp, tf.tanh, tf.sigmoid, tf.nn.silu]
    binary = [tf.divide, tf.subtract, tf.math.squared_difference, tf.add]

    def functions(x, y):
        z = x * y
        return [f(z) for f in unary] + [f(z, y) for f in binary]

    x = np.concatenate([SPECIAL, np.linspace(-30, 30, 1003, dtype=np.float32)])
    runs = as_runs([x, np.float32(1)])
    flags, wanted = freeze(functions, runs)
    for name, got in run_session("graph.pb", runs, *flags)[0].items():
        np.testing.assert_allclose(got, wanted[0][name], rtol=2e-6, atol=1e-36, err_msg=name)
    report = bench(*flags)
    assert report["clusters_compiled"] + report["clusters_cached"] > 0


@needs_jit
@pytest.mark.parametrize("reduce", [tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min])
def test_a_chain_and_its_reduction_are_one_step(reduce):
    def chain(x, row, column):
        y = tf.tanh(tf.maximum(x * row, column))
        return reduce(tf.exp(y), -1), y

    inputs = [[normal(3, n), normal(n), normal(3, 1)] for n in (37, 9001)]
    assert len(steps_of(chain, *inputs)) == 1


@needs_jit
def test_the_cache(monkeypatch):
    flags, _ = freeze(lambda x: tf.exp(tf.abs(x) * x), as_runs([normal(100)]))
    monkeypatch.setenv("LATHE_CACHE_DIR", "cache")

    def counts(*more):
        report = bench(*flags, *more)
        return report["clusters_compiled"], report["clusters_cached"]

    assert counts("--no-jit") == (0, 0)
    lathe("convert", "graph.pb", "-o", "model.tflite", *flags)
    assert not Path("cache").exists()
    assert [counts(), counts()] == [(1, 0), (0, 1)]

    [entry] = Path("cache/jit").iterdir()
    sound = entry.read_bytes()
    for damaged in (b"", sound[:-1], sound[:40] + bytes([sound[40] ^ 1]) + sound[41:]):
        entry.write_bytes(damaged)
        assert counts() == (1, 0)
        assert entry.read_bytes() == sound

    entry.unlink()
    for i in range(2005):
        (old := Path(f"cache/jit/{i:064}")).touch()
        os.utime(old, (i, i))
    command = [BIN / "lathe", "bench", "graph.pb", "--runs", "1", *flags]
    racers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [0] * 3
    assert len(os.listdir("cache/jit")) <= 2000
    assert counts() == (0, 1)

    # Not even root can write a folder below a file.
    monkeypatch.setenv("LATHE_CACHE_DIR", "graph.pb")
    assert [counts(), counts()] == [(1, 0), (1, 0)]


def test_bench_prints_layers_and_writes_a_trace():
    flags, _ = freeze(lambda x: tf.matmul(x, normal(8, 8), name="dense"), as_runs([normal(2, 8)]))
    done = lathe("bench", "graph.pb", "--runs", 3, "--threads", 1, "--trace", "trace.json", *flags)
    assert "3 runs on 1 thread" in done.stdout and "matmul in 'dense'" in done.stdout
    [event] = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert (event["name"], event["args"], event["ph"]) == ("matmul", {"layer": "dense"}, "X")
    np.savez("bad.npz", x0=normal(3))
    assert "'x0'" in lathe("bench", "graph.pb", "--data", "bad.npz", *flags, status=1).stderr
