"""Writes ONNX models from text, and holds lathe against ONNX Runtime on them."""

import numpy as np
import onnx
import onnxruntime

from harness import check_model

onnxruntime.set_default_logger_severity(3)


def parse(text, opset=21, **weights):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]>\n'
    model = onnx.parser.parse_model(header + text)
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def one_node(op, inputs, weights=(), outputs=1, opset=21, **attributes):
    """`inputs` has an array or None for each; those at the positions `weights` are constant."""
    domain, _, op = op.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    stored = [onnx.numpy_helper.from_array(arrays.pop(f"x{i}"), f"x{i}") for i in weights]
    ports = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
        )
        for name, x in arrays.items()
    ]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, results, domain=domain, **attributes)],
        "graph",
        ports,
        [onnx.helper.make_empty_tensor_value_info(name) for name in results],
        stored,
    )
    opsets = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), arrays


def run_runtime(path, runs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(str(path), options)
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, inputs), strict=True)) for inputs in runs]


def check(model, *runs, **options):
    """Gives the operators of the written file."""
    onnx.save(model, "model.onnx")
    for i, inputs in enumerate(runs):
        np.savez(f"data{i}.npz", **inputs)
    data = [word for i in range(len(runs)) for word in ("--data", f"data{i}.npz")]
    return check_model("model.onnx", runs, run_runtime("model.onnx", runs), writing=data, **options)
