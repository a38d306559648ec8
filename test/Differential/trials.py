"""LATHE_TRIALS is the number of trials for each case, and LATHE_SEED is the number of the first."""

import os
import zlib

import tensorflow as tf

import array_cases  # noqa: F401
import layer_cases  # noqa: F401
import math_cases  # noqa: F401
from drawing import CASES, Draw
from harness import as_runs
from tf_harness import freeze

FIRST = int(os.environ.get("LATHE_SEED", "0"))
TRIALS = range(FIRST, FIRST + int(os.environ.get("LATHE_TRIALS", "2")))
NO_KERNEL = (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError, TypeError)


def draw_what_tensorflow_runs(name, trial, run_count=2, draw=Draw, wrap=lambda function: function):
    """Writes graph.pb. TensorFlow lacks kernels for some dtypes and ranks, so it may retry."""
    for attempt in range(20):
        seed = [zlib.crc32(name.encode()), trial, attempt]
        draws = [CASES[name](draw(seed, run)) for run in range(run_count)]
        runs = as_runs(*(inputs for _, *inputs in draws))
        try:
            flags, wanted = freeze(wrap(draws[0][0]), runs)
        except NO_KERNEL as error:
            refusal = error
            continue
        print(*({key: (x.dtype.name, x.shape) for key, x in run.items()} for run in runs))
        return runs, flags, wanted
    raise refusal


def has_wide_floats(runs):
    return any(x.dtype in ("float64", "complex128") for x in runs[0].values())


def tolerance_for(runs):
    """TensorFlow rounds to float16 after each step of a sum or a formula; we round once."""
    is_narrow = any(x.dtype == "float16" for x in runs[0].values())
    return {"rtol": 1e-2, "atol": 1e-2} if is_narrow else {}
