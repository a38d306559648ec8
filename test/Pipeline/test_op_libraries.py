"""Ops that --op-library defines, against the same arithmetic in NumPy."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers

from harness import (
    BIN,
    ROOT,
    as_runs,
    check_model,
    convert,
    lathe,
    normal,
    read_tflite,
    run_lathe,
    run_litert,
)
from tf_harness import freeze

EXAMPLE = ROOT / "examples/custom_op"
SNAKE = ["--op-library", EXAMPLE / "ops.mlir"]


def snake(x, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha


def freeze_renamed(function, runs, **names):
    """A GraphDef in which some stock ops have custom names. Returns the flags that it needs."""
    flags, _ = freeze(function, runs)
    graph = tf.compat.v1.GraphDef.FromString(Path("graph.pb").read_bytes())
    for node in graph.node:
        node.op = names.get(node.op, node.op)
    Path("graph.pb").write_bytes(graph.SerializeToString())
    return flags


def library(functions, version=1):
    text = f"module attributes {{lathe.op_library = {version}}} {{\n{functions}\n}}"
    Path("ops.mlir").write_text(text.replace("ANY", "!lathe.any"))
    return ["--op-library", "ops.mlir"]


def test_the_example_converts_a_saved_model(capsys):
    runpy.run_path(EXAMPLE / "convert_snake.py")["main"](str(BIN / "lathe"))
    errors = json.loads(capsys.readouterr().out)["largest_error_in_litert"]
    assert errors["expanded"] < 1e-5 and errors["composite"] < 1e-5


@pytest.mark.parametrize("keep", [[], ["--keep-composite"]])
def test_one_definition_serves_any_shape_dtype_and_attribute(keep):
    runs = as_runs([normal(2, 3), np.float64(normal(4))], [normal(5, 3), np.float64(normal(4))])
    flags = freeze_renamed(
        lambda a, b: (tf.nn.leaky_relu(a, 0.25), tf.nn.elu(b)), runs, LeakyRelu="Snake", Elu="Snake"
    )
    wanted = [{"y0": snake(run["x0"], 0.25), "y1": snake(run["x1"], 1)} for run in runs]
    ops = check_model("graph.pb", runs, wanted, *flags, *SNAKE, *keep, narrows=True)
    assert ops["STABLEHLO_COMPOSITE"] == (2 if keep else 0)


def test_a_kept_composite_has_its_name_and_attributes():
    runs = as_runs([normal(3)])
    flags = freeze_renamed(lambda x: tf.nn.leaky_relu(x, 0.25), runs, LeakyRelu="Snake")
    convert("graph.pb", *flags, *SNAKE, "--keep-composite")
    (op,) = read_tflite().subgraphs[0].operators
    assert op.builtinOptions2.name == b"Snake"
    assert flexbuffers.Loads(bytes(op.builtinOptions2.compositeAttributes))["alpha"] == 0.25

    flags += [*SNAKE, "--keep-composite", "--to", "stablehlo"]
    assert convert("graph.pb", *flags, output="out.mlir")["operators"]["composite"] == 1
    text = Path("out.mlir").read_text()
    assert 'name = "lathe.Snake"' in text and "alpha = 2.5" in text
    run_xla = runpy.run_path(ROOT / "test/StableHLO/test_writing.py")["run_xla"]
    np.testing.assert_allclose(run_xla("out.mlir", [normal(3)])[0], snake(normal(3), 0.25), 1e-5)


@pytest.mark.parametrize("keep", [[], ["--keep-composite"]])
def test_gradients_go_through_a_definition(keep):
    runs = as_runs([normal(5)])
    flags = freeze_renamed(lambda x: tf.nn.leaky_relu(x, 0.5), runs, LeakyRelu="Snake")
    asked = ["--of", "y0", "--wrt", "x0", "--check", "-o", "model.tflite"]
    lathe("grad", "graph.pb", *flags, *SNAKE, *keep, *asked)
    got = run_litert("model.tflite", runs)[0]["grad_x0"]
    np.testing.assert_allclose(got, 1 + np.sin(runs[0]["x0"]), atol=1e-5)


def test_casts_helpers_and_forwarded_attributes():
    runs = as_runs([np.int32([[1, 2], [3, 5]]), np.int32(1)])
    flags = freeze_renamed(
        lambda x, axis: tf.cumsum(x, axis, reverse=True, name="sums"), runs, Cumsum="HalfSums"
    )
    flags += library("""
      func.func private @halve(%x: ANY) -> (ANY, ANY) {
        %half = "lathe.constant"(%x) {value = 0.5} : (ANY) -> ANY
        %y = nn.binary %x, %half {kind = "mul"} : (ANY, ANY) -> ANY
        return %y, %half : ANY, ANY
      }
      func.func @HalfSums(%x: tensor<?x?xf32>, %axis: ANY) -> ANY {
        %sums = "tf.Cumsum"(%x, %axis) {reverse = "$reverse"} : (tensor<?x?xf32>, ANY) -> ANY
        %y:2 = call @halve(%sums) : (ANY) -> (ANY, ANY)
        return %y#0 : ANY
      }""")
    wanted = [{"y0": np.float32([[1.5, 1], [4, 2.5]])}]
    check_model("graph.pb", runs, wanted, *flags)


def test_a_definition_may_wrap_the_op_that_it_replaces():
    runs = as_runs([normal(4)])
    flags, _ = freeze(tf.sin, runs)
    flags += library("""func.func @Sin(%x: ANY) -> ANY {
        %once = "tf.Sin"(%x) : (ANY) -> ANY
        %twice = "tf.Sin"(%once) : (ANY) -> ANY
        return %twice : ANY
      }""")
    check_model("graph.pb", runs, [{"y0": np.sin(np.sin(runs[0]["x0"]))}], *flags)


def test_custom_operators_of_a_tflite_are_expanded():
    example = runpy.run_path(EXAMPLE / "convert_snake.py")
    example["save_model"](Path("saved_model"), tf.Variable(normal(4, 3)))
    convert("saved_model", "--allow-custom-ops", output="custom.tflite")
    runs = [{"x": normal(2, 4)}]
    wanted = [{"y": snake(normal(2, 4) @ normal(4, 3), example["ALPHA"])}]
    assert "CUSTOM" not in check_model("custom.tflite", runs, wanted, *SNAKE)


def test_custom_calls_of_stablehlo_are_expanded():
    Path("model.mlir").write_text("""func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = stablehlo.custom_call @Snake(%x) {mhlo.backend_config = {alpha = 2.0 : f32}}
        : (tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }""")
    (got,) = run_lathe("model.mlir", [{"arg0": normal(3)}], *SNAKE)
    np.testing.assert_allclose(got["result0"], snake(normal(3), 2), atol=1e-6)


def definition(body, arguments="%x: ANY"):
    return f"func.func @Snake({arguments}) -> ANY {{\n{body}\nreturn %y : ANY\n}}"


@pytest.mark.parametrize(
    "functions,message",
    [
        (None, "--op-library can define it"),
        ("func.func @Snake(", "'ops.mlir': it is not valid MLIR: line"),
        (definition("", "%y: ANY, %z: ANY"), "1 input, but its definition takes 2"),
        (definition('%y = "tf.Neg"(%y) : (ANY) -> ANY'), "line 3: a value is used before"),
        (definition('%y = "tf.Absent"(%x) : (ANY) -> ANY'), "Absent: this op is not supported"),
        (definition("%y = nn.unary %x : (ANY) -> ANY"), "requires attribute 'kind'"),
        (
            definition('%y = "lathe.constant"(%x) {value = "$beta"} : (ANY) -> ANY'),
            "needs the attribute 'beta'",
        ),
        (
            definition('%y = "tf.Neg"(%x) : (tensor<9xf32>) -> ANY', "%x: tensor<9xf32>"),
            "its input 0 is float32[3], not float32[9]",
        ),
        (definition("", "%y: ANY") * 2, "'Snake' is defined twice"),
    ],
)
def test_a_faulty_library_gets_a_clear_error(functions, message):
    flags = freeze_renamed(tf.nn.elu, as_runs([normal(3)]), Elu="Snake")
    flags += library(functions) if functions else []
    assert message in lathe("convert", "graph.pb", *flags, "-o", "model.tflite", status=1).stderr


def test_a_newer_version_is_refused():
    model = ROOT / "examples/digits/saved_model"
    error = lathe("inspect", model, *library("new syntax", version=2), status=1).stderr
    assert "version 2 of the op library format" in error
