"""What each op must say of itself. These find the ops on their own, so a new one is tried too."""

import re
from pathlib import Path

import numpy as np
import pytest
from ir_page import declarations

from harness import ROOT, convert, lathe, normal, run_lathe

OPS = declarations()
KINDS = re.findall(r'"(\w+)"', (ROOT / "lib/Kernels/UnaryKind.h").read_text().split("NAMES(")[1])


@pytest.mark.parametrize("name", OPS)
def test_an_op_has_an_example_that_verifies(name):
    example = " ".join(OPS[name][0]["example"].split())
    assert re.search(rf"nn\.{name}\b", example)
    operands = re.findall(r": \(([^()]*)\) ->", example) or [""]
    types = operands[-1].replace(">, tensor", ">|tensor").split("|") if operands[-1] else []
    arguments = ", ".join(f"%{chr(97 + i)}: {type}" for i, type in enumerate(types))
    Path("op.mlir").write_text(f"func.func @f({arguments}) {{\n{example}\nreturn\n}}")
    assert f"nn.{name}" in lathe("op.mlir", tool="lathe-opt").stdout


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("not", "real", "imag")])
def test_a_function_runs_converts_and_has_its_gradient(kind):
    Path("f.mlir").write_text(f"""module attributes {{nn.version = 2}} {{
        func.func @serving_default(%x: tensor<40xf32>) -> tensor<40xf32> {{
          %y = nn.unary %x {{kind = "{kind}"}} : (tensor<40xf32>) -> tensor<40xf32>
          return %y : tensor<40xf32>
        }} }}""")
    x = np.abs(normal(40)) + 0.1 if re.match("r?sqrt|log(1p)?$", kind) else 2 * normal(40)
    np.savez("in.npz", arg0=x)
    assert np.isfinite(run_lathe("f.mlir", [{"arg0": x}])[0]["result0"]).all()
    assert convert("f.mlir", "--data", "in.npz")["verified"]
    assert convert("f.mlir", "--data", "in.npz", "--to", "stablehlo", output="out.mlir")["verified"]
    if kind not in ("sign", "floor", "ceil", "round"):
        lathe("grad", "f.mlir", "--of", "result0", "--wrt", "arg0", "--check", "--data", "in.npz")
