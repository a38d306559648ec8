"""Models as MLIR text."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, check_model, convert, lathe, normal, operators, run_lathe, run_litert
from tf_harness import freeze, run_tensorflow, save

v1 = tf.compat.v1
printer = tf.mlir.experimental


def sequence(x, count):
    def step(i, y, rows):
        y = tf.cond(i > 1, lambda: y * 2, lambda: y + tf.cast(count, tf.float32))
        return i + 1, y, rows.write(i, y)

    start = (0, x, tf.TensorArray(tf.float32, count))
    return tf.while_loop(lambda i, *_: i < count, step, start)[2].stack()


RUNS = as_runs([normal(2, 3), np.int32(4)], [normal(1, 3), np.int32(1)])


def test_our_own_text_keeps_weights_state_and_names():
    weights, total = tf.Variable(normal(3, 3000)), tf.Variable(0.0)

    def model(x, count):
        return {"große Summe": sequence(x, count) @ weights + total.assign_add(1)}

    save(model, RUNS, [weights, total])
    report = convert("saved_model", "--to", "mlir", output="model.mlir")
    assert report["verified"]
    assert report["operators"]["while"] == 1
    check_model("model.mlir", RUNS, run_tensorflow("saved_model", RUNS))

    Path("newer.mlir").write_text(
        Path("model.mlir").read_text().replace("version = 2", "version = 3")
    )
    assert "version 3" in lathe("inspect", "newer.mlir", status=1).stderr


@pytest.mark.parametrize("pipeline", ["tf-standard-pipeline", ""])
def test_a_printed_function(pipeline):
    specs = [tf.TensorSpec([None, 3], name="x0"), tf.TensorSpec([], tf.int32, name="x1")]
    function = tf.function(sequence).get_concrete_function(*specs)
    Path("model.mlir").write_text(printer.convert_function(function, pipeline))
    wanted = [{"identity_RetVal": function(*run.values())} for run in RUNS]
    check_model("model.mlir", RUNS, wanted)


def test_a_printed_gradient_keeps_its_optionals_and_lists_of_lists():
    def twice(body, x):
        return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, body(y)), (0, x))[1]

    def step(x):
        return tf.cond(x[0] > 0, lambda: tf.sin(x * x), lambda: x * x + 0.1)

    def gradient(x):
        return tf.gradients(twice(lambda y: twice(tf.sin, step(y)), x), x)[0]

    function = tf.function(gradient, autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec([3], name="x0"))
    Path("model.mlir").write_text(printer.convert_function(traced, ""))
    runs = as_runs([normal(3)], [-normal(3)])
    check_model("model.mlir", runs, [{"identity_RetVal": traced(run["x0"])} for run in runs])


@pytest.mark.parametrize("quantizes", [False, True])
def test_the_last_dump_of_tensorflows_converter(quantizes):
    def model(x):
        y = tf.nn.relu(tf.nn.conv2d(x, normal(3, 3, 2, 4), 1, "SAME") + normal(4))
        return tf.reshape(tf.nn.max_pool2d(y, 2, 2, "VALID"), [1, 16]) @ normal(16, 3)

    runs = as_runs([normal(1, 4, 4, 2)])
    converter = tf.lite.TFLiteConverter.from_saved_model(save(model, runs))
    converter.ir_dump_dir, converter.elide_elementsattrs_if_larger = "dumps", 1 << 30
    converter.ir_dump_pass_regex = converter.ir_dump_func_regex = ".*"
    if quantizes:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: runs
    Path("theirs.tflite").write_bytes(converter.convert())
    last = max(Path("dumps").glob("*/0*_after.mlir"))
    ops = check_model(last, runs, run_litert("theirs.tflite", runs))
    assert ops == operators("theirs.tflite")


def test_a_printed_tf1_graph():
    v1.disable_control_flow_v2()
    try:
        flags, wanted = freeze(sequence, RUNS)
    finally:
        v1.enable_control_flow_v2()
    graph = v1.GraphDef.FromString(Path("graph.pb").read_bytes())
    text = printer.convert_graph_def(graph, "", show_debug_info=True)
    assert "tf_executor.NextIteration" in text
    Path("model.mlir").write_text(text)
    check_model("model.mlir", RUNS, wanted, *flags)


def test_a_printed_saved_model():
    total = tf.Variable(normal(3))
    runs = as_runs([normal(3)], [normal(3, seed=1)])
    save(lambda x: total.assign_add(x) * x, runs, [total])
    Path("model.mlir").write_text(
        printer.convert_saved_model_v1("saved_model", "", "serve", True, True)
    )
    check_model("model.mlir", runs, run_tensorflow("saved_model", runs))


def test_a_syntax_error_names_its_line():
    Path("model.mlir").write_text("module {\n  func.func @main() {\n    oops\n  }\n}\n")
    assert "line 3" in lathe("inspect", "model.mlir", status=1).stderr


@pytest.mark.parametrize("version", [1, 2])
def test_stored_text_still_opens(version):
    """Each was written by a release. Version 1 has other names for its three ops."""
    x = normal(2, 4)
    (got,) = run_lathe(Path(__file__).with_name("stored") / f"nn-{version}.txt", [{"arg0": x}])
    centred = x - x.mean(1, keepdims=True)
    assert got["result0"] == pytest.approx(centred / centred.std(1, keepdims=True), abs=1e-5)
    assert got["result1"] == pytest.approx(np.fft.rfft2(x), abs=1e-5)
    assert got["result2"].tolist() == [1, 0]
