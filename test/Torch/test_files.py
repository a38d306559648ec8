"""What a .pt2 file holds, and PyTorch's other files."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # noqa: F401
from torch import nn

from harness import convert, lathe, run_lathe
from torch_models import as_runs, check, export, randn

X = randn(2, 64)


def refusal(path="model.pt2"):
    return lathe("convert", path, "-o", "out.tflite", status=1).stderr


def rewrite(suffix, change):
    with zipfile.ZipFile("model.pt2") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("model.pt2", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name.endswith(suffix) else content)


class Weights(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(64, 64), nn.Linear(64, 64)
        self.second.weight = self.first.weight
        self.turned = nn.Parameter(randn(3, 64).t())
        self.register_buffer("spaced", randn(4, 7)[1, 1::2])
        self.repeated = randn(1).expand(3)

    def forward(self, x):
        return self.second(self.first(x)) @ self.turned * self.spaced + self.repeated


def test_strided_and_tied_weights():
    check(Weights(), [X])
    assert Path("model.tflite").stat().st_size < 2 * 64 * 64 * 4


def test_names_are_the_signature_s():
    class Named(nn.Module):
        def forward(self, image, count, scale=None):
            return {
                "scores": image * count * scale,
                "none": None,
                "more": [image + 1, {"b": -image}],
            }

    torch.export.save(torch.export.export(Named(), (X, 3), {"scale": X * 2}), "model.pt2")
    [outputs] = run_lathe("model.pt2", [{"image": X.numpy(), "scale": X.numpy()}])
    assert list(outputs) == ["scores", "more_0", "more_1_b"]
    np.testing.assert_allclose(outputs["scores"], X * X * 3, rtol=1e-6)


def test_a_module_s_path_names_a_cut_and_a_weight():
    model = nn.Sequential(nn.Linear(64, 3), nn.Tanh())
    export(model, [X])
    [outputs] = run_lathe("model.pt2", as_runs([[X]]), "--outputs", "function.0")
    np.testing.assert_allclose(outputs["function.0"], model[0](X).detach(), atol=1e-5)
    lathe("grad", "model.pt2", "--of", "result0", "--wrt", "function.0.weight", "--check")


def test_all_blockers_are_listed_by_module():
    class Odd(nn.Module):
        def forward(self, x):
            torch.frexp(x)
            return torch.special.airy_ai(x).relu()

    model = nn.Sequential(nn.Sequential(Odd()), nn.Dropout())
    torch.export.save(torch.export.export(model, (X,)), "model.pt2")
    error = refusal()
    assert all(
        word in error for word in ("special_airy_ai", "'0.0/special_airy_ai'", "model.eval()")
    )
    assert "frexp" not in error


def test_a_norm_in_training_mode_is_a_warning():
    torch.export.save(torch.export.export(nn.BatchNorm1d(64), (X,)), "model.pt2")
    assert "training mode" in convert("model.pt2")["warnings"][0]


def test_pt2e_s_ops_become_integer_ops():
    ops = torch.ops.quantized_decomposed

    def rounded(x, scale, zero):
        grid = (scale, zero, -128, 127, torch.int8)
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *grid), *grid)

    class Quantized(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("weight", (randn(8, 3, 3, 3) * 30).to(torch.int8))
            self.register_buffer("scales", randn(8).abs() / 300 + 0.003)

        def forward(self, x):
            weight = ops.dequantize_per_channel(
                self.weight, self.scales, None, 0, -127, 127, torch.int8
            )
            y = nn.functional.conv2d(rounded(x, 0.03, 5), weight, self.scales, 2, 1)
            return rounded(y.relu(), 0.02, -128)

    written = check(Quantized(), [randn(1, 3, 8, 8)], atol=0.021)
    assert written["QUANTIZE"] == written["DEQUANTIZE"] == 1


@pytest.mark.parametrize(
    ("save", "kind"),
    [
        (lambda m, path: torch.jit.trace(m, X).save(path), "TorchScript"),
        (lambda m, path: torch.save(m.state_dict(), path), "state_dict"),
        (lambda m, path: torch.save(m, path, _use_new_zipfile_serialization=False), "state_dict"),
    ],
)
def test_other_files_get_the_lines_that_make_a_pt2(save, kind):
    save(nn.Linear(64, 2), "model.pt")
    error = refusal("model.pt")
    assert all(word in error for word in (kind, "torch.export.export(", "torch.export.save("))


def test_damaged_files_are_refused():
    export(nn.Linear(64, 2), [X])
    whole = Path("model.pt2").read_bytes()
    rewrite("nothing", None)
    assert json.loads(lathe("inspect", "model.pt2", "--json").stdout)["format"] == "PyTorch"
    for suffix, change, cause in [
        ("weight_0", lambda data: data[:-4], "cut short"),
        ("model.json", lambda data: data[:-9], "JSON is damaged"),
        ("model.json", lambda data: data.replace(b'"major": 8', b'"major": 9'), "version 9"),
        (
            "weights_config.json",
            lambda data: data.replace(b'pickle": false', b'pickle": true'),
            "never read",
        ),
    ]:
        Path("model.pt2").write_bytes(whole)
        rewrite(suffix, change)
        assert cause in refusal()
    Path("model.pt2").write_bytes(whole[: len(whole) // 2])
    assert "cut short" in refusal()
