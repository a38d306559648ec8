"""LiteRT and Micro must run whatever lathe quantizes, and get about what `lathe run` gets."""

import subprocess

import numpy as np
import pytest

from devices import run_on
from drawing import CASES, FloatDraw
from harness import BIN, assert_same, convert, run_lathe, run_litert
from trials import TRIALS, draw_what_tensorflow_runs

# One step of rounding, in which LiteRT's kernels may differ, changes these results entirely.
JUMPING = {"bucketize", "next_after"}
NAMES = [name for name in CASES if name not in JUMPING]
#: Integer kernels have limits on their scales, which ordinary numbers do not meet.
MAGNITUDES = [300, 0.002, 4]
CALIBRATED = ["--calibration", "samples.npz"]


def times(factor, x):
    return x * np.float32(factor) if x.dtype == "float32" else x


def with_other_users(function):
    """An input then keeps its whole range, which may differ from that of the op's result."""
    return lambda *inputs: (function(*inputs), [x + x for x in inputs if x.dtype == "float32"])


def draw_with_samples(name, trial, magnitude=1, **how):
    (run,), flags, _ = draw_what_tensorflow_runs(name, trial, 1, FloatDraw, **how)
    if not any(x.dtype == "float32" and x.any() for x in run.values()):
        pytest.skip("there is nothing to quantize")
    run = {key: np.asarray(times(magnitude, x)) for key, x in run.items()}
    np.savez("in.npz", **run)
    # Calibration needs two different samples.
    np.savez("samples.npz", **{key: np.stack([x, times(0.5, x)]) for key, x in run.items()})
    return [run], [*flags, "--data", "in.npz", "--min-sqnr", "0"]


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("name", NAMES)
def test_quantized_op(name, trial):
    runs, flags = draw_with_samples(name, trial)
    for mode in (["int8", *CALIBRATED], ["int16x8", *CALIBRATED], ["dynamic"]):
        assert convert("graph.pb", *flags, "--quantize", *mode)["verified"]
        wanted = run_lathe("model.tflite", runs)
        assert_same(run_litert("model.tflite", runs), wanted, rtol=0.05, atol=0.02)


@pytest.mark.parametrize("trial", TRIALS)
# A cell multiplies its huge state by the last step of a gate, which kernels may round either way.
@pytest.mark.parametrize("name", [name for name in NAMES if name != "recurrent_cells"])
def test_extreme_scales(name, trial):
    magnitude = MAGNITUDES[trial % 3]
    how = {"wrap": with_other_users} if trial % 2 == 0 else {}
    runs, flags = draw_with_samples(name, trial, magnitude, **how)
    for mode in ("int8", "int16x8"):
        asked = [*flags, "--quantize", mode, *CALIBRATED]
        assert convert("graph.pb", *asked, "--no-xnnpack")["verified"]
        assert convert("graph.pb", *asked)["verified"]
        command = [BIN / "lathe", "convert", "graph.pb", *asked, "--target", "micro", "-o", "micro"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=20)
        if done.returncode == 1 and "TensorFlow Lite Micro" in done.stderr:
            continue
        assert done.returncode == 0, done.stderr
        run = run_on("micro", runs[0], "micro")
        assert run.outputs, run.log
        assert_same(
            [run.outputs], run_lathe("micro", runs), rtol=0.05, atol=0.02 * min(magnitude, 1)
        )
