"""benchmarks/large_*.py at a small scale: the heap and the stack do not follow the model's size."""

from pathlib import Path

import numpy as np
import pytest
from large_graphs import FORMS, WIDTH, write_graph
from large_model import MODES, save_model, sqnr_in_litert
from large_process import convert_within

from harness import IS_SANITIZED, assert_same, normal, run_lathe, run_litert

pytestmark = pytest.mark.skipif(
    IS_SANITIZED, reason="ASan needs more heap and stack than these limits allow"
)


def test_weights_that_exceed_the_heap_even_at_4_bits():
    x = normal(1, 512)
    wanted = save_model(Path("model"), 192, 512, x)
    for mode, floor in MODES.items():
        flags = ["--threads", "1"] + ([] if mode == "float" else ["--quantize", mode])
        convert_within(f"--data={32 << 20}", Path("model"), Path(f"{mode}.tflite"), *flags)
        assert sqnr_in_litert(Path(f"{mode}.tflite"), x, wanted) > floor


@pytest.mark.parametrize("form", FORMS)
def test_a_large_graph_on_a_small_stack(form):
    write_graph(form, 3000, Path("graph.pb"))
    np.savez("calibration.npz", n0=normal(2, 1, WIDTH))
    limit, runs = f"--stack={512 << 10}", [{"n0": normal(1, WIDTH)}]
    convert_within(limit, Path("graph.pb"), Path("float.tflite"))
    assert_same(run_litert("float.tflite", runs), run_lathe("graph.pb", runs))
    int8 = ["--quantize", "int8", "--calibration", "calibration.npz"]
    convert_within(limit, Path("graph.pb"), Path("int8.tflite"), *int8)
