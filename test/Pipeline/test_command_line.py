import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import ROOT, as_runs, assert_same, convert, lathe, normal, read_tflite, run_litert
from tf_harness import check_saved_model, freeze

EXAMPLE = ROOT / "examples/digits/saved_model"


def refusal(model, *flags, status=1):
    message = lathe("convert", model, "-o", "out.tflite", *flags, status=status).stderr
    assert not Path("out.tflite").exists()
    return message


def test_the_example_converts():
    check_saved_model(EXAMPLE, [{"image": normal(n, 8, 8, 1)} for n in (1, 3)])


def test_bytes_do_not_depend_on_threads():
    for threads in (1, 3):
        convert(EXAMPLE, "--threads", threads, output=f"{threads}.tflite")
    assert Path("1.tflite").read_bytes() == Path("3.tflite").read_bytes()


def test_inspect_lists_ports_and_operators():
    convert(EXAMPLE)
    facts = json.loads(lathe("inspect", "model.tflite", "--json").stdout)
    inputs = facts["signatures"]["serving_default"]["inputs"]
    assert inputs == [{"name": "image", "dtype": "float32", "shape": [None, 8, 8, 1]}]
    assert facts["operators"]["CONV_2D"] > 0
    assert "'image': float32[?,8,8,1]" in lathe("inspect", EXAMPLE).stdout


@pytest.mark.parametrize(
    "content, cause",
    [
        (None, "No such file"),
        (b"", "it is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(40), "not a SavedModel, a GraphDef, or a .tflite"),
        (b"\x89HDF\r\n\x1a\n" + bytes(40), "model.export()"),
        (b"node { name: 'x' op: ", "line 1"),
    ],
)
def test_a_foreign_file_is_named(content, cause):
    if content is not None:
        Path("my model.pb").write_bytes(content)
    message = refusal("my model.pb")
    assert "'my model.pb'" in message and cause in message


@pytest.mark.parametrize(
    "name",
    ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"],
)
@pytest.mark.parametrize("damage", ["cut short", "missing"])
def test_a_damaged_part_of_a_saved_model_is_named(name, damage):
    path = Path(shutil.copytree(EXAMPLE, "model")) / name
    if damage == "missing":
        path.unlink()
    else:
        os.truncate(path, path.stat().st_size // 8)
    message = refusal("model")
    assert path.name in message
    assert damage == "missing" or "cut short" in message


def test_a_truncated_tflite_is_named():
    convert(EXAMPLE)
    os.truncate("model.tflite", os.path.getsize("model.tflite") // 2)
    assert "'model.tflite': it is damaged or cut short" in refusal("model.tflite")


def test_all_unsupported_ops_are_listed_at_once():
    with tf.Graph().as_default() as graph:
        path = tf.compat.v1.placeholder(tf.string, [], "path")
        image = tf.io.decode_png(tf.io.read_file(path, name="load"), name="decode")
        tf.io.encode_jpeg(image // 2, name="encode")
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    message = refusal("graph.pb")
    assert len(message.splitlines()) < 15
    for word in ("ReadFile", "'load'", "DecodePng", "'decode'", "EncodeJpeg", "'encode'"):
        assert word in message


def test_a_model_is_cut_at_named_layers():
    def model(x):
        halves = tf.split(tf.exp(x, name="middle") + 1, 2, name="split")
        return tf.tanh(halves[0])

    freeze(model, as_runs([normal(4, 3)]))
    convert("graph.pb", "--inputs", "middle", "--outputs", "split:1,y0")
    x = normal(4, 3)
    wanted = {"split:1": x[2:] + 1, "y0": np.tanh(x[:2] + 1)}
    assert_same(run_litert("model.tflite", [{"middle": x}]), [wanted])


def test_input_shape_pins_a_dynamic_size():
    convert(EXAMPLE, "--input-shape", "image=5,8,8,1")
    graph = read_tflite().subgraphs[0]
    assert list(graph.tensors[graph.outputs[0]].shape) == [5, 10]
    assert all(tensor.shapeSignature is None for tensor in graph.tensors)


@pytest.mark.parametrize(
    "flags, status, hint",
    [
        (["--signature", "predict"], 1, "'serving_default'"),
        (["--outputs", "nothing"], 1, "'logits'"),
        (["--input-shape", "picture=1,8,8,1"], 1, "'image'"),
        (["--input-shape", "image=1,9,8,1"], 1, "float32[?,8,8,1]"),
        (["--input-shape", "image=1x8"], 2, "NAME=1,224,?,3"),
        (["--frobnicate"], 2, "--frobnicate"),
    ],
)
def test_a_wrong_flag_says_what_would_be_right(flags, status, hint):
    assert hint in refusal(EXAMPLE, *flags, status=status)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: np.savez_compressed("data.npz", image=x),
        lambda x: np.savez("data.npz", image=np.asfortranarray(x)),
        lambda x: np.savez("data.npz", image=x.astype(">f4")),
        lambda x: np.savez("data.npz", image=x.astype(np.float64), labels=np.array(["é"])),
        lambda x: (np.save("data.npy", x), os.rename("data.npy", "data.npz")),
    ],
)
def test_arrays_are_taken_however_numpy_saved_them(write):
    x = normal(2, 8, 8, 1)
    np.savez("plain.npz", image=x)
    write(x)
    lathe("run", EXAMPLE, "--data", "plain.npz", "-o", "a.npz", "--data", "data.npz", "-o", "b.npz")
    np.testing.assert_array_equal(np.load("a.npz")["logits"], np.load("b.npz")["logits"])


@pytest.mark.parametrize(
    "arrays, cause",
    [
        ({"picture": normal(1, 8, 8, 1)}, "no array for the input 'image'"),
        ({"image": normal(8, 8)}, "must be float32[?,8,8,1], not float32[8,8]"),
        ({"image": np.array([{}], object)}, "pickled"),
    ],
)
def test_wrong_data_is_named(arrays, cause):
    np.savez("data.npz", **arrays)
    message = lathe("run", EXAMPLE, "--data", "data.npz", "-o", "out.npz", status=1).stderr
    assert "'data.npz'" in message and cause in message
    assert not Path("out.npz").exists()
