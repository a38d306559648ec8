"""Exports two models on the backend that KERAS_BACKEND names, which is fixed for a process."""

import os
import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers


def cnn():
    x = image = keras.Input((12, 12, 3), name="x")
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(8, 3, 2, "same")(x)))
    x = x + layers.DepthwiseConv2D(3, padding="same", activation="relu6")(x)
    x = layers.Conv2D(6, 1, activation="silu")(layers.MaxPool2D()(x))
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(image, layers.Dense(5, "softmax")(x))


def transformer():
    x = tokens = keras.Input((6, 8), name="x")
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(3)(x))


def export_with_jax(model, x, stem):
    import jax

    function = jax.jit(lambda x: model(x))
    Path(f"{stem}.mlir").write_text(function.lower(x).as_text())
    Path(f"{stem}.mlirbc").write_bytes(jax.export.export(function)(x).mlir_module_serialized)
    any_batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("b"), *x.shape[1:]), x.dtype)
    exported = jax.export.export(function, platforms=["tpu", "cpu"])(any_batch)
    Path(f"{stem}.jax").write_bytes(exported.serialize())


if __name__ == "__main__":
    backend = os.environ["KERAS_BACKEND"]
    if backend == "jax":
        import jax

        # The newest that the pinned TensorFlow saves.
        jax.config.update("jax_export_calling_convention_version", 9)
    for build in (cnn, transformer):
        model, random = build(), np.random.default_rng(0)
        model.set_weights(
            [random.uniform(-0.5, 0.5, w.shape) + ("variance" in w.name) for w in model.weights]
        )
        stem = Path(sys.argv[1]) / f"{build.__name__}_{backend}"
        model.export(stem, verbose=False)
        if backend == "jax":
            x = random.standard_normal((2, *model.input_shape[1:]), dtype=np.float32)
            np.savez(f"{stem}.npz", x=x, y=np.asarray(model(x)))
            export_with_jax(model, x, stem)
