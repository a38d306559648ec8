"""LiteRT must load and run whatever lathe quantizes, and get about what `lathe run` gets."""

import numpy as np
import pytest

from drawing import CASES
from harness import assert_same, convert, run_lathe, run_litert
from trials import TRIALS, draw_what_tensorflow_runs

# One step of rounding, in which LiteRT's kernels may differ, changes these results entirely.
JUMPING = {"bucketize", "next_after"}


def halved(x):
    """Calibration needs two different samples."""
    return x / 2 if x.dtype == "float32" else x


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("name", [name for name in CASES if name not in JUMPING])
def test_quantized_op(name, trial):
    runs, flags, _ = draw_what_tensorflow_runs(name, trial, run_count=1)
    if not any(x.dtype == "float32" and x.any() for x in runs[0].values()):
        pytest.skip("there is nothing to quantize")
    np.savez("in.npz", **runs[0])
    np.savez("samples.npz", **{key: np.stack([x, halved(x)]) for key, x in runs[0].items()})
    calibrated = ["--calibration", "samples.npz"]
    for mode in (["int8", *calibrated], ["int16x8", *calibrated], ["dynamic"]):
        asked = "--quantize", *mode, "--min-sqnr", "0"
        assert convert("graph.pb", *flags, "--data", "in.npz", *asked)["verified"]
        wanted = run_lathe("model.tflite", runs)
        assert_same(run_litert("model.tflite", runs), wanted, rtol=0.05, atol=0.02)
