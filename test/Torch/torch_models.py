"""Exports PyTorch modules, and holds lathe against them."""

import copy

import numpy as np
import torch
from torch.utils import _pytree

from harness import check_model, normal


def randn(*shape, seed=0):
    return torch.tensor(normal(*shape, seed=seed))


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *x):
        return self.function(*x)


def export(model, *input_lists, core=False):
    """An axis whose size differs between the runs is dynamic."""
    dynamic = [
        {
            axis: torch.export.Dim.DYNAMIC
            for axis in range(xs[0].ndim)
            if len({x.shape[axis] for x in xs}) > 1
        }
        for xs in zip(*input_lists, strict=True)
    ]
    module = copy.deepcopy(Call(model)).eval()
    first = tuple(x.clone() for x in input_lists[0])
    program = torch.export.export(module, first, dynamic_shapes=(tuple(dynamic),))
    torch.export.save(program.run_decompositions() if core else program, "model.pt2")


def as_runs(input_lists):
    return [{f"x_{i}": x.numpy() for i, x in enumerate(inputs)} for inputs in input_lists]


def run_pytorch(model, input_lists):
    module = copy.deepcopy(Call(model)).eval()
    runs = []
    for inputs in input_lists:
        with torch.no_grad():
            results = _pytree.tree_leaves(module(*(x.clone() for x in inputs)))
        runs.append(
            {f"result{i}": np.array(torch.as_tensor(y).numpy()) for i, y in enumerate(results)}
        )
    return runs


def check(model, *input_lists, core=False, **options):
    """Runs a module or a function on each list of inputs in turn. Gives the written operators."""
    export(model, *input_lists, core=core)
    runs = as_runs(input_lists)
    np.savez("data.npz", **runs[0])
    wanted = run_pytorch(model, input_lists)
    return check_model("model.pt2", runs, wanted, writing=["--data", "data.npz"], **options)
