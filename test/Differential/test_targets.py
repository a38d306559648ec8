"""--target gpu, and --target micro held against TensorFlow Lite Micro."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf
from tflite_micro.python.tflite_micro import runtime

from devices import run_on
from drawing import CASES
from harness import BIN, as_runs, assert_same, convert, lathe, normal, operators, run_lathe
from tf_harness import freeze
from trials import TRIALS, draw_what_tensorflow_runs, tolerance_for


def run_micro(inputs):
    run = run_on("micro", inputs)
    assert run.outputs, run.log
    return run.outputs


def check_micro(function, *inputs):
    runs = as_runs(inputs)
    flags, wanted = freeze(function, runs)
    assert convert("graph.pb", *flags, "--target", "micro")["verified"]
    assert_same([run_micro(runs[0])], wanted)


@pytest.mark.parametrize("trial", TRIALS[: max(1, len(TRIALS) // 2)])
@pytest.mark.parametrize("name", CASES)
def test_micro_refuses_or_is_right(name, trial):
    runs, flags, wanted = draw_what_tensorflow_runs(name, trial, run_count=1)
    if any(x.dtype == "uint16" for x in runs[0].values()):
        pytest.skip("Micro's Python wrapper takes no uint16 inputs")
    command = [
        BIN / "lathe",
        "convert",
        "graph.pb",
        *flags,
        "--target",
        "micro",
        "--allow-precision-loss",
        "--data",
        "in.npz",
        "-o",
        "model.tflite",
    ]
    np.savez("in.npz", **runs[0])
    done = subprocess.run(command, capture_output=True, text=True, timeout=10)
    if done.returncode == 1:
        assert "TensorFlow Lite Micro" in done.stderr
    else:
        assert done.returncode == 0, done.stderr
        print(dict(operators()))
        assert_same([run_micro(runs[0])], wanted, **tolerance_for(runs))


def test_micro_gets_what_it_lacks_from_what_it_has():
    def layers(x):
        y = tf.nn.gelu(tf.nn.lrn(tf.nn.conv2d(x, normal(3, 3, 2, 4), 1, "SAME")))
        return (
            tf.tile(y, [1, 2, 1, 1]) ** 3,
            tf.concat([y + i for i in range(12)], 1),
            tf.clip_by_value(y, -1, 1),
        )

    check_micro(layers, normal(1, 5, 5, 2))


def test_micro_needs_fixed_sizes():
    flags, _ = freeze(tf.tanh, as_runs([normal(2)], [normal(3)]))
    command = "graph.pb", *flags, "--target", "micro"
    assert "--input-shape" in lathe("convert", *command, "-o", "model.tflite", status=1).stderr
    assert convert(*command, "--input-shape", "x0=2")["verified"]


def test_micro_takes_a_dynamic_batch_as_one():
    runs = as_runs([normal(1, 4)], [normal(3, 4)])
    flags, wanted = freeze(lambda x: tf.tanh(x @ normal(4, 2)), runs)
    assert convert("graph.pb", *flags, "--target", "micro")["verified"]
    assert_same([run_micro(runs[0])], wanted[:1])


def test_micro_has_embeddings_and_one_hots():
    def look_up(ids):
        rows = tf.gather(normal(9, 4), tf.where(ids < 0, ids + 9, ids))
        return rows, tf.one_hot(tf.cast(ids, "int64"), 9), ids // 2, ids % -3

    check_micro(look_up, np.int32([[3, -1, 8, -4]]))


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_quantized_ops_that_micro_lacks_stay_float(mode):
    def layers(x):
        y = tf.image.resize(tf.nn.conv2d(x, normal(1, 1, 2, 4), 1, "SAME"), [8, 8])
        return (
            tf.reduce_max(tf.nn.softplus(y), 1),
            tf.sqrt(tf.abs(y) + 1),
            tf.gather(y, [1, 3], axis=2),
        )

    runs = as_runs([normal(1, 4, 4, 2)])
    flags, _ = freeze(layers, runs)
    np.savez("samples.npz", x0=normal(20, 4, 4, 2))
    quantize = "--quantize", mode, "--calibration", "samples.npz"
    assert convert("graph.pb", *flags, *quantize, "--target", "micro")["verified"]
    assert_same([run_micro(runs[0])], run_lathe("model.tflite", runs), rtol=0.02)


@pytest.mark.parametrize("mode", ["fp16", "dynamic", "weight-int8"])
def test_micro_refuses_a_source_with_weights_that_it_cannot_expand(mode):
    flags, _ = freeze(lambda x: x @ normal(64, 64), as_runs([normal(1, 64)]))
    convert("graph.pb", *flags, "--quantize", mode, output="small.tflite")
    printed = lathe("convert", "small.tflite", "--target", "micro", "-o", "out", status=1).stderr
    assert "TensorFlow Lite Micro" in printed


def test_gpu_prefers_what_the_delegate_takes():
    flags, _ = freeze(
        lambda x: tf.nn.log_softmax(tf.clip_by_value(x, 0, 1)), as_runs([normal(1, 8)])
    )
    convert("graph.pb", *flags)
    assert set(operators()) == {"RELU_0_TO_1", "LOG_SOFTMAX"}
    report = convert("graph.pb", *flags, "--target", "gpu")
    assert report["verified"] and report["warnings"] == []
    assert not {"RELU_0_TO_1", "LOG_SOFTMAX"} & set(operators())


def test_gpu_lists_what_falls_back():
    flags, _ = freeze(
        lambda x: tf.gather_nd(tf.tanh(x), [[0, 1]], name="best"), as_runs([normal(1, 8)])
    )
    (warning,) = convert("graph.pb", *flags, "--target", "gpu", "--strict")["warnings"]
    assert "GATHER_ND" in warning and "CPU" in warning and "'best'" in warning


@pytest.mark.parametrize("dtype", ["float16", "uint32"])
def test_micro_reshapes_any_dtype(dtype):
    flags, _ = freeze(lambda x: tf.reshape(x, [3, 2]), as_runs([np.ones((2, 3), dtype)]))
    assert convert("graph.pb", *flags, "--target", "micro")["verified"]
    assert operators() == {"RESHAPE": 1}
    runtime.Interpreter.from_file("model.tflite", arena_size=1 << 16).invoke()


@pytest.mark.parametrize("size", [0.002, 1, 300])
def test_a_quantized_comparison_is_right_at_any_scale(size):
    x = np.random.default_rng(0).uniform(0, size, (1, 200)).astype(np.float32)
    runs = as_runs([x])
    flags, wanted = freeze(lambda x: x > 0.4 * size, runs)
    np.savez("samples.npz", x0=np.stack([x, x / 2]))
    quantize = "--quantize", "int8", "--calibration", "samples.npz"
    assert convert("graph.pb", *flags, *quantize, "--target", "micro")["verified"]
    assert (run_micro(runs[0])["y0"] == wanted[0]["y0"]).mean() > 0.98
    if size == 300:
        command = "convert", "graph.pb", *flags, *quantize, "--integer-only", "-o", "out"
        assert "from 1 to 255 wide" in lathe(*command, status=1).stderr


@pytest.mark.parametrize(("mode", "size"), [("int8", 4000), ("int16x8", 200_000)])
@pytest.mark.parametrize("function", [tf.sigmoid, tf.tanh])
def test_a_sigmoid_takes_a_coarse_operand(function, mode, size):
    runs = as_runs([np.float32([[-size, -size / 3, 0, size / 2, size]])])
    flags, wanted = freeze(lambda x: (function(x), x + x), runs)
    np.savez("samples.npz", x0=np.stack([runs[0]["x0"], runs[0]["x0"] / 2]))
    quantize = "--quantize", mode, "--integer-only", "--calibration", "samples.npz"
    assert convert("graph.pb", *flags, *quantize, "--target", "micro")["verified"]
    assert_same([run_micro(runs[0])], wanted, rtol=0.02)


def test_micro_rounds_an_infinity_to_its_own_end_of_the_range():
    def pool(x):
        padded = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=-np.inf)
        return tf.maximum(padded[:, 2:, 2:], 2 * x) @ normal(2, 2)

    runs = as_runs([np.abs(normal(1, 4, 4, 2)) - 0.1])
    flags, wanted = freeze(pool, runs)
    np.savez("samples.npz", x0=np.stack([runs[0]["x0"], runs[0]["x0"] / 2]))
    quantize = "--quantize", "int8", "--calibration", "samples.npz"
    assert convert("graph.pb", *flags, *quantize, "--target", "micro")["verified"]
    assert_same([run_micro(runs[0])], wanted, rtol=0.02)


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_micro_rescales_for_a_relu6_whose_operand_has_another_user(mode):
    runs = as_runs([normal(1, 40) * 6])
    flags, wanted = freeze(lambda x: (tf.nn.relu6(x), x + x), runs)
    np.savez("samples.npz", x0=np.stack([runs[0]["x0"], runs[0]["x0"] / 2]))
    quantize = "--quantize", mode, "--calibration", "samples.npz"
    assert convert("graph.pb", *flags, *quantize, "--target", "micro")["verified"]
    assert_same([run_micro(runs[0])], wanted, rtol=0.02)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_micro_pads_blocks_with_zeros(is_quantized):
    runs = as_runs([np.abs(normal(1, 4, 2, 3))])
    flags, wanted = freeze(lambda x: tf.space_to_batch(x * x, [2, 2], [[1, 1], [2, 0]]), runs)
    np.savez("samples.npz", x0=np.stack([runs[0]["x0"], runs[0]["x0"] / 2]))
    quantize = ["--quantize", "int8", "--integer-only", "--calibration", "samples.npz"]
    convert("graph.pb", *flags, *quantize * is_quantized, output="source.tflite")
    assert convert("source.tflite", "--target", "micro")["verified"]
    assert operators()["PAD"] == operators()["SPACE_TO_BATCH_ND"] == 1
    assert_same([run_micro(runs[0])], wanted, rtol=0.02)
