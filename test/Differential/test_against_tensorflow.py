"""Holds `lathe run`, a Session, and LiteRT on the converted file against TensorFlow."""

import pytest

from drawing import CASES
from harness import assert_same, convert, run_lathe, run_litert, run_session
from trials import TRIALS, draw_what_tensorflow_runs, has_wide_floats, tolerance_for


@pytest.mark.parametrize("trial", TRIALS)
@pytest.mark.parametrize("name", CASES)
def test_op(name, trial):
    runs, flags, wanted = draw_what_tensorflow_runs(name, trial)
    assert_same(run_lathe("graph.pb", runs, *flags), wanted, **tolerance_for(runs))
    assert_same(run_session("graph.pb", runs, *flags), wanted, **tolerance_for(runs))
    flags += ["--allow-precision-loss"] * has_wide_floats(runs)
    assert convert("graph.pb", *flags, "--data", "in0.npz", "--data", "in1.npz")["verified"]
    assert_same(run_litert("model.tflite", runs), wanted, **tolerance_for(runs))
