"""Converts a SavedModel that is larger than the heap may be, and runs each result in LiteRT.

The defaults make 4 GiB of weights, and need about 9 GB of disk and 10 GB of memory for the judges.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from large_process import convert_within

# The least SQNR against TensorFlow, in dB, that each mode must keep in LiteRT.
MODES = {"float": 90, "dynamic": 30, "weight-int4": 10}


def save_model(path: Path, layers: int, width: int, x: Any) -> Any:
    """A stack of residual dense layers. Returns TensorFlow's result for `x`."""
    random = np.random.default_rng(0)
    base = random.standard_normal((width, width), dtype=np.float32) / np.float32(width**0.5)
    root = tf.Module()
    # Each differs from the others, as equal weights would be stored once.
    root.weights = [tf.Variable(np.roll(base, 7 * layer)) for layer in range(layers)]
    root.biases = [tf.Variable(random.standard_normal(width, np.float32)) for _ in range(layers)]

    def model(x: Any) -> dict[str, Any]:
        y = tf.zeros_like(x)
        for weights, bias in zip(root.weights, root.biases, strict=True):
            y += tf.tanh((x + y / layers) @ weights + bias / 8)
        return {"y": y}

    function = tf.function(model, autograph=False).get_concrete_function(
        tf.TensorSpec(x.shape, name="x")
    )
    tf.saved_model.save(root, str(path), function)
    return model(tf.constant(x))["y"].numpy()


def sqnr_in_litert(path: Path, x: Any, wanted: Any) -> float:
    got = Interpreter(model_path=str(path)).get_signature_runner()(x=x)["y"]
    return float(10 * np.log10(np.sum(wanted**2) / np.sum((got - wanted) ** 2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=64)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--heap", type=int, default=1024, help="in MiB, as `ulimit -d` sets it")
    args = parser.parse_args()

    x = np.random.default_rng(1).standard_normal((1, args.width), dtype=np.float32)
    print("| Mode | Source | Written | CPU time | Peak memory | SQNR in LiteRT |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        model, output = Path(scratch) / "saved_model", Path(scratch) / "model.tflite"
        wanted = save_model(model, args.layers, args.width, x)
        source_bytes = sum(path.stat().st_size for path in model.glob("variables/*"))
        for mode, floor in MODES.items():
            flags = [] if mode == "float" else ["--quantize", mode]
            done = convert_within(f"--data={args.heap << 20}", model, output, *flags)
            sqnr = sqnr_in_litert(output, x, wanted)
            print(
                f"| {mode} | {source_bytes / 1e6:.0f} MB | {output.stat().st_size / 1e6:.0f} MB "
                f"| {done.cpu_seconds:.1f} s | {done.megabytes:.0f} MB | {sqnr:.1f} dB |",
                flush=True,
            )
            if not sqnr >= floor:
                sys.exit(f"{mode}: LiteRT's result is not within {floor} dB of TensorFlow's")
            output.unlink()


if __name__ == "__main__":
    main()
