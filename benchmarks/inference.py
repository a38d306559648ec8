"""Times our .tflite beside that of TensorFlow's converter, in LiteRT on one thread.

Give SavedModel folders. Inputs are random, with dynamic sizes set by --size; a file inputs_0.npz
beside a folder is used instead if there is one.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

ROOT = Path(__file__).resolve().parents[1]
LATHE = Path(os.environ.get("LATHE_BIN", ROOT / "build/bin")) / "lathe"
SIGNATURE = "serving_default"
LEAST_ROUNDS = 15
ROUND_SECONDS = 0.01
WITH_XNNPACK = OpResolverType.AUTO
WITHOUT_XNNPACK = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
PEER = """
import pathlib, sys, tensorflow as tf
converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1], signature_keys=[sys.argv[3]])
pathlib.Path(sys.argv[2]).write_bytes(converter.convert())
"""

Arrays = dict[str, np.ndarray[Any, Any]]


def operator_names(interpreter: Interpreter) -> list[str]:
    return [op["op_name"] for op in interpreter._get_ops_details()]


def count_operators(path: Path) -> int:
    model = schema.Model.GetRootAs(path.read_bytes())
    return sum(model.Subgraphs(i).OperatorsLength() for i in range(model.SubgraphsLength()))


@dataclass
class Candidate:
    """A file that is loaded, fed and warm."""

    interpreter: Interpreter
    operators: int
    partitions: int
    seconds: list[float] = field(default_factory=list)

    @staticmethod
    def load(path: Path, inputs: Arrays, kernels: OpResolverType = WITH_XNNPACK) -> "Candidate":
        interpreter = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=kernels)
        ports = interpreter.get_signature_runner(SIGNATURE).get_input_details()
        for name, port in ports.items():
            if tuple(port["shape"]) != inputs[name].shape:
                interpreter.resize_tensor_input(port["index"], inputs[name].shape)
        interpreter.allocate_tensors()
        for name, port in ports.items():
            interpreter.set_tensor(port["index"], inputs[name])
        interpreter.invoke()
        partitions = operator_names(interpreter).count("DELEGATE")
        return Candidate(interpreter, count_operators(path), partitions)

    def time_round(self) -> None:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < ROUND_SECONDS or not calls:
            self.interpreter.invoke()
            calls += 1
        self.seconds.append(elapsed / calls)

    def cells(self) -> str:
        milliseconds = 1000 * statistics.median(self.seconds)
        return f"{self.operators} | {self.partitions} | {milliseconds:.3g}"


def race(candidates: list[Candidate], seconds: float) -> None:
    """Short turns, in an order that flips, spread the machine's drift over all."""
    end = time.perf_counter() + seconds * len(candidates)
    while len(candidates[0].seconds) < LEAST_ROUNDS or time.perf_counter() < end:
        candidates = candidates[::-1]
        for candidate in candidates:
            candidate.time_round()


def speedup_of(ours: Candidate, theirs: Candidate) -> tuple[str, float]:
    """The median over the rounds, as a cell with its quartiles and as a number."""
    ratios = [b / a for a, b in zip(ours.seconds, theirs.seconds, strict=True)]
    low, speedup, high = statistics.quantiles(ratios)
    return f"{speedup:.3f} ({low:.2f} to {high:.2f})", speedup


def convert(model: Path, output: Path, *flags: str) -> Path:
    command = [str(LATHE), "convert", str(model), "-o", str(output), "--signature", SIGNATURE]
    subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
    return output


def inputs_for(folder: Path, converted: Path, size: int) -> Arrays:
    if (recorded := folder.parent / "inputs_0.npz").exists():
        return dict(np.load(recorded))
    interpreter = Interpreter(str(converted), experimental_op_resolver_type=WITHOUT_XNNPACK)
    rng = np.random.default_rng(0)
    inputs = {}
    for name, port in interpreter.get_signature_runner(SIGNATURE).get_input_details().items():
        batch, *rest = [*port["shape_signature"]] or [None]
        shape = [] if batch is None else [abs(batch), *(size if n < 0 else n for n in rest)]
        inputs[name] = np.asarray(2 * rng.random(shape)).astype(port["dtype"])
    return inputs


def compare(folder: Path, scratch: Path, size: int, seconds: float) -> tuple[str, float | None]:
    """A row of the table, and how many times as fast ours is if both convert."""
    ours, theirs = convert(folder, scratch / "ours.tflite"), scratch / "theirs.tflite"
    peer = subprocess.run(
        [sys.executable, "-c", PEER, folder, theirs, SIGNATURE], capture_output=True
    )
    inputs = inputs_for(folder, ours, size)
    candidates = [
        Candidate.load(path, inputs) for path in [ours, theirs][: 1 if peer.returncode else 2]
    ]
    race(candidates, seconds)
    if peer.returncode:
        return f"{candidates[0].cells()} | fails | | | ", None
    cell, speedup = speedup_of(*candidates)
    return " | ".join([*(candidate.cells() for candidate in candidates), cell]), speedup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="SavedModel folders")
    parser.add_argument("--size", type=int, default=64, help="dynamic sizes but the batch's")
    parser.add_argument("--seconds", type=float, default=3, help="how long to time each file")
    arguments = parser.parse_args()

    print("| Model | Ours: operators | partitions | ms ", end="")
    print("| TensorFlow's: operators | partitions | ms | Speedup (quartiles) |")
    print("|---" * 8 + "|")
    speedups = []
    for folder in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            row, speedup = compare(folder, Path(scratch), arguments.size, arguments.seconds)
        name = folder.parent.name if folder.name == "saved_model" else folder.name
        print(f"| {name} | {row} |", flush=True)
        speedups += [speedup] if speedup else []
    if speedups:
        print(f"\nGeometric mean of the speedups: {statistics.geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
