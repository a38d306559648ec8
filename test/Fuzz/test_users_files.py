"""A model reads no file but its own, and no fault costs the user one."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from harness import BIN, ROOT, convert, lathe, normal
from tf_harness import save

EXAMPLE = ROOT / "examples/digits/saved_model"


def all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def vocabulary(path):
    initializer = tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1)
    return tf.lookup.StaticHashTable(initializer, -1)


@pytest.mark.parametrize("name", ["../../words.txt", "inner/../../../words.txt", "absolute"])
def test_an_asset_outside_the_model_is_refused(name):
    Path("words.txt").write_text("private\n")
    table = vocabulary("words.txt")
    save(table.lookup, [{"x": np.array([b"a"])}], [table])
    graph = Path("saved_model/saved_model.pb")
    model = SavedModel.FromString(graph.read_bytes())
    asset = model.meta_graphs[0].asset_file_def[0]
    asset.filename = os.path.abspath("words.txt") if name == "absolute" else name
    graph.write_bytes(model.SerializeToString())
    message = lathe("convert", "saved_model", "-o", "out.tflite", status=1).stderr
    assert "outside the model's folder" in message


def test_a_path_in_the_graph_is_not_opened():
    Path("words.txt").write_text("private\n")
    with tf.Graph().as_default() as graph:
        y = vocabulary("words.txt").lookup(tf.compat.v1.placeholder(tf.string, [1], "x"))
        tf.compat.v1.tables_initializer()
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    done = lathe("convert", "graph.pb", "--outputs", y.op.name, "-o", "out.tflite", status=1)
    assert "not among the assets" in done.stderr


def test_shards_are_sought_beside_the_index_whatever_the_graph_says():
    graph = Path(shutil.copytree(EXAMPLE, "model")) / "saved_model.pb"
    Path("model/variables/variables.data-00000-of-00001").rename("other.data-00000-of-00001")
    shutil.copy("model/variables/variables.index", "other.index")
    model = SavedModel.FromString(graph.read_bytes())
    meta_graph = model.meta_graphs[0]
    name = meta_graph.saver_def.filename_tensor_name.split(":")[0]
    (node,) = (node for node in meta_graph.graph_def.node if node.name == name)
    node.op = "Const"
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(os.path.abspath("other")))
    graph.write_bytes(model.SerializeToString())
    message = lathe("convert", "model", "-o", "out.tflite", status=1).stderr
    assert "model/variables/variables.data-00000-of-00001" in message


@pytest.mark.parametrize(
    "words",
    [
        ["convert", EXAMPLE, "--to", "tflite"],
        ["convert", EXAMPLE, "--to", "stablehlo"],
        ["convert", EXAMPLE, "--to", "mlir"],
        ["run", EXAMPLE, "--data", "data.npz"],
    ],
    ids=["tflite", "stablehlo", "mlir", "npz"],
)
def test_a_write_that_fails_leaves_the_old_file(words):
    np.savez("data.npz", image=normal(64, 8, 8, 1))
    Path("out").write_text("old")
    before = all_files()
    command = ["prlimit", "--fsize=1000", BIN / "lathe", *words, "-o", "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "cannot write" in done.stderr
    assert all_files() == before


def test_a_kill_leaves_the_old_file():
    """The output is written, and its verification waits for data from a pipe."""
    Path("out.tflite").write_text("old")
    os.mkfifo("data.npz")
    before = all_files()
    command = [BIN / "lathe", "convert", EXAMPLE, "-o", "out.tflite", "--data", "data.npz"]
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            try:
                pipe = os.open("data.npz", os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                time.sleep(0.01)
                continue
            process.kill()
            process.wait()
            os.close(pipe)
    assert process.returncode == -9
    assert all_files() == before


@pytest.mark.parametrize(
    "words",
    [
        ["convert", "model.tflite", "--quantize", "dynamic", "-o", "./model.tflite"],
        ["convert", "model.tflite", "-o", "link.tflite"],
        ["convert", "model", "-o", "model/saved_model.pb"],
        ["convert", "model", "-o", "model/variables/variables.index"],
        ["convert", "model", "--data", "data.npz", "-o", "data.npz"],
        ["calibrate", "model", "--calibration", "data.npz", "-o", "data.npz"],
        ["run", "model.tflite", "--data", "data.npz", "-o", "data.npz"],
        ["run", "model.tflite", "--data", "data.npz", "-o", "model.tflite"],
    ],
    ids=" ".join,
)
def test_an_input_is_never_the_output(words):
    convert(shutil.copytree(EXAMPLE, "model"))
    os.symlink("model.tflite", "link.tflite")
    np.savez("data.npz", image=normal(1, 8, 8, 1))
    before = all_files()
    assert "is also an input" in lathe(*words, status=2).stderr
    assert all_files() == before


def test_an_output_beside_the_models_files_can_be_replaced():
    shutil.copytree(EXAMPLE, "model")
    for _ in range(2):
        assert convert("model", output="model/model.tflite")["verified"]
