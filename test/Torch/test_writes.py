"""Writes in place, through views, and to buffers."""

import pytest
import torch
from torch import nn

from harness import convert
from torch_models import check, export, randn

X = randn(4, 6)


def through_slices(x):
    y = torch.zeros(5, 6)
    row = y[1]
    y[1:, ::2] = x[:, :3]
    y.t()[-1].add_(2)
    y.view(-1)[3:5].fill_(7)
    return y, row * 1


def through_other_views(x):
    y = x * 1
    left, right = y.chunk(2, 1)
    right.mul_(left)
    y.diagonal().zero_()
    y.unsqueeze(0).permute(2, 0, 1)[1].relu_()
    y[y < -1] = 9
    return y, left + 0


def not_through_copies(x):
    y = x + 1
    y.t().reshape(-1).zero_()
    y.t().contiguous().zero_()
    y.double().zero_()
    y.clone().zero_()
    return y


def through_what_did_not_copy(x):
    y = x + 1
    y.reshape(-1)[0] = 5
    y.contiguous()[1] = 6
    y.float()[2] += 1
    return y


def in_the_tensor_s_own_dtype(x):
    y = x.clone()
    y += (x > 0).int()
    counts = torch.zeros(4, 6, dtype=torch.int32)
    counts.copy_(x * 3)
    with torch.no_grad():
        y[0].neg_()
    return y, counts


@pytest.mark.parametrize("core", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        through_slices,
        through_other_views,
        not_through_copies,
        through_what_did_not_copy,
        in_the_tensor_s_own_dtype,
    ],
)
def test_a_write_goes(model, core):
    check(model, [X], core=core)


def test_a_write_through_a_slice_of_any_size():
    def model(x):
        y = x * 2
        y[-2:, 1] = x[0, 0]
        return y

    assert "SCATTER_ND" not in check(model, [X], [randn(7, 6)])


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.ones(5, 6))
        self.register_buffer("count", torch.tensor([0]), persistent=False)

    def forward(self, x):
        before = self.rows.sum(0)
        self.rows.index_copy_(0, self.count % 5, x[:1])
        self.count += 1
        return self.rows * before


@pytest.mark.parametrize("core", [False, True])
def test_a_buffer_that_is_written_is_state(core):
    ops = check(Cache(), *([randn(4, 6, seed=seed)] for seed in range(3)), core=core)
    assert ops["ASSIGN_VARIABLE"]


def test_a_write_to_an_input_is_a_warning():
    export(lambda x: x.add_(1) * 2, [X])
    assert "changes its input 'x_0'" in convert("model.pt2")["warnings"][0]
