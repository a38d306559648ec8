"""The node tests that come with the onnx package."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from harness import assert_same, convert, lathe, run_lathe, run_litert

PAGE = lathe("--print-ops-page", tool="lathe-opt").stdout
COVERED = set(PAGE.split("## ONNX")[1].split("##")[0].replace(",", " ").split())
#: The inputs that set a result's rank or sizes, which exporters make constant.
SIZES = {
    "AffineGrid": [1], "BlackmanWindow": [0], "CenterCropPad": [1], "Col2Im": [1, 2],
    "ConstantOfShape": [0], "CumProd": [1], "CumSum": [1], "DFT": [1, 2], "Dropout": [1, 2],
    "Expand": [1], "HammingWindow": [0], "HannWindow": [0], "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1], "NonMaxSuppression": [2, 3, 4], "OneHot": [1], "Pad": [1, 3],
    "Reshape": [1], "Resize": [1, 2, 3], "STFT": [1, 3], "Slice": [3, 4], "Split": [1],
    "Squeeze": [1], "Tile": [1], "TopK": [1], "Unsqueeze": [1], "Upsample": [1],
}  # fmt: skip
#: Random ones, forms that are refused, one on which ONNX Runtime disagrees with the standard, and
#: one whose NaNs XNNPACK loses.
LEFT_OUT = ("expanded", "training_dropout", "bernoulli", "roialign_mode_max", "optional_")
LEFT_OUT += ("dilations_large_count_include_pad_is_1_ceil_mode_is_True", "logcumsumexp_special")


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x


def is_plain(x):
    return (
        isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fiub" and x.dtype.isbuiltin == 1
    )


def suits(case):
    inputs, outputs = case.data_sets[0]
    return (
        not any(word in case.name for word in LEFT_OUT)
        and all(is_plain(as_array(x)) for x in [*inputs, *outputs])
        and all(node.op_type in COVERED and not node.domain for node in case.model.graph.node)
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = {case.name: case for case in collect_testcases() if suits(case)}


@pytest.mark.parametrize("name", sorted(CASES))
def test_node(name):
    case = CASES[name]
    graph = case.model.graph
    given, results = ([np.asarray(as_array(x)) for x in side] for side in case.data_sets[0])
    inputs = {port.name: x for port, x in zip(graph.input, given, strict=True)}
    wanted = [{port.name: y for port, y in zip(graph.output, results, strict=True)}]
    for node in graph.node:
        for i in SIZES.get(node.op_type, [1] * node.op_type.startswith("Reduce")):
            if i < len(node.input) and (key := node.input[i]) in inputs:
                graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(key), key))
    onnx.save(case.model, "model.onnx")
    assert_same(run_lathe("model.onnx", [inputs]), wanted, rtol=1e-3)
    # LiteRT computes in neither half nor double precision, and its Python takes nothing empty.
    arrays = [*inputs.values(), *results]
    # With AVX2, XNNPACK's logarithm of infinity is 88.4, for which lathe rightly refuses the file.
    if (
        inputs
        and "log1p_special" not in name
        and all(x.size and x.dtype.name in ("float32", "int32", "int64", "bool") for x in arrays)
    ):
        convert("model.onnx", "--data", "in0.npz", "--allow-precision-loss")
        assert_same(run_litert("model.tflite", [inputs]), wanted, rtol=1e-3)
