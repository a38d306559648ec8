"""Measures quantized files in LiteRT: every mode, or int8 beside the peers.

Give model folders, as quality.py describes them.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from quality import Quality, Subject, timed

MODES = ("fp16", "weight-int8", "weight-int4", "dynamic", "dynamic-int4", "int8", "int16x8")
SAMPLES = """
import pathlib, sys, numpy as np
arrays = dict(np.load(sys.argv[3]))
samples = [dict(zip(arrays, row)) for row in zip(*arrays.values())]
"""
TENSORFLOW = """
import tensorflow as tf
converter = tf.lite.TFLiteConverter.from_saved_model(sys.argv[1], ["serving_default"])
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: samples
converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
pathlib.Path(sys.argv[2]).write_bytes(converter.convert())
"""
LITERT_QUANTIZER = """
from litert_quantizer import quantizer, recipe
job = quantizer.Quantizer(sys.argv[1], recipe.static_wi8_ai8())
job.update_quantization_recipe(".*", "INPUT", algorithm_key="no_quantize")
job.update_quantization_recipe(".*", "OUTPUT", algorithm_key="no_quantize")
result = job.quantize(job.calibrate({"serving_default": samples}, num_threads=2))
pathlib.Path(sys.argv[2]).write_bytes(result.quantized_model)
"""


def brief(quality: Quality) -> str:
    accuracy = "" if quality.accuracy is None else f", {quality.accuracy:.1f}%"
    return ("runs" if np.isnan(quality.sqnr) else f"{quality.sqnr:.1f}") + accuracy


def every_mode(subjects: list[Subject]) -> None:
    print("| Model | float | " + " | ".join(MODES) + " |")
    print("|---" + "|--:" * (len(MODES) + 1) + "|")
    for subject in subjects:
        has_data = subject.calibration.exists()
        data: list[str | Path] = ["--calibration", subject.calibration] if has_data else []
        accuracy = subject.measure(subject.float_file).accuracy
        cells = ["" if accuracy is None else f"{accuracy:.1f}%"]
        for mode in MODES:
            applies = has_data or not mode.startswith("int")
            cells.append(brief(subject.quantize(mode, *data)[0]) if applies else "")
        print(f"| {subject.folder.name} | {' | '.join(cells)} |", flush=True)


def peer(subject: Subject, python: str | Path, script: str, model: Path) -> Quality | None:
    file = subject.scratch / "peer.tflite"
    done, seconds = timed([python, "-c", SAMPLES + script, model, file, subject.calibration])
    try:
        return None if done.returncode else subject.measure(file, seconds)
    except (RuntimeError, ValueError):
        return None


def beside_peers(subjects: list[Subject], quantizer_python: Path) -> None:
    print(
        "| Model | lathe: dB | MB | s | TensorFlow: dB | MB | s | litert-quantizer: dB | MB | s |"
    )
    print("|---" + "|--:" * 9 + "|")
    gains = []
    for subject in subjects:
        ours = subject.quantize("int8", "--integer-only", "--calibration", subject.calibration)[0]
        theirs = peer(subject, sys.executable, TENSORFLOW, subject.folder / "saved_model")
        other = peer(subject, quantizer_python, LITERT_QUANTIZER, subject.float_file)
        cells = [
            f"{q.sqnr:.1f} | {q.size / 1e6:.3g} | {q.seconds:.3g}" if q else "fails | | "
            for q in (ours, theirs, other)
        ]
        print(f"| {subject.folder.name} | {' | '.join(cells)} |", flush=True)
        if theirs:
            gains.append(ours.sqnr - theirs.sqnr)
    median = statistics.median(gains)
    print(f"\nGain over TensorFlow: median {median:.2f} dB, least {min(gains):.2f} dB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument(
        "--peers",
        type=Path,
        metavar="PYTHON",
        help="compare int8 with the peers; litert-quantizer is in this Python, as it pins LiteRT",
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        subjects = [Subject(folder, Path(scratch)) for folder in args.models]
        if args.peers:
            beside_peers(subjects, args.peers)
        else:
            every_mode(subjects)


if __name__ == "__main__":
    main()
