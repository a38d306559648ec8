"""Live models in the Python package."""

import sys

import pytest
import torch
from torch import nn

from harness import BIN, assert_same, run_litert
from torch_models import randn

sys.path.insert(0, str(BIN.parent / "python"))
import tensorlathe  # noqa: E402

X = randn(2, 8)


def test_a_module_with_a_dynamic_batch():
    model = nn.Sequential(nn.Linear(8, 4), nn.GELU()).eval()
    batch = ({0: torch.export.Dim.DYNAMIC},)
    report = tensorlathe.convert(model, "model.tflite", sample_inputs=X, dynamic_shapes=batch)
    assert report["verified"] and report["checked_against_pytorch"]
    x = randn(5, 8)
    assert_same(
        run_litert("model.tflite", [{"input": x.numpy()}]), [{"result0": model(x).detach()}]
    )


def test_a_program_is_quantized_from_tensors():
    program = torch.export.export(nn.Linear(8, 4), (X,))
    samples = (randn(2, 8, seed=seed) for seed in range(16))
    report = tensorlathe.convert(program, "model.tflite", quantize="int8", calibration=samples)
    assert report["verified"] and report["checked_against_pytorch"]
    assert tensorlathe.Session(program).run({"input": X})["result0"].shape == (2, 4)


def test_an_export_that_differs_from_the_module_is_caught(tmp_path):
    class Unfaithful(nn.Module):
        def forward(self, x):
            return x * (2 if torch.compiler.is_exporting() else 3)

    with pytest.raises(tensorlathe.MismatchError, match="beside PyTorch's own"):
        tensorlathe.convert(Unfaithful(), "model.tflite", sample_inputs=(torch.zeros(2, 8),))
    assert not list(tmp_path.iterdir())


def test_the_module_s_state_is_left_as_it_was():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2, 8))

        def forward(self, x):
            return self.total.add_(x) * 1

    model = Total()
    tensorlathe.convert(model, "model.tflite", sample_inputs={"x": X.numpy()})
    assert not model.total.any()
    assert_same(
        run_litert("model.tflite", [{"x": X.numpy()}] * 2), [{"result0": X}, {"result0": 2 * X}]
    )


def test_a_module_needs_samples():
    with pytest.raises(tensorlathe.UsageError, match="sample_inputs"):
        tensorlathe.convert(nn.ReLU(), "model.tflite")
