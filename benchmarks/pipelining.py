"""Times a recommender's loop with and without --pipeline-embeddings, in `lathe bench`.

Each step looks up a bag of rows for each example, and runs a small network on their sums. In
training it then updates those rows.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

LATHE = (
    Path(os.environ.get("LATHE_BIN", Path(__file__).resolve().parents[1] / "build/bin")) / "lathe"
)
ROWS, WIDTH = 1 << 21, 32
BATCH, BAG, HIDDEN = 256, 32, 256
LOOPS = ("scoring", "training")
STEPS = 1000
RANDOM = np.random.default_rng(0)


def weights(*shape: int) -> tf.Variable:
    return tf.Variable(RANDOM.standard_normal(shape, np.float32) / shape[-1])


def save_model(folder: Path) -> None:
    root = tf.Module()
    root.table = weights(ROWS, WIDTH)
    root.layers = [weights(WIDTH, HIDDEN), weights(HIDDEN, HIDDEN), weights(HIDDEN, WIDTH)]

    def loop(ids: tf.Tensor, trains: bool) -> dict[str, tf.Tensor]:
        def step(i: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            bags = tf.gather(ids, i)
            x = tf.reduce_sum(tf.gather(root.table, bags), 1)
            for layer in root.layers:
                x = tf.nn.relu(x @ layer)
            if trains:
                change = tf.broadcast_to(0.01 * x[:, None], [BATCH, BAG, WIDTH])
                root.table.scatter_sub(tf.IndexedSlices(change, bags))
            return i + 1, total + tf.reduce_sum(x)

        return {"total": tf.while_loop(lambda i, _: i < tf.shape(ids)[0], step, (0, 0.0))[1]}

    spec = tf.TensorSpec([None, BATCH, BAG], tf.int32, "ids")
    traced = tf.function(loop, autograph=False)
    signatures = {key: traced.get_concrete_function(spec, key == "training") for key in LOOPS}
    tf.saved_model.save(root, str(folder), signatures)


def seconds(model: Path, data: Path, signature: str, threads: int, *flags: str) -> float:
    command = [str(LATHE), "bench", str(model), "--signature", signature, "--data", str(data)]
    command += ["--threads", str(threads), "--runs", "1", "--json", *flags]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    assert "not pipelined" not in done.stderr, done.stderr
    return float(json.loads(done.stdout)["median_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        model, data = Path(scratch) / "saved_model", Path(scratch) / "ids.npz"
        save_model(model)
        print(f"A table of {ROWS * WIDTH * 4 / 1e6:.0f} MB; milliseconds a step.\n")
        print("| Loop | Threads | Plain | Pipelined | Gain |\n|---|--:|--:|--:|--:|")
        np.savez(data, ids=RANDOM.integers(0, ROWS, (STEPS, BATCH, BAG), np.int32))
        for signature in LOOPS:
            for threads in (1, 2):
                pairs = [
                    [
                        seconds(model, data, signature, threads, *flags)
                        for flags in ([], ["--pipeline-embeddings"])
                    ]
                    for _ in range(rounds)
                ]
                plain, pipelined = (
                    1000 * statistics.median(times) / STEPS for times in zip(*pairs, strict=True)
                )
                cells = f"{plain:.3g} | {pipelined:.3g} | {plain / pipelined:.2f}x"
                print(f"| {signature} | {threads} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
