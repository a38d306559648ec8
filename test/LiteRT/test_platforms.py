"""Runs each row of the table in docs/ops.md on the platform that it speaks of."""

import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

from builtin_forms import FORMS, NUMBERS, Form, NoSuchForm
from devices import run_on
from harness import ROOT, xnnpack_partitions
from tflite_builder import run_kernels

PLATFORMS = ("litert", "xnnpack", "micro", "gpu")
KINDS = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool", *NUMBERS)
#: They hold state or subgraphs, or their operands are no plain data; whole models try them.
WITHOUT_FORM = (
    "ASSIGN_VARIABLE BROADCAST_ARGS CALL_ONCE DENSIFY IF READ_VARIABLE SVDF "
    "UNIDIRECTIONAL_SEQUENCE_LSTM VAR_HANDLE WHILE"
)
#: What it takes and gets wrong, and test_workarounds.py shows to be avoided.
WRONG_ON_GPU = {
    ("ARG_MAX", "bool", 4),
    *((name, "float32", 3) for name in ("PAD", "PADV2", "MIRROR_PAD")),
}


def read_table():
    rows = {}
    for line in (ROOT / "docs/ops.md").read_text().split("## Builtins")[1].splitlines():
        if re.match(r"\| [A-Z0-9_]+ \|", line):
            builtin, *cells = (cell.strip() for cell in line.strip("|").split("|"))
            rows[builtin] = dict(zip(PLATFORMS, cells, strict=True))
    return rows


TABLE = read_table()


def limits_of(cell):
    """The dtypes, and the ranks to try: the lowest above a vector, and the highest."""
    dtypes, _, ranks = cell.partition("; rank ")
    words = dtypes.split()
    kinds = [k for k in KINDS if k in words or ("any" in words and k not in NUMBERS)]
    bounds = [int(n) for n in re.findall(r"\d+", ranks)] or [6]
    return kinds, {max(2, bounds[0] if len(bounds) > 1 else 0), min(6, bounds[-1])}


def forms_of(builtin, kind, ranks):
    forms = []
    for rank in sorted(ranks):
        try:
            forms.append(Form(builtin, kind, rank))
        except NoSuchForm:
            continue
    return forms


def attempt(platform, form):
    """Its outputs, or None unless the platform itself ran it."""
    path = form.save()
    if platform == "xnnpack":
        takes = xnnpack_partitions(path) == 1
        return run_kernels(path, [form.feeds], OpResolverType.AUTO)[0] if takes else None
    run = run_on(platform, form.feeds, path)
    return run.outputs if platform == "micro" or run.stayed else None


def rows(listed):
    return [
        (builtin, platform)
        for builtin in FORMS
        for platform in PLATFORMS[1:]
        if (TABLE[builtin][platform] != "no") == listed
    ]


@pytest.mark.parametrize(("builtin", "platform"), rows(listed=True))
def test_what_is_listed_runs_and_is_right(builtin, platform):
    kinds, ranks = limits_of(TABLE[builtin][platform])
    tried = 0
    for kind in kinds:
        # Compiling for the GPU is slow, and it makes floats of all bytes alike.
        few = platform == "gpu" and kind != kinds[0]
        if few and kind == "quint8":
            continue
        for form in forms_of(builtin, kind, [max(ranks)] if few else ranks):
            plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            (wanted,) = run_kernels(form.save(), [form.feeds], plain)
            got = attempt(platform, form)
            assert got is not None, (kind, form.rank)
            if platform == "gpu" and (builtin, kind, form.rank) in WRONG_ON_GPU:
                assert any((got[name] != values).any() for name, values in wanted.items())
                continue
            # The 16-bit activations are tables, which each runtime fills in its own way.
            allowed = {"float32": 1e-4, "qint8": 1, "quint8": 1, "qint16": 16}.get(kind, 0)
            for name, values in wanted.items():
                np.testing.assert_allclose(
                    got[name].reshape(values.shape).astype(float),
                    values.astype(float),
                    rtol=0,
                    atol=allowed,
                    err_msg=f"{kind}, rank {form.rank}",
                )
            tried += 1
    assert tried


@pytest.mark.parametrize(("builtin", "platform"), rows(listed=False))
def test_what_is_not_listed_is_declined(builtin, platform):
    kinds, _ = limits_of(TABLE[builtin]["litert"])
    (form,) = forms_of(builtin, kinds[0], [4])
    assert attempt(platform, form) is None


def test_each_row_has_a_form():
    listed = {name for name, row in TABLE.items() if {row[p] for p in PLATFORMS[1:]} != {"no"}}
    assert listed - set(FORMS) == set(WITHOUT_FORM.split())
