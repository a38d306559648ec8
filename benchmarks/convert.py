"""Times `lathe convert` beside TensorFlow's converter, each as a whole process.

Give SavedModel folders, or none to use freshly built Keras applications.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LATHE = Path(os.environ.get("LATHE_BIN", ROOT / "build/bin")) / "lathe"
SIGNATURE = "serving_default"
RUNNERS = ("litert", "builtin")
APPLICATIONS = ("MobileNetV2", "MobileNetV3Small", "EfficientNetV2B0", "ResNet50")

EXPORT = """
import sys, keras
model = getattr(keras.applications, sys.argv[1])(weights=None, input_shape=(224, 224, 3))
model.export(sys.argv[2], verbose=False)
"""
PEER = """
import pathlib, sys, time, tensorflow as tf
from_saved_model = tf.lite.TFLiteConverter.from_saved_model
start = time.perf_counter()
converter = from_saved_model(sys.argv[1], signature_keys=[sys.argv[3]])
pathlib.Path(sys.argv[2]).write_bytes(converter.convert())
pathlib.Path(sys.argv[2] + ".seconds").write_text(str(time.perf_counter() - start))
"""


@dataclass(order=True)
class Cost:
    seconds: float
    megabytes: float


def measure(command: list[str | Path], scratch: Path) -> Cost | None:
    """None if the command fails. Memory is the peak resident set, mapped files included."""
    record = scratch / "memory"
    start = time.perf_counter()
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", "-o", record, *command], capture_output=True
    )
    seconds = time.perf_counter() - start
    return None if done.returncode else Cost(seconds, int(record.read_text()) * 1024 / 1e6)


def median_cost(command: list[str | Path], output: Path, runs: int) -> Cost | None:
    costs = []
    for _ in range(runs):
        output.unlink(missing_ok=True)
        if not (cost := measure(command, output.parent)):
            return None
        costs.append(cost)
    return sorted(costs)[runs // 2]


def export_applications(folder: Path) -> list[Path]:
    for name in APPLICATIONS:
        command: list[str | Path] = [sys.executable, "-c", EXPORT, name, folder / name]
        subprocess.run(command, check=True, capture_output=True)
    return [folder / name for name in APPLICATIONS]


def cells(cost: Cost | None) -> str:
    return f"{cost.seconds:.3g} s | {cost.megabytes:.0f} MB" if cost else "fails | "


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=5, help="runs of lathe; the median counts")
    parser.add_argument("--peer-runs", type=int, default=1, help="the same for TensorFlow")
    args = parser.parse_args()

    print("| Model | lathe, in LiteRT | Peak memory | `builtin` | Peak memory ", end="")
    print("| TensorFlow | Peak memory | Once imported |")
    print("|---" + "|--:" * 7 + "|")
    ratios: list[list[float]] = []
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "model.tflite"
        for model in args.models or export_applications(Path(scratch)):
            command: list[str | Path] = [LATHE, "convert", model, "-o", output]
            command += ["--signature", SIGNATURE, "--verify-with"]
            ours = [median_cost([*command, runner], output, args.runs) for runner in RUNNERS]
            peer = median_cost(
                [sys.executable, "-c", PEER, model, output, SIGNATURE], output, args.peer_runs
            )
            imported = float(Path(f"{output}.seconds").read_text()) if peer else 0
            if peer and all(ours):
                times = (peer.seconds, imported)
                ratios.append([t / cost.seconds for cost in ours if cost for t in times])
            name = model.parent.name if model.name == "saved_model" else model.name
            row = [name, *map(cells, [*ours, peer]), f"{imported:.3g} s" if peer else ""]
            print("|", " | ".join(row), "|", flush=True)
    if not ratios:
        sys.exit("no model converted in both")
    print("\n| Judge | TensorFlow's time | Speed-up: geometric mean | least |\n|---|---|--:|--:|")
    kinds = itertools.product(RUNNERS, ("whole", "once imported"))
    for (runner, kind), column in zip(kinds, zip(*ratios, strict=True), strict=True):
        mean = statistics.geometric_mean(column)
        print(f"| `{runner}` | {kind} | {mean:.0f} | {min(column):.1f} |")


if __name__ == "__main__":
    main()
