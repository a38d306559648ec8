"""Runs .tflite files in a given arena of Micro and on an old runtime, and compiles them with Vela.

Both runtimes crash on some files, so each job is forked from a worker: this file, run as a script.
It is also run with NumPy 1, so arrays cross as lists.
"""

import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

ENVIRONMENT = Path(__file__).resolve().parents[1] / "build/embedded/bin"


def _pack(arrays):
    return [(str(x.dtype), x.shape, x.ravel().tolist()) for x in map(np.asarray, arrays)]


def _unpack(packed):
    return [np.array(values, dtype).reshape(shape) for dtype, shape, values in packed]


def _on_micro(runtime, path, runs, arena):
    interpreter = runtime.Interpreter.from_file(path, arena_size=arena)
    from ai_edge_litert.schema_py_generated import Model

    count = Model.GetRootAs(Path(path).read_bytes()).Subgraphs(0).OutputsLength()
    for inputs in runs:
        for place, x in enumerate(inputs):
            interpreter.set_input(x, place)
        interpreter.invoke()
        yield [interpreter.get_output(i) for i in range(count)]


def _on_old(runtime, path, runs, kernels):
    resolver = getattr(runtime.OpResolverType, kernels)
    interpreter = runtime.Interpreter(path, experimental_op_resolver_type=resolver)
    for inputs in runs:
        ports = interpreter.get_input_details()
        for port, x in zip(ports, inputs):  # noqa: B905
            if tuple(port["shape"]) != x.shape:
                interpreter.resize_tensor_input(port["index"], x.shape)
        interpreter.allocate_tensors()
        for port, x in zip(ports, inputs):  # noqa: B905
            interpreter.set_tensor(port["index"], x)
        interpreter.invoke()
        yield [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def _serve(device):
    if device == "micro":
        import ai_edge_litert.schema_py_generated  # noqa: F401
        from tflite_micro.python.tflite_micro import runtime
    else:
        from tflite_runtime import interpreter as runtime
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        path, runs, setting = json.loads(line)
        if not (child := os.fork()):
            try:
                run = _on_micro if device == "micro" else _on_old
                results = run(runtime, path, map(_unpack, runs), setting)
                print(json.dumps([_pack(outputs) for outputs in results]), file=replies, flush=True)
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1]:
            print("null", file=replies, flush=True)


@functools.cache
def _worker(device):
    python = sys.executable if device == "micro" else ENVIRONMENT / "python"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    variables = {"PATH": os.environ["PATH"], "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.Popen([python, __file__, device], text=True, env=variables, **pipes)


def _ask(device, path, runs, setting):
    worker = _worker(device)
    job = str(Path(path).resolve()), [_pack(inputs) for inputs in runs], setting
    print(json.dumps(job), file=worker.stdin, flush=True)
    reply = json.loads(worker.stdout.readline())
    return None if reply is None else [_unpack(outputs) for outputs in reply]


def run_micro(runs, path="model.tflite", arena=1 << 22):
    """The outputs for each list of inputs, in order on one interpreter; None if it fails."""
    return _ask("micro", path, runs, arena)


def run_old(runs, path="model.tflite", xnnpack=True):
    """The same on TensorFlow Lite 2.14."""
    return _ask("old", path, runs, "AUTO" if xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def left_on_cpu(path="model.tflite"):
    """How many operators Vela does not put on an Ethos-U55."""
    command = [ENVIRONMENT / "vela", path, "--accelerator-config", "ethos-u55-128"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"CPU operators = (\d+)", text)[1])


if __name__ == "__main__":
    _serve(sys.argv[1])
