"""Converts .pt2 files beside litert-torch, and ONNX files beside onnx2tf, and times the results.

Each converter is a whole process. The written files then take turns in LiteRT, on one thread. A
file inputs_0.npz beside each model holds its inputs.
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from convert import LATHE, measure, median_cost
from inference import Arrays, Candidate, operator_names, race, speedup_of

LITERT_TORCH = """
import sys, litert_torch, torch
program = torch.export.load(sys.argv[1])
module = program.module()
module.training = False
litert_torch.convert(module, *program.example_inputs).export(sys.argv[2] + "/model_float32.tflite")
"""


def peer_command(model: Path, folder: Path, arguments: argparse.Namespace) -> list[str | Path]:
    if model.suffix == ".pt2":
        return [arguments.litert_torch, "-c", LITERT_TORCH, model, folder]
    # onnx2tf overwrites its input.
    for part in model.parent.glob(f"{model.name}*"):
        shutil.copy(part, folder)
    return [arguments.onnx2tf, "-m", "onnx2tf", "-i", folder / model.name, "-o", folder]


def load(path: Path, inputs: Arrays) -> Candidate:
    """Feeds by position, as the peers rename inputs, and onnx2tf moves their channels last."""
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), inputs.values(), strict=True):
        moved = array if tuple(port["shape"]) == array.shape else np.moveaxis(array, 1, -1)
        interpreter.set_tensor(port["index"], moved.astype(port["dtype"]))
    interpreter.invoke()
    names = operator_names(interpreter)
    return Candidate(interpreter, len(names) - names.count("DELEGATE"), names.count("DELEGATE"))


def compare(model: Path, scratch: Path, arguments: argparse.Namespace) -> tuple[str, list[float]]:
    """A row of the table, and the speed-ups of conversion and inference as far as the peer gets."""
    inputs = dict(np.load(model.parent / "inputs_0.npz"))
    ours = scratch / "ours.tflite"
    # Each peer is met on its own terms: onnx2tf takes images channels last.
    layout = "source" if model.suffix == ".pt2" else "nhwc"
    cost = median_cost([LATHE, "convert", model, "-o", ours, "--io-layout", layout], ours, 3)
    if not cost:
        raise SystemExit(f"lathe fails on {model}")
    peer = measure(peer_command(model, scratch, arguments), scratch)
    if not peer:
        return f"{cost.seconds:.2f} | fails" + " |" * 8, []
    faster = peer.seconds / cost.seconds
    row = f"{cost.seconds:.2f} | {peer.seconds:.1f} | {faster:.0f}x"
    try:
        theirs = load(scratch / f"{model.stem}_float32.tflite", inputs)
    except (RuntimeError, ValueError):
        return f"{row} | | | | does not run | | |", [faster]
    candidates = [load(ours, inputs), theirs]
    race(candidates, arguments.seconds)
    cell, speedup = speedup_of(*candidates)
    return " | ".join([row, *(each.cells() for each in candidates), cell]), [faster, speedup]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="model.pt2 and model.onnx files")
    parser.add_argument("--litert-torch", metavar="PYTHON", help="one that has it installed")
    parser.add_argument("--onnx2tf", metavar="PYTHON", help="the same")
    parser.add_argument("--seconds", type=float, default=2, help="how long to time each file")
    arguments = parser.parse_args()

    print("| Model | Converts in: s | Peer: s | Speed-up | Operators | Partitions | ms ", end="")
    print("| Peer: operators | partitions | ms | Speed-up (quartiles) |")
    print("|---" + "|--:" * 10 + "|")
    speedups: dict[tuple[str, str], list[float]] = {}
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            row, ratios = compare(model, Path(scratch), arguments)
        print(f"| {model.parent.name} | {row} |", flush=True)
        for kind, ratio in zip(("conversion", "inference"), ratios, strict=False):
            speedups.setdefault((model.suffix, kind), []).append(ratio)
    for (suffix, kind), ratios in speedups.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{suffix}, {kind}: geometric mean {mean:.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
