"""Writes small, valid files for each parser, and the models that the others are read with."""

import re
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

from harness import ROOT, as_runs, lathe, normal
from tf_harness import freeze, save

X = normal(2, 4)
IMAGE = normal(1, 4, 4, 2)


def loop(x):
    steps = tf.TensorArray(tf.float32, 2, element_shape=[4])
    _, steps = tf.while_loop(
        lambda i, _: i < 2, lambda i, s: (i + 1, s.write(i, tf.gather(x, i) * 2)), (0, steps)
    )
    return tf.cond(x[0, 0] > 0, lambda: steps.stack(), lambda: -x)


def layers(x):
    y = tf.nn.relu(tf.nn.conv2d(x, normal(2, 2, 2, 2), 1, "SAME") + normal(2))
    return tf.image.resize(tf.nn.max_pool2d(y, 2, 2, "VALID"), [3, 3])


def moves(x):
    left, right = tf.split(tf.pad(x, [[1, 0], [0, 2]]), 2, axis=1)
    return tf.gather(tf.concat([tf.transpose(left), right[::-1]], 0), tf.argmax(x, 1))


GRAPHS = {
    "dense": (lambda x: tf.nn.softmax(tf.tanh(x @ normal(4, 6)) @ normal(6, 3)), X),
    "loop": (loop, X),
    "layers": (layers, IMAGE),
    "moves": (moves, X),
}
TABLES = {
    "utf-8": "1,2,3,4\n0,-1,2.5,3e0\n5,6,7,8\n4,3,2,1\n",
    "utf-16": 'Title;;\r\n;a;b;c;"d;"\r\n0;1,5;2;3;4\r\n1;2;1;3;0\r\n2;0;0;1;1\r\n3;1;1;0;0\r\n',
}
CUSTOM = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: 2 } } } } }
node { name: "y" op: "ScaledTanh" input: "x" attr { key: "scale" value { f: 2 } } }
"""


def write_seeds(fixtures: Path, corpora: dict[str, Path]):
    for name, (function, x) in GRAPHS.items():
        graph = corpora["graphdef"] / f"{name}.pb"
        freeze(function, as_runs([x]), graph)
        text = str(tf.compat.v1.GraphDef.FromString(graph.read_bytes()))
        graph.with_suffix(".pbtxt").write_text(text)
        lathe("convert", graph, "-o", corpora["tflite"] / f"{name}.tflite")
        lathe("convert", graph, "-o", corpora["stablehlo-text"] / f"{name}.mlir", "--to=stablehlo")
        lathe("convert", graph, "-o", corpora["stablehlo-bytecode"] / f"{name}.mlirbc")
        lathe("convert", graph, "-o", corpora["stablehlo-bytecode"] / f"{name}.jax")
        traced = tf.function(function).get_concrete_function(tf.TensorSpec(x.shape))
        printed = tf.mlir.experimental.convert_function(traced)
        (corpora["mlir-text"] / f"{name}.mlir").write_text(printed)

    for text in Path(__file__).with_name("texts").iterdir():
        shutil.copy(text, corpora["mlir-text" if text.stem == "tfl" else "stablehlo-text"])

    dense, data = shutil.copy(corpora["graphdef"] / "dense.pb", fixtures), fixtures / "dense.npz"
    np.savez(data, x0=normal(3, 2, 4))
    lathe("calibrate", dense, "--calibration", data, "-o", corpora["statistics"] / "dense.json")
    for mode in ("int8", "weight-int4"):
        flags = ["--quantize", mode, "--min-elements", 1, "--calibration", data]
        lathe("convert", dense, "-o", corpora["tflite"] / f"{mode}.tflite", *flags)
    shutil.copy(ROOT / "test/Quantize/stored/recipe-1.json", corpora["recipe"])

    np.savez(corpora["npz"] / "plain.npz", x0=X, words=np.array(["é"]))
    np.savez_compressed(corpora["npz"] / "compressed.npz", x0=X)
    np.save(corpora["npz"] / "columns.npy", np.asfortranarray(X.astype(">f8")))

    weights, word = tf.Variable(normal(4, 3)), tf.Variable(["a", "bc"])
    model = fixtures / "saved_model"
    save(lambda x: (x @ weights, word.read_value()), as_runs([X]), [weights, word], str(model))
    shutil.copy(model / "saved_model.pb", corpora["savedmodel"])
    shutil.copy(model / "variables/variables.index", corpora["bundle"])
    for form in ("zip", "tar", "gztar"):
        shutil.make_archive(str(corpora["archive"] / form), form, model)

    for encoding, table in TABLES.items():
        (corpora["table"] / f"{encoding}.csv").write_text(table, encoding)
    (fixtures / "custom.pbtxt").write_text(CUSTOM)
    library = re.search(r"```mlir\n(.*?)```", (ROOT / "docs/op-libraries.md").read_text(), re.S)
    (corpora["op-library"] / "tanh.mlir").write_text(library[1])
    write_language_seeds(fixtures, corpora)


def write_language_seeds(fixtures, corpora):
    def split(parser, content, size):
        (corpora[parser] / "header").write_bytes(content[:size])
        (fixtures / f"{parser}.rest").write_bytes(content[size:])

    llama, bundle = fixtures / "llama", fixtures / "llama.litertlm"
    shutil.copy(llama / "config.json", corpora["config"])
    weights = (llama / "model.safetensors").read_bytes()
    split("safetensors", weights[8:], int.from_bytes(weights[:8], "little"))
    lathe("convert", llama, "-o", bundle, "--no-verify")
    split("litertlm", bundle.read_bytes(), 512)
