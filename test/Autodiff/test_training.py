"""`convert --trainable`: LiteRT must train as TensorFlow does."""

import json
import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from harness import BIN, ROOT, as_runs, convert, lathe, normal, operators
from tf_harness import save

OPTIMIZERS = {"sgd": keras.optimizers.SGD, "adam": keras.optimizers.Adam}
CLASSES = np.int32([2, 0, 1, 2, 1])
IMAGES = normal(5, 6, 6, 1)


def make_network(activation, width):
    shapes = {"conv/kernel": (3, 3, 1, 2), "head/kernel": (18, width), "head/bias": (width,)}
    shapes["conv/bias"] = (2,)
    w = {name: tf.Variable(normal(*shape) / 3, name=name) for name, shape in shapes.items()}

    def network(x):
        x = tf.nn.conv2d(x, w["conv/kernel"], 1, "SAME") + w["conv/bias"]
        x = tf.nn.avg_pool2d(tf.tanh(x), 2, 2, "VALID")
        return activation(tf.reshape(x, [-1, 18]) @ w["head/kernel"] + w["head/bias"])

    return network, w, save(network, as_runs([IMAGES], [IMAGES[:2]]), w.values())


def signatures(path="model.tflite"):
    interpreter = Interpreter(model_path=path)
    return {key: interpreter.get_signature_runner(key) for key in interpreter.get_signature_list()}


def tensorflow_losses(network, weights, loss_of, labels, optimizer, steps):
    losses = []
    for _ in range(steps):
        with tf.GradientTape() as tape:
            losses.append(tf.reduce_mean(loss_of(labels, network(IMAGES))))
        optimizer.apply(tape.gradient(losses[-1], weights), weights)
    return losses


@pytest.mark.parametrize(
    "activation,loss,loss_of,labels,optimizer",
    [
        (
            tf.identity,
            "cross-entropy",
            tf.nn.sparse_softmax_cross_entropy_with_logits,
            CLASSES,
            "sgd",
        ),
        (
            tf.nn.softmax,
            "cross-entropy",
            keras.losses.sparse_categorical_crossentropy,
            CLASSES,
            "adam",
        ),
        (
            tf.sigmoid,
            "cross-entropy",
            lambda t, y: keras.losses.binary_crossentropy(t[:, None], y),
            CLASSES % 2,
            "sgd",
        ),
        (tf.identity, "mse", keras.losses.mean_squared_error, normal(5, 3), "adam"),
    ],
    ids=["logits", "probabilities", "binary", "mse"],
)
def test_training_follows_tensorflow(activation, loss, loss_of, labels, optimizer):
    network, w, model = make_network(activation, 1 if activation is tf.sigmoid else 3)
    flags = ["--trainable", "kernel", "--loss", loss, "--optimizer", optimizer]
    assert convert(model, *flags, "--learning-rate", 0.05)["verified"]
    assert "CUSTOM" not in operators()
    run = signatures()
    start = run["get_weights"]()
    assert sorted(start) == ["conv/kernel", "head/kernel"]

    trained = [w[name] for name in start]
    wanted = tensorflow_losses(network, trained, loss_of, labels, OPTIMIZERS[optimizer](0.05), 8)
    # The second round shows that set_weights also starts the optimizer anew.
    for _ in range(2):
        losses = [run["train"](x0=IMAGES, labels=labels)["loss"] for _ in wanted]
        np.testing.assert_allclose(losses, wanted, rtol=1e-4)
        for name, weight in run["get_weights"]().items():
            np.testing.assert_allclose(weight, w[name], atol=1e-4)
        np.testing.assert_allclose(
            run["serving_default"](x0=IMAGES)["y0"], network(IMAGES), atol=1e-4
        )
        run["set_weights"](**start)


def test_a_bare_tflite_can_be_trained():
    network, w, model = make_network(tf.nn.softmax, 3)
    convert(model, output="plain.tflite")
    assert convert("plain.tflite", "--trainable", ".", "--learning-rate", 0.1)["verified"]
    loss_of = keras.losses.sparse_categorical_crossentropy
    wanted = tensorflow_losses(
        network, list(w.values()), loss_of, CLASSES, OPTIMIZERS["sgd"](0.1), 5
    )
    train = signatures()["train"]
    losses = [train(x0=IMAGES, labels=CLASSES)["loss"] for _ in wanted]
    np.testing.assert_allclose(losses, wanted, rtol=1e-4)


def test_adam_on_a_gradient_that_is_only_rounding_is_verified():
    """A softmax ignores what is added to all of its scores."""
    scores = tf.Variable(normal(8, 64), name="w0")
    shift = tf.Variable(tf.zeros([8, 1]), name="w1")

    def network(x):
        return 3000 * tf.nn.softmax(x @ scores / 3 + x @ shift) / 7

    model = save(network, as_runs([normal(16, 8)]), [scores, shift])
    flags = ["--trainable", "w", "--loss", "mse", "--optimizer", "adam"]
    assert convert(model, *flags)["verified"]
    run = signatures()
    run["train"](x0=normal(16, 8), labels=normal(16, 64))
    assert np.abs(run["get_weights"]()["w1"]).max() > 1e-4


def test_verification_sees_a_step_that_is_slightly_off():
    flags = [ROOT / "examples/digits/saved_model", "--trainable", "dense", "--optimizer", "adam"]
    convert(*flags, "--learning-rate", 1e-4)
    convert(*flags, "--learning-rate", 1.2e-4, output="other.tflite")
    assert "dense/" in lathe("verify", "model.tflite", "other.tflite", status=3).stderr


@pytest.mark.parametrize(
    "flags,status,message",
    [
        (["--trainable", "absent"], 1, "matches no weight; the weights are '"),
        (["--trainable", "("], 2, "takes a regular expression"),
        (["--optimizer", "adam"], 2, "need --trainable"),
    ],
)
def test_wrong_flags_are_refused(flags, status, message):
    model = ROOT / "examples/digits/saved_model"
    assert message in lathe("convert", model, "-o", "model.tflite", *flags, status=status).stderr


def test_the_example_trains_a_reset_head(capsys):
    runpy.run_path(ROOT / "examples/on_device_training/fine_tune.py")["main"](str(BIN / "lathe"))
    results = json.loads(capsys.readouterr().out)
    assert results["accuracy_after_reset"] < 0.2
    assert results["accuracy_after_training"] > 0.95
    assert results["largest_loss_difference"] < 1e-4
