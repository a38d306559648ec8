"""Models that ONNX Runtime's tools have quantized keep their scales and their size."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as tools

from harness import assert_same, convert, normal, operators, read_tflite, run_lathe, run_litert
from onnx_models import parse, run_runtime

RUNS = [{"x": normal(1, 8, 12, 12, seed=seed)} for seed in range(8)]


class Samples(tools.CalibrationDataReader):
    def __init__(self):
        self.rest = iter(RUNS)

    def get_next(self):
        return next(self.rest, None)


@pytest.fixture(autouse=True)
def float_model(in_scratch_folder):
    model = parse(
        """g (float[1, 8, 12, 12] x) => (float[1, 64] y) {
          a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, k, v)
          b = Relu(a)
          c = Conv<pads = [1, 1, 1, 1], group = 32>(b, d, v)
          e = Add(b, c)
          f = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(e)
          h = Flatten(f)
          y = MatMul(h, w)
        }""",
        k=normal(32, 8, 3, 3) / 8,
        d=normal(32, 1, 3, 3) / 3,
        v=normal(32) / 4,
        w=normal(288, 64) / 16,
    )
    onnx.save(model, "float.onnx")


def check_quantized():
    wanted = run_runtime("model.onnx", RUNS)
    assert_same(run_lathe("model.onnx", RUNS), wanted, rtol=0.02)
    report = convert("model.onnx")
    assert report["verified"]
    assert report["bytes"] < Path("float.onnx").stat().st_size * 0.45
    assert_same(run_litert("model.tflite", RUNS), wanted, rtol=0.03)


@pytest.mark.parametrize("form", [tools.QuantFormat.QDQ, tools.QuantFormat.QOperator])
@pytest.mark.parametrize("activations", [tools.QuantType.QInt8, tools.QuantType.QUInt8])
@pytest.mark.parametrize("per_channel", [False, True])
def test_static_quantization_becomes_integer_ops(form, activations, per_channel):
    options = {"activation_type": activations, "per_channel": per_channel, "reduce_range": True}
    tools.quantize_static("float.onnx", "model.onnx", Samples(), form, **options)
    check_quantized()
    assert operators()["DEQUANTIZE"] == operators()["QUANTIZE"] == 1
    [scale] = [x for x in onnx.load("model.onnx").graph.initializer if x.name == "x_scale"]
    tensors = read_tflite().subgraphs[0].tensors
    scales = [t.quantization.scale for t in tensors if t.quantization]
    assert any(np.array_equal(s, [onnx.numpy_helper.to_array(scale)]) for s in scales)


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_quantization(per_channel):
    options = {"per_channel": per_channel, "reduce_range": True}
    tools.quantize_dynamic(
        "float.onnx", "model.onnx", weight_type=tools.QuantType.QUInt8, **options
    )
    check_quantized()
