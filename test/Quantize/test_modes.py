"""What each mode writes, for plain graphs and for those with loops, state and signatures."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tflite_micro.python.tflite_micro import runtime as micro

from harness import convert, lathe, normal, operators, run_litert
from measuring import draws, save_samples, sqnr, sqnr_of, subject, tensors, weights
from tf_harness import run_tensorflow, save, trace

# The least SQNR, and the type of the large weights.
MODES = {
    "fp16": (60, "FLOAT16"),
    "weight-int8": (35, "INT8"),
    "weight-int4": (12, "INT4"),
    "dynamic": (30, "INT8"),
    "int8": (24, "INT8"),
    "int16x8": (35, "INT8"),
}


def network(x):
    x = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 3, 32), 1, "SAME", name="small") + normal(32))
    x = tf.nn.relu6(tf.nn.depthwise_conv2d(x, weights(7, 7, 32, 1), [1, 2, 2, 1], "SAME"))
    x = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 32, 16), 1, "SAME"))
    x = tf.nn.conv2d_transpose(x, weights(3, 3, 8, 16), (1, 8, 8, 8), 2)
    return tf.matmul(tf.reshape(x, (1, 512)), weights(512, 10), name="head")


def large_constants(path="model.tflite"):
    return {kind for kind, stored, t in tensors(path) if stored and np.prod(t.shape) >= 1024}


@pytest.fixture
def model():
    return subject(network, draws((1, 8, 8, 3)))


@pytest.mark.parametrize("mode", MODES)
def test_mode(model, mode):
    least, kind = MODES[mode]
    (output,) = model.quantize(mode)["quantization"]["outputs"]
    assert model.sqnr() > least
    assert output["sqnr_db"] == pytest.approx(model.sqnr(), abs=2)
    # XNNPACK has no depthwise or transposed convolution for 4 bits.
    assert large_constants() == {kind, "INT8" if kind == "INT4" else kind}
    before = Path("model.tflite").read_bytes()
    model.quantize(mode, "--threads", "1")
    assert Path("model.tflite").read_bytes() == before


def test_without_xnnpack_all_weights_take_four_bits(model):
    assert model.measure("weight-int4", "--no-xnnpack") > MODES["weight-int4"][0]
    assert large_constants() == {"INT4"}


@pytest.mark.parametrize("mode", ["fp16", "weight-int8", "weight-int4", "dynamic"])
def test_weight_modes_need_no_data_and_name_the_weights_left_float(model, mode):
    report = model.quantize(mode, data=None)
    assert report["verified"] and model.sqnr() > MODES[mode][0] - 2
    (left,) = report["quantization"]["left_float"]
    assert "--min-elements" in left["because"] and left["op"] == "conv"
    assert not model.quantize(mode, "--min-elements", "0")["quantization"]["left_float"]


def test_blocks_hold_rows_whose_parts_differ_in_size():
    sizes = np.repeat(np.float32([1, 0.03, 0.03, 0.03]), 32)
    matrix = weights(128, 16) * sizes[:, None]
    model = subject(lambda x: x @ matrix, [[x / sizes**0.5] for (x,) in draws((2, 128))])
    by_channel = model.measure("weight-int4", data=None)
    assert model.measure("weight-int4", "--block-size", "32", data=None) > by_channel + 3


@pytest.mark.parametrize("mode", MODES)
def test_an_embedding_table_is_quantized(mode):
    table = normal(300, 32) * np.linspace(0.5, 1, 300, dtype=np.float32)[:, None]
    ids = [[np.random.default_rng(i).integers(0, 300, (2, 9), np.int32)] for i in range(16)]
    assert subject(lambda x: tf.gather(table, x), ids).measure(mode) > MODES[mode][0]
    assert large_constants() == {"INT16" if mode == "int16x8" else MODES[mode][1]}


def test_weights_beyond_float16_stay_float():
    model = subject(lambda x: x @ (weights(64, 32) * 1e6), draws((1, 64), count=2))
    assert "left float" in model.quantize("fp16")["warnings"][0]
    assert model.sqnr() > 100


@pytest.mark.parametrize(
    "mode, io", [("int8", "int8"), ("int8", "uint8"), ("int16x8", "int16"), ("int16x8", "int8")]
)
def test_io_type(model, mode, io):
    assert model.quantize(mode, "--io-type", io, "--integer-only")["verified"]
    assert not any(kind == "FLOAT32" for kind, _, _ in tensors())
    runner = Interpreter(model_path="model.tflite").get_signature_runner()
    (given,), (taken,) = runner.get_input_details().values(), runner.get_output_details().values()
    assert given["dtype"] == taken["dtype"] == np.dtype(io)
    scale, zero = given["quantization"]
    levels = np.round(model.runs[0]["x0"] / scale + zero).clip(np.iinfo(io).min, np.iinfo(io).max)
    scale, zero = taken["quantization"]
    got = (runner(x0=levels.astype(io))["y0"].astype(np.float32) - zero) * scale
    assert sqnr(got, model.wanted[0]["y0"]) > 22


def test_int8_runs_on_micro(model):
    assert model.quantize("int8", "--target", "micro", "--integer-only")["verified"]
    interpreter = micro.Interpreter.from_file("model.tflite", arena_size=1 << 20)
    interpreter.set_input(model.runs[0]["x0"], 0)
    interpreter.invoke()
    assert sqnr(interpreter.get_output(0), model.wanted[0]["y0"]) > 22


def test_integer_only_lists_every_op_in_the_way():
    model = subject(
        lambda x: tf.cos(tf.sin(x @ weights(8, 8), "first") * 2, "second"), draws((1, 8))
    )
    flags = "--quantize", "int8", "--calibration", "calibration.npz"
    done = lathe("convert", "graph.pb", "-o", "out.tflite", *flags, "--integer-only", status=1)
    assert "'first'" in done.stderr and "'second'" in done.stderr
    assert not Path("out.tflite").exists()
    report = model.quantize("int8")
    assert [left["layer"] for left in report["quantization"]["left_float"]] == ["first", "second"]
    assert "'first'" in report["warnings"][0] and model.sqnr() > 25


def test_arithmetic_on_positions_stays_float():
    def function(x, place):
        rows = x @ weights(8, 8)
        place = tf.abs(tf.tanh(place)) * 299
        below = tf.floor(place)
        return tf.gather(rows, tf.cast(below, tf.int32)) * (place - below)[:, None]

    assert subject(function, draws((300, 8), (40,))).measure("int8") > 30


def test_fillers_do_not_set_a_range():
    def function(x):
        scores = x @ weights(8, 16)
        return tf.math.top_k(tf.where(normal(16) > 0, scores, -np.inf), 3).values

    assert subject(function, draws((4, 8))).measure("int8") > 30


def recurrence(x):
    def step(i, state):
        return i + 1, tf.tanh(x[i] @ weights(32, 48) + state @ (weights(48, 48) / 2))

    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (0, tf.zeros((1, 48))))[1]


@pytest.mark.parametrize("mode", MODES)
def test_a_loop_is_quantized(mode):
    model = subject(recurrence, draws((5, 1, 32)) + draws((3, 1, 32), count=1))
    assert model.measure(mode, *["--integer-only"] * mode.startswith("int")) > MODES[mode][0]
    assert "WHILE" in operators() and large_constants() == {MODES[mode][1]}


def branch(x, which):
    return tf.cond(
        which, lambda: tf.nn.relu(x @ weights(32, 32)), lambda: tf.multiply(x, x, "rare")
    )


def test_branches_are_quantized():
    model = subject(branch, [[x, i % 2 == 0] for i, (x,) in enumerate(draws((4, 32)))])
    assert model.measure("int8", "--integer-only") > 28
    assert operators()["IF"] == 1


def test_a_branch_that_calibration_never_took_stays_float():
    model = subject(branch, [[x, i > 0] for i, (x,) in enumerate(draws((4, 32)))])
    save_samples(model.runs[1:])
    (warning,) = model.quantize("int8")["warnings"]
    assert "no calibration sample reached it" in warning and "rare" in warning
    (got,) = run_litert("model.tflite", model.runs[:1])
    assert sqnr(got["y0"], model.wanted[0]["y0"]) > 25


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_a_variable_is_quantized(mode):
    state = tf.Variable(normal(1, 32) / 2)

    def step(x):
        return state.assign(tf.tanh(x @ weights(32, 32) + state / 2)) * 2

    runs = [{"x": x} for (x,) in draws((1, 32))]
    path = save(step, runs, [state])
    flags = "--quantize", mode, "--integer-only", "--calibration", save_samples(runs)
    assert convert(path, *flags)["verified"]
    assert sqnr_of(run_litert("model.tflite", runs), run_tensorflow(path, runs)) > 28
    assert operators()["ASSIGN_VARIABLE"] == 2


def test_signatures_are_calibrated_apart_and_share_their_weights():
    root = tf.Module()
    root.matrix = tf.Variable(weights(256, 256))
    near = [{"a": x} for (x,) in draws((2, 256))]
    far = [{"b": 50 * x} for (x,) in draws((3, 256))]
    first = trace(lambda x: x @ root.matrix, near)
    signatures = {
        "alias": first,
        "far": trace(lambda x: tf.nn.relu(x @ root.matrix), far),
        "near": first,
    }
    tf.saved_model.save(root, "saved_model", signatures)
    flags = ["--quantize", "int8", "--calibration", save_samples(near, "near.npz")]
    assert "'far'" in lathe("convert", "saved_model", "-o", "x.tflite", *flags, status=1).stderr
    assert convert("saved_model", *flags, "--calibration", save_samples(far, "far.npz"))["verified"]
    for key, runs in {"alias": near, "far": far, "near": near}.items():
        assert (
            sqnr_of(run_litert("model.tflite", runs, key), run_tensorflow("saved_model", runs, key))
            > 30
        )
    assert os.path.getsize("model.tflite") < 1.5 * 256 * 256


@pytest.mark.parametrize(
    "source, flags", [("float.tflite", []), ("float.mlir", ["--to", "stablehlo"])]
)
def test_every_input_format_is_quantized(model, source, flags):
    convert("graph.pb", *model.flags, *flags, output=source)
    (name,) = json.loads(lathe("inspect", source, "--json").stdout)["signatures"].popitem()[1][
        "inputs"
    ]
    runs = [{name["name"]: run["x0"]} for run in model.runs]
    assert convert(
        source, "--quantize", "int8", "--integer-only", "--calibration", save_samples(runs)
    )["verified"]
    runner = Interpreter(model_path="model.tflite").get_signature_runner()
    assert (
        sqnr([[*runner(**run).values()] for run in runs], [[run["y0"]] for run in model.wanted])
        > 24
    )


@pytest.mark.parametrize("mode", [None, "fp16", "weight-int8", "dynamic", "int8"])
@pytest.mark.parametrize("block", [1, 16])
def test_sparsify(mode, block):
    def pruned(*shape):
        kept = normal(*shape[:-2], shape[-2] // block, shape[-1]) > 1
        return weights(*shape) * np.repeat(kept, block, -2)

    def function(x):
        x = tf.nn.relu(tf.nn.conv2d(x, pruned(3, 3, 32, 64), 2, "SAME"))
        return tf.reshape(x, (1, 256)) @ pruned(256, 128) @ weights(128, 4)

    model = subject(function, draws((1, 4, 4, 32)))
    data = "calibration.npz" if mode else None
    dense, dense_size = model.measure(mode, data=data), os.path.getsize("model.tflite")
    assert model.measure(mode, "--sparsify", data=data) > min(dense - 3, 100)
    assert operators()["DENSIFY"] == 2 and os.path.getsize("model.tflite") < 0.65 * dense_size


def test_sparsify_says_when_it_finds_nothing(model):
    assert "--sparsify" in model.quantize(None, "--sparsify", data=None)["warnings"][0]
    assert "DENSIFY" not in operators()
