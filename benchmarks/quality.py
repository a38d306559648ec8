"""Quantizes a model, and measures the file in LiteRT against the float one.

A model is a folder with saved_model/, perhaps calibration.npz, and the inputs to measure on:
test.npz, which may have labels, or else inputs_0.npz, inputs_1.npz and so on.
"""

import json
import subprocess
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from convert import LATHE, SIGNATURE

Array = np.ndarray[Any, Any]
Arrays = dict[str, Array]


@dataclass
class Quality:
    """Of the worst float output whose size is the float model's; percentages, dB and seconds."""

    sqnr: float
    agreement: float
    accuracy: float | None
    size: int
    seconds: float
    #: If the labels are those of a sequence.
    perplexity: float | None = None


def samples_of(path: Path) -> list[Arrays]:
    arrays = {name: array for name, array in np.load(path).items() if name != "labels"}
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def run(file: Path, inputs: list[Arrays]) -> Arrays:
    """Each output, with the rows of all runs."""
    runner = Interpreter(model_path=str(file), num_threads=2).get_signature_runner(SIGNATURE)
    runs = [runner(**sample) for sample in inputs]

    def rows(array: Array) -> Array:
        return array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)

    return {name: np.concatenate([rows(r[name]) for r in runs]) for name in runs[0]}


def perplexity(logits: Array, labels: Array) -> float:
    shifted = logits - logits.max(-1, keepdims=True)
    losses = np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(labels)), labels]
    return float(np.exp(losses.mean()))


def timed(command: list[str | Path]) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    return done, time.perf_counter() - start


@dataclass
class Subject:
    folder: Path
    scratch: Path

    @property
    def calibration(self) -> Path:
        return self.folder / "calibration.npz"

    @cached_property
    def inputs(self) -> list[Arrays]:
        if (test := self.folder / "test.npz").exists():
            return samples_of(test)
        return [dict(np.load(path)) for path in sorted(self.folder.glob("inputs_*.npz"))]

    @cached_property
    def labels(self) -> Array | None:
        test = self.folder / "test.npz"
        return np.load(test).get("labels") if test.exists() else None

    @cached_property
    def float_file(self) -> Path:
        file = self.scratch / "float.tflite"
        subprocess.run(self.command(file), check=True, capture_output=True)
        return file

    @cached_property
    def wanted(self) -> Arrays:
        return run(self.float_file, self.inputs)

    def command(self, file: Path, *flags: str | Path) -> list[str | Path]:
        model = self.folder / "saved_model"
        return [LATHE, "convert", model, "-o", file, "--signature", SIGNATURE, "--json", *flags]

    def measure(self, file: Path, seconds: float = 0) -> Quality:
        got = run(file, self.inputs)
        worst = Quality(np.nan, np.nan, None, file.stat().st_size, seconds)
        for name, wanted in self.wanted.items():
            if wanted.dtype.kind != "f" or wanted.shape != got[name].shape:
                continue
            noise = np.square(got[name] - wanted, dtype=np.float64).sum()
            sqnr = 10 * np.log10(np.square(wanted, dtype=np.float64).sum() / max(noise, 1e-30))
            if not sqnr >= worst.sqnr:
                tops = got[name].argmax(-1)
                worst.sqnr = float(sqnr)
                worst.agreement = 100 * float(np.mean(tops == wanted.argmax(-1)))
                if self.labels is not None:
                    worst.accuracy = 100 * float(np.mean(tops == self.labels.ravel()))
                if self.labels is not None and self.labels.ndim > 2:
                    worst.perplexity = perplexity(got[name], self.labels.ravel())
        return worst

    def quantize(self, *flags: str | Path) -> tuple[Quality, dict[str, Any]]:
        """Also gives what lathe reports of the quantization."""
        file = self.scratch / "quantized.tflite"
        done, seconds = timed(self.command(file, "--quantize", *flags))
        if done.returncode or not (report := json.loads(done.stdout))["verified"]:
            raise RuntimeError(f"{self.folder.name}, {flags}: {done.stderr or done.stdout}")
        return self.measure(file, seconds), report["quantization"]
