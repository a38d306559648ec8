"""Times what must not grow with the size of a variable or the square of a sequence."""

import subprocess
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from c_api import BIN, Arrays, Session, check
from runtime import SELECTION, in_litert, noise, race


def save(function: object, inputs: Arrays, tracked: object, folder: Path) -> Path:
    root = tf.Module()
    root.tracked = tracked
    specs = [tf.TensorSpec(array.shape, array.dtype, name) for name, array in inputs.items()]
    tf.saved_model.save(root, str(folder), tf.function(function).get_concrete_function(*specs))
    return folder


def write_a_row(scratch: Path) -> None:
    cache = tf.Variable(tf.zeros([16384, 1024]))

    def write(row: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        cache.scatter_nd_update(row[None, None], x[None])
        return tf.gather(cache, row)

    inputs = {"row": np.array(7, np.int32), "x": noise(1024)}
    with Session(save(write, inputs, cache, scratch / "row"), SELECTION) as session:
        call = session.bind(inputs)
        check(call())
        print(f"One row into a variable of 64 MB: {1e3 * race([call], 0.2)[0]:.2g} ms")


def load_constants(scratch: Path) -> None:
    def chain(x: tf.Tensor) -> tf.Tensor:
        y = tf.constant(noise(600, 600))
        for _ in range(40):
            y += tf.sin(y)
        return x @ y

    inputs = {"x": noise(1, 600)}
    folder = save(chain, inputs, [], scratch / "chain")
    start = time.perf_counter()
    with Session(folder, SELECTION) as session:
        session.run(inputs)
    seconds = time.perf_counter() - start
    print(f"40 steps of y + sin(y) on 360,000 constants, to the first result: {seconds:.2g} s")


def run_long_loops(scratch: Path) -> None:
    layers = [keras.Input((None, 16), 1, name="x"), keras.layers.LSTM(32, return_sequences=True)]
    keras.Sequential(layers).export(scratch / "lstm", verbose=False)
    words = ["--signature", "serving_default", "-o", str(scratch / "lstm.tflite")]
    subprocess.check_output([BIN / "lathe", "convert", scratch / "lstm", *words])
    for steps in (10, 100, 1000, 10000, 100000):
        call, _ = in_litert(scratch / "lstm.tflite", {"x": noise(1, steps, 16)}, 1)
        print(f"An LSTM on {steps:,} steps, in LiteRT: {1e3 * race([call], 0.5)[0]:.3g} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in (write_a_row, load_constants, run_long_loops):
            part(Path(temporary))
