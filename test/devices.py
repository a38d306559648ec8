"""Runs .tflite files on LiteRT's GPU accelerator and on TensorFlow Lite Micro.

Both abort on some files, so each gets a process of its own: this file, run as a script.
"""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

VULKAN = Path(__file__).resolve().parents[1] / "build/vulkan"


@dataclass
class Run:
    #: By name; None if it failed.
    outputs: dict | None
    log: str
    #: Whether the GPU ran all of it.
    stayed: bool = False


def _on_gpu(path, inputs):
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.options import GpuOptions, HardwareAccelerator, Options

    both = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    options = Options(hardware_accelerators=both, gpu_options=GpuOptions(enforce_f32=True))
    model = CompiledModel.from_file(path, options=options)
    key = next(iter(model.get_signature_list()))
    ports = model.get_output_tensor_details(key)
    given = {name: model.create_input_buffer_by_name(key, name) for name in inputs}
    taken = {name: model.create_output_buffer_by_name(key, name) for name in ports}
    for name, buffer in given.items():
        buffer.write(np.ascontiguousarray(inputs[name]))
    model.run_by_name(key, given, taken)
    outputs = {}
    for name, port in ports.items():
        count, dtype = int(np.prod(port["shape"])), np.dtype(port["dtype"]).type
        outputs[name] = taken[name].read(count, dtype).reshape(port["shape"])
    return outputs, model.is_fully_accelerated()


def _on_micro(path, inputs):
    from ai_edge_litert import schema_py_generated as schema
    from tflite_micro.python.tflite_micro import runtime

    model = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes())
    graph = model.subgraphs[0]

    def places(side):
        indices = list(getattr(graph, side))
        if not model.signatureDefs:
            return {graph.tensors[index].name.decode(): i for i, index in enumerate(indices)}
        ports = getattr(model.signatureDefs[0], side)
        return {port.name.decode(): indices.index(port.tensorIndex) for port in ports}

    interpreter = runtime.Interpreter.from_file(path, arena_size=1 << 24)
    for name, place in places("inputs").items():
        interpreter.set_input(inputs[name], place)
    interpreter.invoke()
    return {name: interpreter.get_output(i).copy() for name, i in places("outputs").items()}, False


def _serve(device):
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        try:
            reply = {"gpu": _on_gpu, "micro": _on_micro}[device](*pickle.load(sys.stdin.buffer))
        except (RuntimeError, ValueError) as error:
            print(error, file=sys.stderr, flush=True)
            reply = None, False
        pickle.dump(reply, replies)
        replies.flush()


@functools.cache
def _worker(device):
    variables = {"PATH": os.environ["PATH"]}
    if device == "gpu":
        variables |= {
            "LD_LIBRARY_PATH": str(VULKAN / "loader"),
            "LD_PRELOAD": str(VULKAN / "lib/libstdc++.so.6"),
            "LP_NUM_THREADS": "1",
            "VK_ICD_FILENAMES": str(next(VULKAN.glob("share/vulkan/icd.d/lvp_icd.*.json"))),
        }
    log = tempfile.TemporaryFile("a+", errors="replace")  # noqa: SIM115
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
    return subprocess.Popen([sys.executable, __file__, device], env=variables, **pipes), log


def run_on(device, inputs, path="model.tflite"):
    """`device` is "gpu" or "micro"."""
    process, log = _worker(device)
    log.seek(0)
    log.truncate()
    pickle.dump((str(Path(path).resolve()), inputs), process.stdin)
    process.stdin.flush()
    try:
        outputs, is_accelerated = pickle.load(process.stdout)
    except EOFError:
        process.wait()
        _worker.cache_clear()
        outputs, is_accelerated = None, False
    log.seek(0)
    text = "".join(line for line in log if not line.startswith("INFO"))
    return Run(outputs, text, is_accelerated and "not supported by GPU delegate" not in text)


if __name__ == "__main__":
    _serve(sys.argv[1])
