import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, convert, lathe, normal
from tf_harness import freeze


def write_graph(function, *inputs, path="graph.pb"):
    return freeze(function, as_runs(inputs), path)[0]


@pytest.mark.parametrize(
    "fault, layer", [("rewrite", "third"), ("strides", "second"), ("offset", "second")]
)
@pytest.mark.parametrize("earlier_output", [None, b"an earlier model"])
def test_a_planted_fault_is_caught(fault, layer, earlier_output, monkeypatch):
    def model(x):
        x = tf.nn.conv2d(x, normal(3, 3, 4, 4) / 6, 1, "SAME", name="first")
        x = tf.nn.conv2d(x, normal(3, 3, 4, 4, seed=1) / 6, [1, 2], "SAME", name="second")
        return tf.reduce_mean(tf.tanh(x, name="third"), [1, 2], name="last")

    flags = write_graph(model, normal(1, 8, 8, 4))
    if earlier_output:
        Path("out.tflite").write_bytes(earlier_output)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setenv("FAULT", fault)
    done = lathe("convert", "graph.pb", "-o", "out.tflite", *flags, status=3, tool="lathe-faulty")
    assert f"the first layer that differs is '{layer}'" in done.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def near_ties(x):
    """Columns that are equal but for rounding, which folding the scale into the weights changes."""
    scales = np.linspace(1.1, 2.9, 16, dtype=np.float32)
    return tf.matmul(x, normal(32, 1) / scales) * scales


@pytest.mark.parametrize(
    "decide",
    [
        lambda y: tf.argmax(y, 1),
        lambda y: tf.math.top_k(y, 3).indices,
        lambda y: tf.floor(y - y[:, :1]),
        lambda y: y > y[:, :1],
        lambda y: tf.gather(normal(16, 4), tf.argmin(y, 1)),
    ],
)
def test_a_tie_is_no_mismatch(decide):
    flags = write_graph(lambda x: decide(near_ties(x)), normal(64, 32))
    assert convert("graph.pb", *flags)["verified"]


def test_a_tie_excuses_no_other_fault():
    write_graph(lambda x: tf.argmax(near_ties(x), 1), normal(64, 32))
    write_graph(lambda x: tf.argmin(near_ties(x), 1), normal(64, 32), path="other.pb")
    assert "the output 'y0' differs" in lathe("verify", "graph.pb", "other.pb", status=3).stderr


def test_a_dynamic_model_is_held_against_a_fixed_one_at_its_size():
    freeze(tf.tanh, [{"x": normal(2, 8)}, {"x": normal(3, 8)}])
    fixed = ["--input-shape", "x=5,8"]
    lathe("convert", "graph.pb", "-o", "fixed.tflite", *fixed)
    assert "give --input-shape" in lathe("verify", "graph.pb", "fixed.tflite", status=3).stderr
    lathe("verify", "graph.pb", "fixed.tflite", *fixed)


def test_a_random_op_is_no_mismatch():
    def noisy(x):
        return x * tf.random.uniform([4, 5]) + tf.random.normal([4, 5])

    assert convert("graph.pb", *write_graph(noisy, normal(4, 5)))["verified"]


def test_a_loop_that_draws_until_it_succeeds_ends():
    flags = write_graph(lambda x: x * tf.random.truncated_normal([500]), normal(500))
    assert convert("graph.pb", *flags)["verified"]


def test_generated_indices_are_in_range():
    flags = write_graph(lambda ids: tf.gather(normal(3, 4), ids), np.zeros(200, np.int32))
    assert convert("graph.pb", *flags)["verified"]


def test_generated_floats_suit_a_logarithm():
    flags = write_graph(lambda x: tf.reduce_sum(tf.math.log(x)), np.ones(50, np.float32))
    assert convert("graph.pb", *flags)["verified"]


def test_a_model_that_rejects_generated_inputs_asks_for_data():
    ids = np.array([1000, 1002], np.int32)
    flags = write_graph(lambda ids: tf.gather(normal(3, 4), ids - 1000), ids)
    printed = lathe("convert", "graph.pb", "-o", "out.tflite", *flags).stdout
    assert "not verified" in printed and "is outside [0, 3)" in printed and "--data" in printed
    assert not convert("graph.pb", *flags)["verified"]
    np.savez("data.npz", x0=ids)
    assert convert("graph.pb", *flags, "--data", "data.npz")["verified"]


def test_no_verify_never_claims_verification():
    flags = write_graph(tf.tanh, normal(3))
    assert convert("graph.pb", *flags, "--no-verify")["verified"] is False


def test_dynamic_sizes_are_tried_twice_and_large_enough():
    runs = as_runs([normal(1, 9, 9, 2)], [normal(2, 12, 13, 2)])
    flags, _ = freeze(lambda x: tf.nn.conv2d(x, normal(9, 9, 2, 3), 1, "VALID"), runs)
    report = convert("graph.pb", *flags)
    assert report["verified"] and report["runs"] == 3, "two sizes, and zeros"


def test_verify_holds_two_models_to_a_tolerance():
    write_graph(lambda x: x * 2, normal(8))
    write_graph(lambda x: x * 2.01, normal(8), path="other.pb")
    lathe("verify", "graph.pb", "other.pb", status=3)
    done = lathe("verify", "graph.pb", "other.pb", "--rtol", "0.01", "--json")
    assert json.loads(done.stdout)["verified"]
