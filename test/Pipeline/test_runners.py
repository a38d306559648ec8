"""What runs the written file, and what counts as proof."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import BIN, ROOT, as_runs, convert, lathe, normal
from tf_harness import freeze
from tflite_builder import Graph

EXAMPLE = ROOT / "examples/digits/saved_model"
LIBRARY = BIN.parent / "lib/libLiteRt.so"


def write_graph(function, *inputs, path="graph.pb"):
    return freeze(function, as_runs(inputs), path)[0]


@pytest.mark.parametrize(
    ("flags", "runner", "phrase"),
    [
        ([], "litert", "in LiteRT"),
        (["--no-xnnpack"], "litert", "in LiteRT"),
        (["--verify-with", LIBRARY], "litert", "in LiteRT"),
        (["--verify-with", "builtin"], "builtin", "in the builtin interpreter"),
        (["--verify-with", "session"], "session", "in a session"),
        (["--target", "micro"], "builtin", "in the builtin interpreter"),
        (["--to", "stablehlo"], "builtin", "in the builtin interpreter"),
    ],
)
def test_the_runner_is_named(flags, runner, phrase):
    report = convert(EXAMPLE, *flags)
    assert report["verified"] and report["verified_with"] == runner
    assert phrase in lathe("convert", EXAMPLE, "-o", "model.tflite", *flags).stdout


def alone(*flags):
    """Runs a copy of lathe that has no LiteRT around it, but for what is in ./lib."""
    Path("bin").mkdir(exist_ok=True)
    shutil.copy(BIN / "lathe", "bin")
    command = ["bin/lathe", "convert", EXAMPLE, "-o", "model.tflite", "--json", *flags]
    env = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_without_the_library_the_interpreter_judges():
    done = alone("--verify-with", "litert")
    assert done.returncode == 1 and "libLiteRt.so" in done.stderr
    assert not Path("model.tflite").exists()
    assert json.loads(alone().stdout)["verified_with"] == "builtin"


def test_a_broken_library_does_not_condemn_the_model():
    Path("lib").mkdir()
    Path("lib/libLiteRt.so").write_text("no library")
    assert alone("--verify-with", "litert").returncode == 1
    report = json.loads(alone().stdout)
    assert report["verified_with"] == "builtin" and "libLiteRt.so" in report["warnings"][0]


def test_a_runner_that_cannot_be_is_an_error():
    command = "convert", EXAMPLE, "-o", "out"
    assert "'nowhere.so'" in lathe(*command, "--verify-with", "nowhere.so", status=1).stderr
    lathe(*command, "--to", "stablehlo", "--verify-with", "litert", status=2)


def test_what_only_litert_gets_wrong_is_caught():
    flags = write_graph(lambda x: tf.sin(tf.abs(x), name="wave"), normal(4))
    np.savez("times.npz", x0=np.float32([1.7e9, 1.8e9, 3e9, 4e9]))
    command = "convert", "graph.pb", "-o", "model.tflite", *flags, "--data", "times.npz"
    printed = lathe(*command, status=3).stderr
    assert "in LiteRT" in printed and "the first layer that differs is 'wave'" in printed
    assert not Path("model.tflite").exists()
    lathe(*command, "--verify-with", "builtin")


def test_a_file_that_litert_refuses_is_a_mismatch():
    for path, version in (("old.tflite", 1), ("future.tflite", 99)):
        graph = Graph()
        graph.op("TANH", [graph.input([4])], graph.output([4]), code_version=version)
        graph.save(path)
    printed = lathe("verify", "old.tflite", "future.tflite", status=3).stderr
    assert "does not load" in printed and "TANH" in printed
    lathe("verify", "old.tflite", "future.tflite", "--verify-with", "builtin")


def test_an_operator_that_litert_cannot_prepare_is_named():
    graph = Graph()
    wide = graph.tensor([4], "float64")
    graph.op("CAST", [graph.input([4])], wide)
    graph.op("TANH", [wide], graph.output([4], "float64"))
    graph.save()
    np.savez("data.npz", t1=normal(4))
    printed = lathe(
        "verify", "source.tflite", "source.tflite", "--data", "data.npz", status=3
    ).stderr
    assert "LiteRT fails" in printed and "the first layer that differs is 't2'" in printed


def test_inputs_that_litert_refuses_of_the_source_too_are_no_mismatch():
    graph = Graph()
    shapes = [graph.input([3], "int32"), graph.input([3], "int32")]
    graph.op("BROADCAST_ARGS", shapes, graph.output([3], "int32"))
    assert convert(graph.save())["verified_with"] == "litert"


def test_a_library_that_crashes_takes_only_the_child():
    Path("crash.c").write_text("int LiteRtCreateEnvironment(void) { __builtin_trap(); }")
    subprocess.run(["clang-22", "-shared", "-fPIC", "crash.c", "-o", "crash.so"], check=True)
    command = "convert", EXAMPLE, "-o", "model.tflite", "--verify-with", "./crash.so"
    assert "it crashed" in lathe(*command, status=1).stderr
    assert not Path("model.tflite").exists()


def differ(first, second, *inputs):
    write_graph(first, *inputs)
    write_graph(second, *inputs, path="other.pb")
    return lathe("verify", "graph.pb", "other.pb", status=3).stderr


def test_scores_are_judged_apart_from_the_boxes_beside_them():
    def head(flip):
        def run(x):
            scores = tf.sigmoid(x[:, 4:] * 0.5)
            return tf.concat([tf.sigmoid(x[:, :4]) * 1280, 1 - scores if flip else scores], 1)

        return run

    assert "'y0'" in differ(head(False), head(True), normal(50, 5))


def test_rounding_in_a_small_column_is_no_mismatch():
    def nearly_cancels(x):
        weights = normal(512, 4) * 100
        y = x @ weights
        return tf.concat([y * 0.01, y[:, :1] - tf.reduce_sum(x * weights[:, 0], 1, True)], 1)

    assert convert("graph.pb", *write_graph(nearly_cancels, normal(8, 512)))["verified"]


def test_an_empty_output_gets_better_inputs():
    assert "'y0'" in differ(lambda x: x[x > 5], lambda x: x[x > 5] * 2, normal(20))


def test_both_sides_of_a_branch_are_taken():
    def model(factor):
        return lambda x: tf.cond(tf.reduce_mean(x) > 50, lambda: x * factor, lambda: x + 1)

    assert "'y0'" in differ(model(2), model(3), normal(20))


def test_a_loop_is_tried_with_no_trip():
    def model(start):
        def run(x):
            state = tf.reduce_sum(tf.abs(x)), tf.fill([3], start)
            return tf.while_loop(lambda left, _: left > 1, lambda left, _: (left / 4, x[:3]), state)

        return run

    assert "'y1'" in differ(model(0.0), model(1.0), normal(20))


def test_zeros_are_tried():
    assert "'y0'" in differ(tf.tanh, lambda x: tf.where(tf.equal(x, 0), 9.0, tf.tanh(x)), normal(8))


@pytest.mark.parametrize(
    ("function", "word"),
    [(lambda x: x[x > 1e20], "empty"), (lambda x: tf.nn.relu(x - 1e20), "constant")],
)
def test_an_output_that_never_moves_is_not_verified(function, word):
    flags = write_graph(function, normal(8))
    report = convert("graph.pb", *flags)
    assert not report["verified"] and word in report["not_verified_because"]
    assert "not verified" in report["warnings"][0]
    printed = lathe(
        "convert", "graph.pb", "-o", "strict.tflite", *flags, "--strict", status=1
    ).stderr
    assert "not verified" in printed and not Path("strict.tflite").exists()
