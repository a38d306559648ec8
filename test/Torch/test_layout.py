"""NCHW models end up with no transposes of their own."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from devices import run_on
from harness import assert_same, convert, operators, run_litert, xnnpack_partitions
from torch_models import as_runs, check, export, randn, run_pytorch

IMAGE = randn(1, 3, 16, 16)


class Around(nn.Module):
    def __init__(self, middle, channels=8):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.last = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(channels, 4, 3, padding=1)
        self.conv, self.dense, self.middle = nn.Conv2d(8, 8, 1), nn.Linear(8, 8), middle

    def forward(self, x):
        return self.last(self.middle(self, self.first(x - 0.5)))


def channel_norm(_, x):
    centred = x - x.mean(1, keepdim=True)
    return centred / (centred.pow(2).mean(1, keepdim=True) + 1e-6).sqrt()


MIDDLES = {
    "residual": Around(lambda m, x: F.relu(x + m.conv(F.relu(m.conv(x))))),
    "squeeze-excite": Around(lambda m, x: x * F.hardsigmoid(m.conv(F.adaptive_avg_pool2d(x, 1)))),
    "dense excite": Around(lambda m, x: x * m.dense(x.mean((2, 3))).sigmoid()[:, :, None, None]),
    "split": Around(lambda m, x: torch.cat([m.conv(x).chunk(2, 1)[1], x[:, 1:5]], 1)),
    "slice and pad": Around(lambda m, x: F.pad(x[:, :, 1:, :-2], (1, 0, 2, 1))),
    "group norm": Around(lambda m, x: F.silu(F.group_norm(x, 2, m.conv.bias, m.conv.bias))),
    "instance norm": Around(lambda m, x: F.instance_norm(x)),
    "channel norm": Around(channel_norm),
    "permuted dense": Around(lambda m, x: x + m.dense(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)),
    "tokens": Around(lambda m, x: m.dense(x.flatten(2).transpose(1, 2)).transpose(1, 2).view_as(x)),
    "resize": Around(lambda m, x: F.interpolate(F.max_pool2d(x, 3, 2, 1), scale_factor=2) + x),
    "cubic": Around(lambda m, x: F.interpolate(x, scale_factor=2, mode="bicubic")),
    "pixel shuffle": Around(lambda m, x: F.pixel_shuffle(x, 2), 2),
    "softmax": Around(lambda m, x: x.softmax(1) * x.amax(1, keepdim=True)),
}


@pytest.mark.parametrize("name", MIDDLES)
def test_only_the_ends_are_transposed(name):
    assert check(MIDDLES[name], [IMAGE])["TRANSPOSE"] == 2
    assert convert("model.pt2", "--io-layout", "nhwc")["verified"]
    assert not operators()["TRANSPOSE"]
    [wanted] = run_pytorch(MIDDLES[name], [[IMAGE]])
    got = run_litert("model.tflite", as_runs([[IMAGE.permute(0, 2, 3, 1)]]))
    assert_same(got, [{"result0": wanted["result0"].transpose(0, 2, 3, 1)}])


def test_with_any_batch_and_size():
    assert (
        check(MIDDLES["squeeze-excite"], [randn(2, 3, 8, 12)], [randn(3, 3, 14, 10)])["TRANSPOSE"]
        == 2
    )


def test_a_channel_shuffle_is_one_transpose():
    export(Around(lambda m, x: F.channel_shuffle(x, 2)), [IMAGE])
    convert("model.pt2", "--io-layout", "nhwc")
    assert operators()["TRANSPOSE"] == xnnpack_partitions() == 1


def test_what_is_no_image_keeps_its_layout():
    export(lambda mask: mask.softmax(-1), [randn(1, 2, 5, 7)])
    assert "found no input" in convert("model.pt2", "--io-layout", "nhwc")["warnings"][0]
    assert run_litert("model.tflite", as_runs([[randn(1, 2, 5, 7)]]))[0]["result0"].shape == (
        1,
        2,
        5,
        7,
    )


def test_a_transformer_stays_on_xnnpack():
    check(
        nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True),
        [randn(2, 9, 32)],
    )
    assert xnnpack_partitions() == 1


@pytest.mark.parametrize("name", ["squeeze-excite", "resize", "channel norm", "group norm"])
def test_on_the_gpu(name):
    export(MIDDLES[name], [IMAGE])
    convert("model.pt2")
    run = run_on("gpu", as_runs([[IMAGE]])[0])
    assert_same([run.outputs], run_pytorch(MIDDLES[name], [[IMAGE]]), rtol=2e-3)


@pytest.mark.parametrize(
    "mode", ["fp16", "dynamic", "weight-int8", "weight-int4", "int8", "int16x8"]
)
@pytest.mark.parametrize("target", [[], ["--to", "stablehlo"]])
def test_every_mode_and_target(mode, target):
    export(MIDDLES["squeeze-excite"], [IMAGE])
    np.savez("samples.npz", x_0=randn(16, 1, 3, 16, 16).numpy())
    flags = ["--quantize", mode, "--min-elements", 1, "--calibration", "samples.npz", *target]
    assert convert("model.pt2", *flags, output="out")["verified"]
