"""--target gpu, and --target micro held against TensorFlow Lite Micro."""

import subprocess

import numpy as np
import pytest
import tensorflow as tf
from tflite_micro.python.tflite_micro import runtime

from drawing import CASES
from harness import (
    BIN,
    as_runs,
    assert_same,
    convert,
    freeze,
    lathe,
    normal,
    operators,
    read_tflite,
)
from trials import TRIALS, draw_what_tensorflow_runs, tolerance_for


def run_micro(inputs):
    model = read_tflite()
    graph, (signature,) = model.subgraphs[0], model.signatureDefs
    interpreter = runtime.Interpreter.from_file("model.tflite", arena_size=1 << 22)
    for port in signature.inputs:
        interpreter.set_input(
            inputs[port.name.decode()], list(graph.inputs).index(port.tensorIndex)
        )
    interpreter.invoke()
    return {
        port.name.decode(): interpreter.get_output(
            list(graph.outputs).index(port.tensorIndex)
        ).copy()
        for port in signature.outputs
    }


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
        lambda x: tf.math.top_k(tf.tanh(x), 2, name="best")[0], as_runs([normal(1, 8)])
    )
    (warning,) = convert("graph.pb", *flags, "--target", "gpu", "--strict")["warnings"]
    assert "TOPK_V2" in warning and "CPU" in warning and "'best'" in warning


@pytest.mark.parametrize("dtype", ["float16", "uint32"])
def test_micro_reshapes_any_dtype(dtype):
    flags, _ = freeze(lambda x: tf.reshape(x, [3, 2]), as_runs([np.ones((2, 3), dtype)]))
    assert convert("graph.pb", *flags, "--target", "micro")["verified"]
    assert operators() == {"RESHAPE": 1}
    runtime.Interpreter.from_file("model.tflite", arena_size=1 << 16).invoke()
