"""Times transformer encoders in LiteRT, as written with --weights-first and by default."""

import argparse
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from inference import WITHOUT_XNNPACK, Arrays, Candidate, convert, race, speedup_of

# Tokens, width and blocks. The weights are larger than the cache in each.
SIZES = [(32, 768, 2), (64, 768, 2), (96, 768, 2), (128, 512, 4), (128, 768, 2), (128, 2048, 1)]


def save_encoder(folder: Path, tokens: int, width: int, blocks: int) -> None:
    x = source = keras.Input((tokens, width), batch_size=1)
    for _ in range(blocks):
        attended = keras.layers.MultiHeadAttention(width // 64, 64, bias_initializer="normal")(x, x)
        x = keras.layers.LayerNormalization()(x + attended)
        hidden = keras.layers.Dense(4 * width, "gelu", bias_initializer="normal")(x)
        x = keras.layers.LayerNormalization()(
            x + keras.layers.Dense(width, bias_initializer="normal")(hidden)
        )
    spec = tf.TensorSpec(source.shape, name="x")
    keras.Model(source, x).export(str(folder), input_signature=[spec], verbose=False)


def private_megabytes() -> float:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields["RssAnon"].split()[0]) * 1024 / 1e6


def start(path: Path, inputs: Arrays) -> tuple[Candidate, str]:
    """With the cells for its time to the first result, and the private memory that it took."""
    memory, began = private_megabytes(), time.perf_counter()
    candidate = Candidate.load(path, inputs)
    seconds = time.perf_counter() - began
    return candidate, f"{1000 * seconds:.0f} | {private_megabytes() - memory:.0f}"


def compare(scratch: Path, tokens: int, width: int, blocks: int, seconds: float) -> str:
    model = scratch / "saved_model"
    save_encoder(model, tokens, width, blocks)
    files = [
        convert(model, scratch / "first.tflite", "--weights-first"),
        convert(model, scratch / "last.tflite"),
    ]
    inputs = {"x": np.random.default_rng(0).standard_normal((1, tokens, width), np.float32)}
    candidates, starts = zip(*(start(path, inputs) for path in files), strict=True)
    race(list(candidates), seconds)
    plain = [Candidate.load(path, inputs, WITHOUT_XNNPACK) for path in files]
    for candidate in plain:
        candidate.time_round()
    without = plain[1].seconds[0] / plain[0].seconds[0]
    return " | ".join([speedup_of(*candidates)[0], *starts, f"{without:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="how long to time each file")
    seconds = parser.parse_args().seconds
    print("| Tokens | Width | Blocks | Speedup (quartiles) | Start: ms | MB ", end="")
    print("| By default: ms | MB | Speedup with XNNPACK off |")
    print("|--:" * 9 + "|")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            row = compare(Path(scratch), *size, seconds)
        print("|", " | ".join(map(str, size)), "|", row, "|", flush=True)


if __name__ == "__main__":
    main()
