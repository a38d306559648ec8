"""Runs lathe, and holds what it gives against LiteRT and a source's own results."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from c_api import Session

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("LATHE_BIN", ROOT / "build/bin")).resolve()
IS_SANITIZED = BIN.parent.name == "sanitize"
BUILTINS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


def lathe(*words, status=0, tool="lathe"):
    done = subprocess.run([BIN / tool, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def convert(model, *flags, output="model.tflite"):
    return json.loads(lathe("convert", model, "-o", output, "--json", *flags).stdout)


def run_lathe(model, runs, *flags):
    """The outputs for each dict of inputs, in order on one loaded model."""
    for i, inputs in enumerate(runs):
        np.savez(f"in{i}.npz", **inputs)
        flags += ("--data", f"in{i}.npz", "-o", f"out{i}.npz")
    lathe("run", model, *flags)
    return [dict(np.load(f"out{i}.npz")) for i in range(len(runs))]


def run_session(model, runs, *flags):
    """The same through the C API."""
    options = []
    for word in map(str, flags):
        options.append((word, "") if word.startswith("--") else (options.pop()[0], word))
    with Session(model, options) as session:
        return [session.run(inputs) for inputs in runs]


def run_litert(model, runs, signature="serving_default"):
    runner = Interpreter(model_path=str(model)).get_signature_runner(signature)
    return [runner(**inputs) for inputs in runs]


def read_tflite(path="model.tflite"):
    return schema.ModelT.InitFromPackedBuf(Path(path).read_bytes())


def builtin_name(code):
    return BUILTINS[max(code.builtinCode, code.deprecatedBuiltinCode)]


def operators(path="model.tflite"):
    model = read_tflite(path)
    ops = [op for subgraph in model.subgraphs for op in subgraph.operators or []]
    return Counter(builtin_name(model.operatorCodes[op.opcodeIndex]) for op in ops)


def xnnpack_partitions(path="model.tflite"):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    return [op["op_name"] for op in interpreter._get_ops_details()].count("DELEGATE")


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, dtype=np.float32)


def assert_same(got_runs, wanted_runs, rtol=1e-4, atol=1e-5):
    """Floats may be off by atol + rtol * max|wanted|; all else is exact."""
    for got, wanted in zip(got_runs, wanted_runs, strict=True):
        assert sorted(got) == sorted(wanted)
        for name in wanted:
            a, b = np.asarray(got[name]), np.asarray(wanted[name])
            if b.dtype.kind in "SO":
                a, b = a.astype("S"), b.astype("S")
            else:
                assert a.dtype == b.dtype, name
            assert a.shape == b.shape, name
            if b.dtype.kind in "fc":
                allowed = atol + rtol * float(np.abs(b[np.isfinite(b)]).max(initial=0))
                np.testing.assert_allclose(a, b, rtol=0, atol=allowed, err_msg=name)
            else:
                np.testing.assert_array_equal(a, b, err_msg=name)


def check_model(model, runs, wanted, *flags, verified=True, narrows=False, writing=(), **tolerance):
    """`lathe run`, a Session and LiteRT on the converted file must give `wanted`. Gives its ops."""
    assert_same(run_lathe(model, runs, *flags), wanted, **tolerance)
    assert_same(run_session(model, runs, *flags), wanted, **tolerance)
    report = convert(model, *flags, *writing, *["--allow-precision-loss"] * narrows)
    assert report["verified"] == verified, report
    assert_same(run_litert("model.tflite", runs), wanted, **tolerance)
    return operators()


def as_runs(*input_lists):
    return [{f"x{i}": np.asarray(x) for i, x in enumerate(inputs)} for inputs in input_lists]
