"""The default file must be right on LiteRT's GPU accelerator, whichever ops that takes."""

import numpy as np
import pytest
import tensorflow as tf

from devices import run_on
from drawing import CASES, FloatDraw
from harness import assert_same, convert, normal
from trials import TRIALS, draw_what_tensorflow_runs


def surrounded(offset):
    """An offset fills the spare channels, and dense layers show what the op leaves in them."""

    def wrap(function):
        def layers(*inputs):
            inputs = [x + offset if offset and x.dtype == "float32" else x for x in inputs]
            results = [tf.convert_to_tensor(y) for y in tf.nest.flatten(function(*inputs))]
            rows = [y for y in results if y.dtype == "float32" and 1 < (y.shape.rank or 0) < 5]
            return results, [y @ normal(y.shape[-1], 2) for y in rows if y.shape[-1]]

        return layers

    return wrap


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("name", CASES)
def test_op_on_the_gpu(name, trial):
    wrap = surrounded([0, -5, 5][trial % 3])
    runs, flags, wanted = draw_what_tensorflow_runs(name, trial, 1, FloatDraw, wrap)
    arrays = [np.asarray(x) for x in (*runs[0].values(), *wanted[0].values())]
    if any(
        x.dtype not in ("float32", "int32", "bool") or not np.isfinite(x).all() or not x.size
        for x in arrays
    ):
        pytest.skip("the GPU is only for finite float32, int32 and bools")
    np.savez("in.npz", **runs[0])
    convert("graph.pb", *flags, "--data", "in.npz", "--allow-precision-loss")
    run = run_on("gpu", runs[0])
    if "Failed to modify graph" in run.log:
        pytest.skip("the GPU refuses sizes that depend on data")
    assert run.outputs, run.log
    assert_same([run.outputs], wanted, rtol=1e-3, atol=1e-4)
