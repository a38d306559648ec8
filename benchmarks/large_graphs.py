"""Converts GraphDefs of growing size on a small stack, to show that cost is linear in the nodes."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from large_process import convert_within
from tensorflow.core.framework import function_pb2, graph_pb2

WIDTH = 8
FLOAT = tf.float32.as_datatype_enum
CALL_DEPTH = 60
BRANCH_DEPTH = 20


class Body:
    """The nodes of a graph or of a function. Each method returns the name of what it made."""

    def __init__(self, nodes: Any, in_function: bool = False) -> None:
        self.nodes = nodes
        self.in_function = in_function

    def add(self, op: str, *inputs: str, output: str = "y", **types: int) -> str:
        node = self.nodes.add(name=f"n{len(self.nodes)}", op=op, input=inputs)
        for name, dtype in (types or {"T": FLOAT}).items():
            node.attr[name].type = dtype
        return f"{node.name}:{output}:0" if self.in_function else str(node.name)

    @property
    def attributes(self) -> Any:
        """Those of the last node."""
        return self.nodes[-1].attr

    def constant(self, value: Any) -> str:
        tensor = tf.make_tensor_proto(value)
        name = self.add("Const", output="output", dtype=tensor.dtype)
        self.attributes["value"].tensor.CopyFrom(tensor)
        return name

    def noise(self, seed: int, *shape: int) -> str:
        return self.constant(np.random.default_rng(seed).standard_normal(shape, np.float32) / 4)

    def dense(self, x: str, seed: int) -> str:
        product = self.add("MatMul", x, self.noise(seed, WIDTH, WIDTH), output="product")
        return self.add("Tanh", self.add("AddV2", product, self.noise(seed, WIDTH), output="z"))


class Graph(Body):
    def __init__(self) -> None:
        self.proto = graph_pb2.GraphDef()
        super().__init__(self.proto.node)
        self.nested_nodes = 0
        self.input = self.add("Placeholder", dtype=FLOAT)
        self.attributes["shape"].shape.CopyFrom(tf.TensorShape([1, WIDTH]).as_proto())

    def __len__(self) -> int:
        return len(self.nodes) + self.nested_nodes

    def function(self, build: Callable[[Body], str]) -> str:
        """A function of the tensor `x`."""
        function = function_pb2.FunctionDef()
        function.ret["y"] = build(Body(function.node_def, in_function=True))
        function.signature.name = f"f{len(self.proto.library.function)}"
        function.signature.input_arg.add(name="x", type=FLOAT)
        function.signature.output_arg.add(name="y", type=FLOAT)
        self.proto.library.function.append(function)
        self.nested_nodes += len(function.node_def)
        return str(function.signature.name)


def chain(graph: Graph, size: int) -> None:
    x = graph.input
    while len(graph) < size:
        x = graph.dense(x, len(graph))


def foldable_chain(graph: Graph, size: int) -> None:
    """Every op merges with its neighbour."""
    x, order = graph.input, graph.constant(np.int32([1, 0]))
    while len(graph) < size:
        x = graph.add("AddV2", x, graph.noise(len(graph)))
        x = graph.add("Identity", graph.add("Transpose", graph.add("Neg", x), order))


def fan(graph: Graph, size: int) -> None:
    branches = []
    while len(graph) < size:
        branches.append(graph.dense(graph.input, len(graph)))
    graph.add("ConcatV2", *branches, graph.constant(np.int32(1)))
    graph.attributes["N"].i = len(branches)


def nested_calls(graph: Graph, size: int) -> None:
    def tower(depth: int) -> str:
        inner = tower(depth - 1) if depth else None
        return graph.function(
            lambda body: body.dense(body.add(inner, "x") if inner else "x", len(graph))
        )

    x = graph.input
    while len(graph) < size:
        x = graph.add(tower(CALL_DEPTH), x)


def nested_branches(graph: Graph, size: int) -> None:
    otherwise = graph.function(lambda body: body.add("Tanh", "x"))

    def level(body: Body, x: str, depth: int) -> str:
        x = body.dense(x, len(graph) + depth)
        if depth == 0:
            return x
        then = graph.function(lambda inner: level(inner, "x", depth - 1))
        peak = body.add("Max", x, body.constant(np.int32([0, 1])), output="output")
        holds = body.add("Greater", peak, body.constant(np.float32(-2)), output="z")
        y = body.add("StatelessIf", holds, x, output="output", Tcond=tf.bool.as_datatype_enum)
        body.attributes["then_branch"].func.name = then
        body.attributes["else_branch"].func.name = otherwise
        body.attributes["Tin"].list.type.append(FLOAT)
        body.attributes["Tout"].list.type.append(FLOAT)
        return y

    x = graph.input
    while len(graph) < size:
        x = level(graph, x, BRANCH_DEPTH)


FORMS = {f.__name__: f for f in (chain, foldable_chain, fan, nested_calls, nested_branches)}


def write_graph(form: str, size: int, path: Path) -> None:
    graph = Graph()
    FORMS[form](graph, size)
    path.write_bytes(graph.proto.SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--sizes", nargs=2, type=int, default=[10_000, 100_000])
    parser.add_argument("--stack", type=int, default=1024, help="in KiB, as `ulimit -s` sets it")
    args = parser.parse_args()

    small, large = args.sizes
    print(f"| Graph | Mode | {small:,} nodes | {large:,} nodes | Growth of time | of memory |")
    print("|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data = folder / "calibration.npz"
        np.savez(data, n0=np.random.default_rng(0).standard_normal((4, 1, WIDTH), np.float32))
        modes = {"float": [], "int8": ["--quantize", "int8", "--calibration", str(data)]}
        for form in args.forms:
            paths = [folder / f"{size}.pb" for size in args.sizes]
            for size, path in zip(args.sizes, paths, strict=True):
                write_graph(form, size, path)
            for mode, flags in modes.items():
                a, b = (
                    convert_within(f"--stack={args.stack << 10}", p, folder / "out.tflite", *flags)
                    for p in paths
                )
                costs = " | ".join(f"{c.cpu_seconds:.2f} s, {c.megabytes:.0f} MB" for c in (a, b))
                growth = f"{b.cpu_seconds / a.cpu_seconds:.1f}x | {b.megabytes / a.megabytes:.1f}x"
                print(f"| {form} | {mode} | {costs} | {growth} |", flush=True)


if __name__ == "__main__":
    main()
