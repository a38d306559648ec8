"""`lathe grad` on whole models, against tf.GradientTape."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, assert_same, convert, lathe, normal, run_lathe, run_litert
from tf_harness import freeze, save


def grad(model, wrt, *flags, of="y0", status=0):
    done = lathe("grad", model, "--of", of, "--wrt", wrt, "--json", *flags, status=status)
    return done.stderr if status else json.loads(done.stdout)


def taped(function, inputs, weights):
    tensors = {name: tf.constant(array) for name, array in inputs.items()}
    sources = {k: v for k, v in tensors.items() if v.dtype.is_floating or v.dtype.is_complex}
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        y = function(*tensors.values())
        total = tf.reduce_sum(tf.math.real(y))
    gradients = tape.gradient(total, sources | weights, unconnected_gradients="zero")
    return {"y0": y} | {f"grad_{k}": tf.convert_to_tensor(g) for k, g in gradients.items()}


def check_gradients(function, *input_lists, weights=None, checked=True):
    """The written model must give TensorFlow's gradients, on our kernels and on LiteRT's."""
    runs = as_runs(*input_lists)
    weights = weights or {}
    wanted = [taped(function, run, weights) for run in runs]
    wrt = ",".join(name.removeprefix("grad_") for name in wanted[0] if name != "y0")
    np.savez("point.npz", **runs[-1])
    model = save(function, runs, weights.values())
    flags = ["--data", "point.npz", *(["--check"] if checked else [])]
    assert grad(model, wrt, "-o", "model.tflite", *flags)["verified"]
    assert_same(run_lathe("model.tflite", runs), wanted)
    assert_same(run_litert("model.tflite", runs), wanted)


def variables(**shapes):
    return {name: tf.Variable(normal(*shape) / 2, name=name) for name, shape in shapes.items()}


def test_a_convolutional_network_by_its_input_and_weights():
    w = variables(filter=(3, 3, 2, 4), depth=(2, 2, 4, 1), dense=(4, 3))

    def network(x):
        x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, w["filter"], 1, "SAME")), 2, 2, "SAME")
        x = tf.nn.depthwise_conv2d(x, w["depth"], [1, 1, 1, 1], "VALID")
        return tf.nn.log_softmax(tf.reduce_mean(tf.nn.gelu(x), [1, 2]) @ w["dense"])[:, 0]

    check_gradients(network, [normal(2, 7, 6, 2)], [normal(3, 5, 9, 2)], weights=w)


def test_attention_over_embeddings():
    w = variables(table=(9, 4), query=(4, 4))

    def network(ids):
        x = tf.gather(w["table"], ids)
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        x = (x - mean) * tf.math.rsqrt(variance + 1e-3)
        return tf.sin(tf.nn.softmax(tf.einsum("bic,cd,bjd->bij", x, w["query"], x)) @ x)

    check_gradients(network, [np.int32([[1, 8, 1], [0, 2, 3]])], weights=w)


def test_a_dynamic_size_may_be_the_one_that_broadcasts():
    check_gradients(
        lambda a, b: tf.tanh(a * b), [normal(1, 3), normal(4, 1)], [normal(2, 1), normal(1, 5)]
    )


def test_complex_numbers_follow_tensorflow():
    z = (normal(4) + 1j * normal(4, seed=1)).astype(np.complex64)
    check_gradients(lambda z, x: tf.signal.fft(z * z) * tf.complex(x, tf.abs(z)), [z, normal(4)])


def test_a_branch_gives_the_gradient_of_the_side_taken():
    def function(x, y):
        return tf.cond(x[0] > 0, lambda: tf.sqrt(x[0]) * y, lambda: x * x)

    check_gradients(function, [np.float32([4, 1]), normal(2)], [np.float32([-4, 1]), normal(2)])


def test_a_loop_of_any_number_of_trips():
    w = variables(w=(3, 3))

    def function(x, trips):
        def body(i, a, b):
            turned = tf.cond(i % 2 == 0, lambda: tf.tanh(a @ w["w"]), lambda: a * x)
            return i + 1, b, turned + 0.1

        return tf.while_loop(lambda i, *_: i < trips, body, (0, x, tf.ones_like(x)))[1]

    check_gradients(function, *([normal(2, 3), np.int32(n)] for n in (0, 1, 2, 7)), weights=w)


def test_nested_loops_that_end_on_their_data():
    def function(x):
        def grow(v):
            return [tf.while_loop(lambda i, u: i < 2, lambda i, u: (i + 1, u * 1.1 + x), (0, v))[1]]

        return tf.while_loop(lambda v: tf.reduce_sum(v) < 20, grow, [x])[0]

    check_gradients(function, [np.float32([0.5, 1])], [np.float32([30, 1])], [np.float32([1, 2])])


def test_a_recurrent_layer_over_any_length():
    layer = keras.layers.LSTM(3, return_sequences=True)
    layer.build((None, None, 2))
    weights = {f"{v.path}": v.value for v in layer.weights}
    check_gradients(layer, [normal(2, 5, 2)], [normal(1, 3, 2)], weights=weights)


def test_ops_that_hide_an_infinity_have_finite_gradients():
    def function(a, b):
        return tf.math.divide_no_nan(a, b) + tf.math.xdivy(a * b, b)

    check_gradients(function, [normal(3), np.float32([2, 0, -1])], checked=False)


def test_gradients_go_straight_through_fake_quantization():
    def function(x):
        rounded = tf.quantization.fake_quant_with_min_max_args(x, -1.0, 1.0)
        return rounded * tf.quantization.quantize_and_dequantize_v2(x, -0.5, 0.5, range_given=True)

    check_gradients(function, [normal(12)], checked=False)


def test_stop_gradient_is_honoured():
    check_gradients(lambda x: x * x + tf.stop_gradient(tf.exp(x) - x * x), [normal(5)])


def test_a_custom_gradient_is_warned_of():
    straight_through = tf.custom_gradient(lambda x: (tf.round(x), lambda upstream: upstream))
    model = save(lambda x: straight_through(x) * x, as_runs([normal(5)]))
    done = lathe("grad", model, "--of", "y0", "--wrt", "x0", "-o", "grad.tflite")
    assert "tf.custom_gradient is not followed" in done.stderr
    assert not lathe("convert", model, "-o", "model.tflite").stderr


def test_weights_of_a_frozen_graph_and_of_a_tflite_keep_their_layout():
    kernel = normal(3, 3, 1, 2)
    runs = as_runs([normal(1, 4, 4, 1)])
    variable = tf.Variable(kernel)

    def network(x, w):
        return tf.square(tf.nn.conv2d(x, w, 1, "SAME"))

    wanted = taped(lambda x: network(x, variable), runs[0], {"w": variable})["grad_w"].numpy()
    flags, _ = freeze(lambda x: network(x, tf.constant(kernel, name="w")), runs)
    grad("graph.pb", "w", *flags, "-o", "grad.tflite")
    np.testing.assert_allclose(run_litert("grad.tflite", runs)[0]["grad_w"], wanted, atol=1e-4)

    convert("graph.pb", *flags)
    name = grad("model.tflite", "absent", "--check", status=1).split("the weights are '")[1]
    name = name.split("'")[0]
    grad("model.tflite", name, "--check", "-o", "grad.tflite")
    got = run_litert("grad.tflite", runs)[0][f"grad_{name}"]
    np.testing.assert_allclose(got.transpose(1, 2, 3, 0), wanted, atol=1e-4)


def test_every_op_without_a_gradient_is_named():
    def function(x):
        bits = tf.bitcast(tf.bitcast(x, tf.int32) + 1, tf.float32, name="nudged")
        body = lambda i, v: (i + 1, v * tf.random.uniform([3]))  # noqa: E731
        return bits + tf.while_loop(lambda i, _: i < 9, body, (0, x), name="noisy")[1]

    error = grad(save(function, as_runs([normal(3)])), "x0", "-o", "model.tflite", status=1)
    assert "bitcast: it has no gradient" in error and "'nudged'" in error
    assert "random op" in error and "'noisy'" in error
    assert not Path("model.tflite").exists()


def test_an_unreached_input_gets_zeros_and_a_warning():
    runs = as_runs([normal(3), normal(2)])
    flags, _ = freeze(lambda x, y: x * tf.reduce_sum(tf.floor(y)), runs)
    report = grad("graph.pb", "x1", *flags, "-o", "model.tflite")
    assert "no gradient reaches 'x1'" in report["warnings"][0]
    assert run_litert("model.tflite", runs)[0]["grad_x1"].tolist() == [0, 0]


@pytest.mark.parametrize(
    "function,found", [(tf.abs, None), (tf.nn.relu, "is 0, and 0.5"), (tf.sqrt, "nan")]
)
def test_the_check_fails_at_a_kink_and_on_nan(function, found):
    runs = as_runs([np.float32([1, 2]), np.float32([3, 0, 4])])
    flags, _ = freeze(lambda a, b: (a * a, function(b)), runs)
    np.savez("point.npz", **runs[0])
    flags += ["--check", "--data", "point.npz"]
    result = grad("graph.pb", "x0,x1", *flags, of="y0,y1", status=3 if found else 0)
    if found:
        assert "by 'x1'[1]" in result and found in result
    else:
        assert result["check"]["compared"] == 25


@pytest.mark.parametrize(
    "of,wrt,message",
    [
        ("y0", "x1", "only floats and complex numbers"),
        ("y0", "x0,x0", "named twice"),
        ("z", "x0", "there is no output 'z'"),
        ("y0", "z", "the inputs are 'x0' and 'x1'"),
    ],
)
def test_wrong_names_are_refused(of, wrt, message):
    flags, _ = freeze(tf.gather, as_runs([normal(3), np.int32([1])]))
    assert message in grad("graph.pb", wrt, *flags, "--check", of=of, status=1)
