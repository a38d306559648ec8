import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import check_model, convert, operators


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    script = Path(__file__).with_name("keras_models.py")
    for backend in ("jax", "tensorflow"):
        environment = os.environ | {"KERAS_BACKEND": backend}
        subprocess.run([sys.executable, script, folder], env=environment, check=True)
    return folder


@pytest.mark.parametrize("name", ["cnn", "transformer"])
@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc", ".jax", ""])
def test_litert_gives_jaxs_values_with_as_few_operators(models, name, suffix):
    data = np.load(models / f"{name}_jax.npz")
    x, y = data["x"], data["y"]
    signature = ["--signature", "serving_default"]
    is_fixed = suffix.startswith(".mlir")
    pinned = ["--input-shape", f"x={','.join(map(str, x.shape))}"] if is_fixed else []
    convert(models / f"{name}_tensorflow", *signature, *pinned)
    from_tensorflow = operators()

    # Text without locations has no names.
    given, result = "arg0" if suffix == ".mlir" else "x", "result0" if suffix else "output_0"
    batches = [2] if is_fixed else [2, 1]
    runs, wanted = [{given: x[:n]} for n in batches], [{result: y[:n]} for n in batches]
    ops = check_model(models / f"{name}_jax{suffix}", runs, wanted, *signature)
    assert ops.total() <= 1.1 * from_tensorflow.total(), (ops, from_tensorflow)
