"""Holds `lathe run`, and LiteRT on the converted file, against TensorFlow on drawn trials.

LATHE_TRIALS is the number of trials for each case, and LATHE_SEED is the number of the first.
"""

import os
import zlib

import pytest
import tensorflow as tf

import array_cases  # noqa: F401
import layer_cases  # noqa: F401
import math_cases  # noqa: F401
from drawing import CASES, Draw
from harness import as_runs, assert_same, convert, freeze, run_lathe, run_litert

FIRST = int(os.environ.get("LATHE_SEED", "0"))
TRIALS = range(FIRST, FIRST + int(os.environ.get("LATHE_TRIALS", "2")))
NO_KERNEL = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, TypeError)


def draw_what_tensorflow_runs(name, trial):
    """TensorFlow lacks kernels for some dtypes and ranks, and those are drawn again."""
    for attempt in range(20):
        seed = [zlib.crc32(name.encode()), trial, attempt]
        (function, *first), (_, *second) = (CASES[name](Draw(seed, run)) for run in range(2))
        runs = as_runs(first, second)
        try:
            return runs, *freeze(function, runs)
        except NO_KERNEL as error:
            refusal = error
    raise refusal


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("name", CASES)
def test_op(name, trial):
    runs, flags, wanted = draw_what_tensorflow_runs(name, trial)
    print(*({key: (x.dtype.name, x.shape) for key, x in run.items()} for run in runs))
    # TensorFlow rounds to float16 after each step of a sum or a formula; we round once.
    is_narrow = any(x.dtype == "float16" for x in runs[0].values())
    tolerance = {"rtol": 1e-2, "atol": 1e-2} if is_narrow else {}
    assert_same(run_lathe("graph.pb", runs, *flags), wanted, **tolerance)
    assert convert("graph.pb", *flags, "--data", "in0.npz", "--data", "in1.npz")["verified"]
    assert_same(run_litert("model.tflite", runs), wanted, **tolerance)
