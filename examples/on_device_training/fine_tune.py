"""Makes the CNN in examples/digits trainable, resets its head, and trains that again in LiteRT.

TensorFlow takes no part in that. It only repeats the first steps, to show that they agree.

The data is the UCI set "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(CC BY 4.0), as scikit-learn ships it.

usage: fine_tune.py [PATH_OF_LATHE]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from sklearn.datasets import load_digits

MODEL = Path(__file__).resolve().parents[1] / "digits/saved_model"
HEAD = "dense"
LEARNING_RATE = 0.01
EPOCHS = 10
COMPARED_STEPS = 20

Batch = tuple[NDArray[Any], NDArray[Any]]


def load_data() -> tuple[list[Batch], Batch]:
    """Batches to train on, and the images that the model's own training did not see either."""
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 8 - 1).astype(np.float32).reshape(-1, 8, 8, 1)
    labels = labels.astype(np.int32)
    train, test = np.split(np.random.default_rng(0).permutation(len(labels)), [1400])
    return [(images[i], labels[i]) for i in np.split(train, 28)], (images[test], labels[test])


def tensorflow_losses(batches: list[Batch]) -> list[float]:
    model = tf.saved_model.load(str(MODEL))
    predict = model.signatures["serving_default"]
    head = [variable for variable in predict.variables if HEAD in variable.name]
    for variable in head:
        variable.assign(tf.zeros_like(variable))
    optimizer = keras.optimizers.Adam(LEARNING_RATE)
    losses = []
    for images, labels in batches:
        with tf.GradientTape() as tape:
            logits = predict(image=tf.constant(images))["logits"]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply(tape.gradient(loss, head), head)
        losses.append(float(loss))
    return losses


def main(lathe: str = "lathe") -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trainable.tflite"
        flags = ["--trainable", HEAD, "--loss", "cross-entropy", "--optimizer", "adam"]
        flags += ["--learning-rate", str(LEARNING_RATE)]
        subprocess.run(
            [lathe, "convert", MODEL, "-o", path, *flags], check=True, stdout=subprocess.DEVNULL
        )
        interpreter = Interpreter(model_content=path.read_bytes())
    predict, train, get_weights, set_weights = (
        interpreter.get_signature_runner(key)
        for key in ("serving_default", "train", "get_weights", "set_weights")
    )
    batches, (test_images, test_labels) = load_data()

    def accuracy() -> float:
        return float(np.mean(predict(image=test_images)["logits"].argmax(1) == test_labels))

    set_weights(**{name: np.zeros_like(weight) for name, weight in get_weights().items()})
    before = accuracy()
    losses = [float(train(image=x, labels=y)["loss"]) for x, y in batches * EPOCHS]
    wanted = tensorflow_losses(batches[:COMPARED_STEPS])
    results = {
        "accuracy_after_reset": before,
        "accuracy_after_training": accuracy(),
        "largest_loss_difference": np.abs(np.subtract(losses[:COMPARED_STEPS], wanted)).max(),
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
