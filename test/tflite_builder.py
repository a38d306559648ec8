"""Builds .tflite files operator by operator, for forms that no converter at hand writes."""

from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from harness import assert_same, convert, operators, run_lathe, run_session


@dataclass
class Ref:
    """A tensor of a Graph."""

    index: int
    shape: tuple
    dtype: str


def filled(table, **fields):
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


class Graph:
    """One subgraph. `parent` is the Graph whose file it is part of."""

    def __init__(self, parent=None):
        self.model = parent.model if parent else schema.ModelT()
        if not parent:
            filled(self.model, version=3, buffers=[schema.BufferT()], operatorCodes=[])
            self.model.subgraphs = []
        self.graph = filled(schema.SubGraphT(), tensors=[], inputs=[], outputs=[], operators=[])
        self.index = len(self.model.subgraphs)
        self.model.subgraphs.append(self.graph)
        self.inputs = {}

    def buffer(self, data):
        self.model.buffers.append(filled(schema.BufferT(), data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def tensor(self, shape, dtype="float32", scale=None, zero=0, axis=0, **fields):
        index = len(self.graph.tensors)
        code = getattr(schema.TensorType, dtype.upper())
        tensor = filled(schema.TensorT(), shape=list(shape), type=code, name=f"t{index}", **fields)
        if scale is not None:
            scales = np.atleast_1d(scale).astype(np.float32)
            zeros = np.broadcast_to(zero, scales.shape).astype(np.int64)
            tensor.quantization = filled(
                schema.QuantizationParametersT(),
                scale=scales,
                zeroPoint=zeros,
                quantizedDimension=axis,
            )
        self.graph.tensors.append(tensor)
        return Ref(index, tuple(shape), dtype)

    def input(self, *arguments, **options):
        ref = self.tensor(*arguments, **options)
        self.graph.inputs.append(ref.index)
        self.inputs[f"t{ref.index}"] = ref
        return ref

    def output(self, *arguments, **options):
        ref = self.tensor(*arguments, **options)
        self.graph.outputs.append(ref.index)
        return ref

    def state(self, *arguments, **options):
        return self.tensor(*arguments, isVariable=True, **options)

    def constant(self, values, dtype=None, **options):
        values = np.asarray(values)
        dtype = dtype or str(values.dtype)
        if dtype == "int4":
            nibbles = np.append(values.ravel(), [0] * (values.size % 2)).astype(np.uint8) & 15
            data = nibbles[::2] | nibbles[1::2] << 4
        else:
            data = values.astype(dtype)
        return self.tensor(values.shape, dtype, buffer=self.buffer(data.tobytes()), **options)

    def ints(self, values):
        return self.constant(values, "int32")

    def op(self, name, inputs, outputs, table=None, /, code_version=1, custom=None, **options):
        """`table` names the options table, whose fields are `options`."""
        number = getattr(schema.BuiltinOperator, name)
        code = filled(
            schema.OperatorCodeT(),
            builtinCode=number,
            deprecatedBuiltinCode=min(number, 127),
            version=code_version,
            customCode=custom,
        )
        op = filled(
            schema.OperatorT(),
            opcodeIndex=len(self.model.operatorCodes),
            inputs=[ref.index if ref else -1 for ref in inputs],
            outputs=[ref.index for ref in (outputs if isinstance(outputs, list) else [outputs])],
        )
        self.model.operatorCodes.append(code)
        if table:
            table += "Options"
            stored = filled(getattr(schema, table + "T")(), **options)
            if hasattr(schema.BuiltinOptions, table):
                op.builtinOptionsType = getattr(schema.BuiltinOptions, table)
                op.builtinOptions = stored
            else:
                op.builtinOptions2Type = getattr(schema.BuiltinOptions2, table)
                op.builtinOptions2 = stored
        self.graph.operators.append(op)
        return op

    def save(self, path="source.tflite"):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        Path(path).write_bytes(builder.Output())
        return path

    def samples(self, count=2):
        rng = np.random.default_rng(0)
        return [
            {name: draw(rng, ref.shape, ref.dtype) for name, ref in self.inputs.items()}
            for _ in range(count)
        ]


def draw(rng, shape, dtype):
    """Normal floats, or integers over their whole range."""
    if dtype == "float32":
        return rng.standard_normal(shape, dtype=np.float32)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def run_kernels(path, runs, kernels=OpResolverType.BUILTIN_REF):
    """LiteRT's results by tensor name; by default from its reference kernels."""
    interpreter = Interpreter(path, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    results = []
    for inputs in runs:
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], inputs[port["name"]])
        interpreter.invoke()
        ports = interpreter.get_output_details()
        results.append({port["name"]: interpreter.get_tensor(port["index"]) for port in ports})
    return results


def check_graph(graph, runs=None, steps=0, kernels=OpResolverType.BUILTIN_REF, **tolerance):
    """`lathe run` must give LiteRT's results, integers within `steps`. The rewritten file must give
    them in LiteRT, with no more operators. Returns those."""
    source = graph.save()
    runs = runs or graph.samples()
    wanted = run_kernels(source, runs, kernels)
    got = run_lathe(source, runs)
    assert_same(run_session(source, runs), got, **tolerance)
    if steps:
        for ours, theirs in zip(got, wanted, strict=True):
            for name, values in theirs.items():
                assert ours[name].dtype == values.dtype
                np.testing.assert_allclose(ours[name], values.astype(int), rtol=0, atol=steps)
    else:
        assert_same(got, wanted, **tolerance)
    np.savez("data.npz", **runs[0])
    assert convert(source, "--data", "data.npz")["verified"]
    assert_same(run_kernels("model.tflite", runs, kernels), wanted)
    assert operators().total() <= operators(source).total()
    return operators()
