"""Converts a SavedModel that holds the custom op Snake, which ops.mlir beside this file defines.

usage: convert_snake.py [PATH_OF_LATHE]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

LIBRARY = Path(__file__).with_name("ops.mlir")
ALPHA = 0.5


def save_model(folder: Path, weights: tf.Variable) -> None:
    """A real custom op needs a compiled kernel, so this renames a stock op of the same form."""
    root = tf.Module()
    root.weights = weights
    layer = tf.function(lambda x: {"y": tf.nn.leaky_relu(x @ weights, ALPHA, name="snake")})
    tf.saved_model.save(root, str(folder), layer.get_concrete_function(tf.TensorSpec([None, 4])))
    graph_file = folder / "saved_model.pb"
    model = SavedModel.FromString(graph_file.read_bytes())
    graph = model.meta_graphs[0]
    for function in graph.graph_def.library.function:
        for node in function.node_def:
            node.op = node.op.replace("LeakyRelu", "Snake")
    for definition in graph.meta_info_def.stripped_op_list.op:
        definition.name = definition.name.replace("LeakyRelu", "Snake")
    graph_file.write_bytes(model.SerializeToString())


def main(lathe: str = "lathe") -> None:
    random = np.random.default_rng(0)
    weights = random.standard_normal((4, 3), np.float32)
    x = random.standard_normal((5, 4), np.float32)
    wanted = x @ weights + np.sin(ALPHA * x @ weights) ** 2 / ALPHA
    errors = {}
    with tempfile.TemporaryDirectory() as folder:
        model, output = Path(folder) / "saved_model", Path(folder) / "model.tflite"
        save_model(model, tf.Variable(weights))
        command = [lathe, "convert", str(model), "-o", str(output), "--op-library", str(LIBRARY)]
        for form, flags in {"expanded": [], "composite": ["--keep-composite"]}.items():
            subprocess.run(command + flags, check=True, stdout=subprocess.DEVNULL)
            run = Interpreter(model_content=output.read_bytes()).get_signature_runner()
            errors[form] = float(np.abs(run(x=x)["y"] - wanted).max())
    print(json.dumps({"largest_error_in_litert": errors}, indent=2))


if __name__ == "__main__":
    main(*sys.argv[1:])
