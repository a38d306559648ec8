"""Trains the small CNN in saved_model/ beside this file, and saves samples to calibrate it on.

The data is the UCI set "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
(CC BY 4.0), as scikit-learn ships it. Pixels are scaled to [-1, 1].
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_digits


def build() -> keras.Model:
    stack = [keras.Input((8, 8, 1), name="image")]
    for filters, stride in ((16, 1), (32, 2)):
        stack += [
            layers.Conv2D(filters, 3, stride, "same", use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
        ]
    return keras.Sequential([*stack, layers.Flatten(), layers.Dense(10)])


def main() -> None:
    keras.utils.set_random_seed(0)
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 8 - 1).astype(np.float32).reshape(-1, 8, 8, 1)
    train, test = np.split(np.random.default_rng(0).permutation(len(labels)), [1400])

    np.savez_compressed(Path(__file__).with_name("samples.npz"), image=images[train[:200]])

    model = build()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(images[train], labels[train], epochs=12, verbose=0)
    print(f"test accuracy: {np.mean(np.argmax(model(images[test]), 1) == labels[test]):.3f}")

    # A model over the same layers, without the optimizer's variables.
    trained = keras.Model(model.inputs[0], model.outputs[0])
    archive = keras.export.ExportArchive()
    archive.track(trained)
    spec = tf.TensorSpec([None, 8, 8, 1], name="image")
    archive.add_endpoint("serving_default", lambda image: {"logits": trained(image)}, [spec])
    archive.write_out(str(Path(__file__).with_name("saved_model")), verbose=False)


if __name__ == "__main__":
    main()
