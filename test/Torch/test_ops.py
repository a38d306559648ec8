"""Ops as they are exported, and as Core ATen has them."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from torch_models import check, randn

X = randn(2, 4, 7, 6)
M = randn(5, 6)
IDS = torch.tensor([3, 0, 3, 1])
WHOLE = (M * 5).int()


def each(*functions):
    return lambda *x: [function(*x) for function in functions]


def layers(*modules):
    class All(nn.ModuleList):
        def forward(self, x):
            return [module(x) for module in self]

    return All(modules)


torch.manual_seed(0)
CASES = {
    "promotion": (
        lambda i, x: [
            i / 2,
            i + 1.5,
            i * x,
            i > x,
            i > 0.5,
            i.byte() + 250,
            i // -3,
            i % -3,
            (i > 0) + (x > 0),
            i.sum(),
            i**2,
        ],
        WHOLE,
        M,
    ),
    "functions": (
        each(
            torch.erf,
            torch.sinc,
            torch.trunc,
            torch.sign,
            torch.exp2,
            torch.atan,
            torch.signbit,
            lambda x: x.round(decimals=1),
        ),
        M * 3,
    ),
    "special": (
        lambda x: [
            torch.polygamma(2, x * 6),
            torch.lgamma(x.abs()),
            torch.hypot(x, x * 2),
            torch.logaddexp(x, -x),
        ],
        M,
    ),
    "not a number": (
        lambda x: [
            torch.nan_to_num(x.log(), 2.0),
            x.log().nansum(0),
            torch.fmax(x.log(), x),
            x.log().isnan(),
        ],
        M,
    ),
    "activations": (
        each(
            F.gelu,
            F.silu,
            F.mish,
            F.hardswish,
            F.hardsigmoid,
            F.selu,
            F.celu,
            F.softplus,
            F.glu,
            F.logsigmoid,
            F.softshrink,
        ),
        M * 4,
    ),
    "reductions": (
        lambda x: [
            x.var(1),
            x.std(),
            *x.max(0),
            x.amin((0, 1)),
            x.logsumexp(1),
            x.norm(p=3, dim=0),
            x.prod(1),
            (x > 0).all(1),
        ],
        M,
    ),
    "running": (
        lambda x: [
            x.cumsum(0),
            x.cumprod(1),
            *x.cummax(1),
            x.logcumsumexp(0),
            x.diff(),
            torch.trapezoid(x),
        ],
        M,
    ),
    "order": (
        lambda x, i: [
            *x.sort(0),
            *x.topk(2, largest=False),
            *x.median(1),
            x.quantile(0.3, 1),
            i.mode().values,
            torch.bucketize(x, x[0].sort().values),
        ],
        M,
        WHOLE,
    ),
    "views": (
        lambda x: [
            x.unfold(2, 3, 2),
            x.diagonal(1, 2, 3),
            x.movedim(1, 3),
            x[..., 1::2, -1],
            x.chunk(3, 2),
            x.as_strided((3, 2), (5, 1), 2),
        ],
        X,
    ),
    "joins": (
        lambda x: [
            x.roll((1, -2), (0, 1)),
            x.rot90(),
            x.repeat(2, 1, 2),
            x.repeat_interleave(2, 1),
            x.triu(1),
            x[0].diag_embed(1),
            torch.block_diag(x, x),
        ],
        M,
    ),
    "pads": (
        lambda x: [
            F.pad(x, (2, -1, 1, 3), mode)
            for mode in ("constant", "reflect", "replicate", "circular")
        ],
        X,
    ),
    "indexing": (
        lambda x, i: [
            x[:, i],
            x[i % 2, :, i],
            x[:, i[:, None], i - 4],
            x.index_select(3, i),
            x.gather(1, i.view(1, 4, 1, 1).expand(2, 4, 3, 2)),
        ],
        X,
        IDS,
    ),
    "scatters": (
        lambda x, i: [
            x.index_add(0, i, x[:4], alpha=2),
            x.index_fill(1, i, -1),
            x.scatter_reduce(0, i[:, None].expand(4, 6), x, "mean", include_self=False),
            x.index_put((i, i), x[0, :4], accumulate=True),
            x.masked_scatter(x > 0, x * 3),
        ],
        M,
        IDS,
    ),
    "products": (
        lambda x: [
            x @ x[0],
            torch.einsum("ij,kj,kl->il", x, x, x),
            torch.tensordot(x, x, ([0], [0])),
            torch.kron(x, x[:2]),
            torch.cdist(x, x + 1),
        ],
        M,
    ),
    "convolutions": (
        layers(
            nn.Conv2d(4, 6, 3, 2, 1),
            nn.Conv2d(4, 8, (2, 3), padding="same", dilation=2, groups=4),
            nn.Conv2d(4, 6, 3, padding=1, groups=2, padding_mode="reflect"),
            nn.ConvTranspose2d(4, 3, 3, 2, 1, output_padding=1),
            nn.ConvTranspose2d(4, 4, 4, 2, 1, groups=4),
            nn.ConvTranspose3d(2, 3, 2, 2),
        ),
        X,
    ),
    "pools": (
        layers(
            nn.MaxPool2d(3, 2, 1, ceil_mode=True),
            nn.MaxPool2d(2, 1, dilation=2, return_indices=True),
            nn.AvgPool2d(3, 2, 1, ceil_mode=True),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
            nn.AdaptiveAvgPool2d((3, 4)),
            nn.AdaptiveMaxPool2d((3, 4), return_indices=True),
        ),
        X,
    ),
    "resizing": (
        lambda x: (
            [
                F.interpolate(x, scale_factor=s, mode=mode)
                for s in (2, 0.6)
                for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
            ]
            + [
                F.interpolate(x, (3, 9), mode="bilinear", antialias=a, align_corners=c)
                for a in (False, True)
                for c in (False, True)
            ]
        ),
        X,
    ),
    "sampling": (
        lambda x, t: [
            F.grid_sample(x, F.affine_grid(t, (2, 4, 3, 5), False), mode, border, False)
            for mode, border in [("bilinear", "zeros"), ("bicubic", "reflection")]
        ],
        X,
        randn(2, 2, 3),
    ),
    "blocks": (
        lambda x: [
            F.pixel_shuffle(x, 2),
            F.pixel_unshuffle(x[:, :, :6], 3),
            F.channel_shuffle(x, 2),
            F.fold(F.unfold(x, 3, 1, 1), (7, 6), 3, 1, 1),
        ],
        X,
    ),
    "norms": (
        layers(
            nn.BatchNorm2d(4),
            nn.GroupNorm(2, 4),
            nn.InstanceNorm2d(4, affine=True),
            nn.LayerNorm([7, 6]),
            nn.RMSNorm(6),
            nn.PReLU(4),
        ),
        X * 3 + 5,
    ),
    "recurrent": (
        layers(
            nn.LSTM(6, 4, 2, batch_first=True, bidirectional=True, proj_size=3),
            nn.GRU(6, 4),
            nn.RNN(6, 4, nonlinearity="relu"),
        ),
        X[0],
    ),
    "cells": (layers(nn.LSTMCell(6, 4), nn.GRUCell(6, 4)), M),
    "transformer": (nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), X[0]),
    "bags": (
        lambda x, i: [
            F.embedding_bag(i, x, torch.tensor([0, 1, 1]), mode=mode)
            for mode in ("sum", "mean", "max")
        ],
        M,
        IDS,
    ),
    "spectra": (
        lambda x: [
            torch.stft(x.flatten(), 16, 5, window=torch.hann_window(16), return_complex=True).abs(),
            torch.fft.irfft(torch.fft.rfft(x, 8) * 2, norm="ortho"),
        ],
        M,
    ),
    "losses": (
        lambda x, i: [
            F.cross_entropy(x[:4], i, ignore_index=0),
            F.smooth_l1_loss(x, x * 3),
            F.binary_cross_entropy_with_logits(x, x.sigmoid()),
        ],
        M,
        IDS,
    ),
}


@pytest.mark.parametrize("core", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_ops(name, core):
    function, *inputs = CASES[name]
    check(function, inputs, core=core, narrows=True, rtol=3e-4)


@pytest.mark.parametrize("core", [False, True])
def test_attention_gives_zeros_for_a_row_that_is_all_masked(core):
    def attend(q, k, mask):
        return F.scaled_dot_product_attention(q, k, k, mask, enable_gqa=True)

    mask = torch.ones(7, 7, dtype=torch.bool).tril(-1)
    ops = check(attend, [X, randn(2, 2, 7, 6), mask], core=core)
    assert ops["SELECT_V2"] <= 2
    assert not ops["EQUAL"]


@pytest.mark.parametrize("core", [False, True])
def test_symbolic_sizes(core):
    def model(x):
        n, t = x.shape[:2]
        steps = torch.arange(t).view(1, t, 1) / t**0.5
        halves = (x + steps)[:, : t // 2].reshape(n, -1)
        return halves, x.expand(2, -1, -1, -1).flatten(0, 1), x.new_ones(n + t), t * 2, x[x > 0]

    check(model, [randn(3, 6, 4)], [randn(2, 9, 4)], core=core)


def test_branches_and_loops():
    def model(x):
        y = torch.cond(x.sum() > 0, lambda a: a.sin(), lambda a: a * 2, (x,))
        return torch.while_loop(
            lambda i, a: i < 3, lambda i, a: (i + 1, a * x), (torch.tensor(0), y)
        )[1]

    check(model, [M.abs()], [-M.abs()])
