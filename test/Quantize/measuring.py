"""Quantizes a function of tensors, and measures the result in LiteRT against TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from harness import as_runs, convert, lathe, normal, read_tflite, run_litert
from tf_harness import freeze

TYPES = {code: name for name, code in vars(schema.TensorType).items() if name.isupper()}
AS_IT_IS = "--min-sqnr", "0"


def sqnr(got, wanted):
    got, wanted = np.asarray(got, np.float64), np.asarray(wanted, np.float64)
    return 10 * np.log10((wanted**2).sum() / max(((got - wanted) ** 2).sum(), 1e-30))


def sqnr_of(got_runs, wanted_runs, name="y0"):
    return sqnr(
        *(np.concatenate([np.ravel(r[name]) for r in runs]) for runs in (got_runs, wanted_runs))
    )


def draws(*shapes, count=32):
    return [
        [normal(*shape, seed=97 * i + k) for k, shape in enumerate(shapes)] for i in range(count)
    ]


def weights(*shape):
    return normal(*shape, seed=7) / np.float32(np.sqrt(np.prod(shape[:-1])))


def save_samples(runs, path="calibration.npz", **more):
    np.savez(path, **{name: np.stack([run[name] for run in runs]) for name in runs[0]}, **more)
    return path


def tensors(path="model.tflite"):
    """(type, whether it is a constant, tensor) for all of a file's."""
    model = read_tflite(path)
    return [
        (TYPES[tensor.type], model.buffers[tensor.buffer].data is not None, tensor)
        for subgraph in model.subgraphs
        for tensor in subgraph.tensors
    ]


@dataclass
class Subject:
    """A frozen graph, with samples of its inputs in calibration.npz."""

    flags: list
    runs: list
    wanted: list

    def quantize(self, mode, *flags, data="calibration.npz", **options):
        flags += ("--quantize", mode) if mode else ()
        flags += ("--calibration", data) if data else ()
        return convert("graph.pb", *self.flags, *flags, **options)

    def sqnr(self, name="y0"):
        return sqnr_of(run_litert("model.tflite", self.runs), self.wanted, name)

    def measure(self, mode, *flags, **options):
        assert self.quantize(mode, *flags, **options)["verified"]
        return self.sqnr()


def refusal(model, mode, *flags, data="calibration.npz", status=3):
    """The error, after making sure that nothing was written."""
    Path("model.tflite").unlink(missing_ok=True)
    flags += ("--quantize", mode) + (("--calibration", data) if data else ())
    done = lathe("convert", "graph.pb", "-o", "model.tflite", *model.flags, *flags, status=status)
    assert not Path("model.tflite").exists()
    return done.stderr


def subject(function, input_lists):
    runs = as_runs(*input_lists)
    flags, wanted = freeze(function, runs)
    save_samples([run for run in runs if all(run[k].shape == runs[0][k].shape for k in run)])
    return Subject(flags, runs, wanted)
