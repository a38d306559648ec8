"""Uses an installed package on the files beside this one. See scripts/check-package."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import tensorlathe

os.chdir(Path(__file__).parent)


def lathe(*words):
    script = Path(sys.executable).with_name("lathe")
    return json.loads(subprocess.check_output([sys.executable, script, *words, "--json"]))


for model, data in [
    ("saved_model", "samples.npz"),
    ("cnn.onnx", "cnn.npz"),
    ("cnn.pt2", "cnn.npz"),
]:
    report = lathe(
        "convert", model, "-o", "int8.tflite", "--quantize", "int8", "--calibration", data
    )
    assert report["verified"] and report["verified_with"] == "litert", report

assert lathe("convert", "cnn.pt2", "-o", "cnn.jax")["verified"]
assert lathe("convert", "cnn.jax", "-o", "cnn.tflite")["verified"]
assert lathe("convert", "llama", "-o", "llama.litertlm", "--quantize", "dynamic")["verified"]

report = lathe(
    "convert",
    "cnn.pt2",
    "-o",
    "cnn.tflite",
    "--io-layout",
    "nhwc",
    "--quantize",
    "dynamic",
    "--min-elements",
    "1",
    "--eval",
    "report.png",
)
assert report["quantization"]["measured_samples"] == 1
assert lathe("bench", "cnn.pt2", "--runs", "1")["clusters_compiled"] > 0

images = np.load("samples.npz")["image"]
tensorlathe.convert("saved_model", "int8.tflite", quantize="int8", calibration=iter(images))
a, b = (
    tensorlathe.Session(f).run({"image": images})["logits"] for f in ("saved_model", "int8.tflite")
)
assert np.mean(a.argmax(1) == b.argmax(1)) > 0.98

try:
    tensorlathe.inspect("samples.npz")
except tensorlathe.Error as error:
    assert "samples.npz" in str(error)
else:
    raise AssertionError("an .npz was taken for a model")
