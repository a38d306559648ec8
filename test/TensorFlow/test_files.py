import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.core.framework import types_pb2
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2

from harness import ROOT, as_runs, assert_same, check_model, convert, lathe, normal, run_litert
from tf_harness import check_saved_model, freeze, run_tensorflow, save

RUNS = as_runs([normal(2, 128)])
SHARD = Path("saved_model/variables/variables.data-00000-of-00001")


def test_a_float_tensor_after_three_bools():
    flags, weights = tf.Variable([True, False, True]), tf.Variable(normal(128, 96))
    save(lambda x: (x @ weights, tf.cast(flags, tf.float32)), RUNS, [flags, weights])
    assert SHARD.read_bytes().index(weights.numpy().tobytes()) % 4 == 3
    check_saved_model("saved_model", RUNS)


def test_shards_and_slices():
    weights = [tf.Variable(normal(128, 300)), tf.Variable(normal(300, 7))]
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=40_000)
    save(
        lambda x: x @ weights[0] @ weights[1], RUNS, weights, experimental_sharding_callback=policy
    )
    assert len(list(SHARD.parent.glob("*.data-*"))) > 3
    check_saved_model("saved_model", RUNS)


def test_only_reachable_variables_are_checked():
    used, unused = tf.Variable(normal(128, 3)), tf.Variable(normal(64))
    save(lambda x: x @ used, RUNS, [used, unused])

    def damage(variable):
        content = bytearray(SHARD.read_bytes())
        content[content.index(variable.numpy().tobytes()) + 9] ^= 1
        SHARD.write_bytes(content)

    damage(unused)
    assert convert("saved_model")["verified"]
    damage(used)
    message = lathe("convert", "saved_model", "-o", "out.tflite", status=1).stderr
    assert SHARD.name in message and "checksum" in message


def test_variables_of_the_same_name_stay_apart():
    first, second = (tf.Variable(normal(128, seed=i), name="twin") for i in range(2))
    check_saved_model(save(lambda x: x * first + second, RUNS, [first, second]), RUNS)


def test_nested_functions_with_several_results():
    @tf.function(autograph=False)
    def inner(x):
        values, positions = tf.math.top_k(x, 3)
        return tf.unstack(values), positions

    check_saved_model(save(lambda x: (inner(x), inner(-x)), RUNS), RUNS)


def test_every_signature_is_written():
    root = tf.Module()
    root.weights = tf.Variable(normal(128, 64))
    spec = tf.TensorSpec([2, 128], name="x0")
    functions = {"double": lambda x: 2 * x @ root.weights, "plain": lambda x: x @ root.weights}
    traced = {
        k: tf.function(f, autograph=False).get_concrete_function(spec) for k, f in functions.items()
    }
    tf.saved_model.save(root, "saved_model", traced)
    assert convert("saved_model")["signatures"] == ["double", "plain"]
    for key in functions:
        assert_same(run_litert("model.tflite", RUNS, key), run_tensorflow("saved_model", RUNS, key))


def test_a_saved_model_as_text():
    weights = tf.Variable(normal(128, 3))
    wanted = run_tensorflow(save(lambda x: x @ weights, RUNS, [weights]), RUNS)
    binary = Path("saved_model/saved_model.pb")
    message = saved_model_pb2.SavedModel.FromString(binary.read_bytes())
    binary.with_suffix(".pbtxt").write_text(text_format.MessageToString(message))
    binary.unlink()
    check_model("saved_model", RUNS, wanted)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_graph_as_text(encoding):
    flags, wanted = freeze(lambda x: tf.nn.relu(x @ normal(128, 5)), RUNS)
    graph = tf.compat.v1.GraphDef.FromString(Path("graph.pb").read_bytes())
    text = "# A comment.\n" + text_format.MessageToString(graph)
    Path("graph.pbtxt").write_text(text, encoding, newline="\r\n")
    check_model("graph.pbtxt", RUNS, wanted, *flags)


@pytest.mark.parametrize(
    "fields, wanted",
    [
        ("dtype: DT_FLOAT float_val: [1, 2]", np.float32([1, 2, 2, 2])),
        ("dtype: DT_INT64", np.int64([0, 0, 0, 0])),
        ("dtype: DT_HALF half_val: 15360", np.float16([1, 1, 1, 1])),
        ("dtype: DT_COMPLEX64 scomplex_val: [1, 2, 3, 4]", np.complex64([1 + 2j] + 3 * [3 + 4j])),
    ],
)
def test_a_short_list_of_values_fills_its_shape(fields, wanted):
    tensor = f"tensor {{ {fields} tensor_shape {{ dim {{ size: 4 }} }} }}"
    node = f'node {{ name: "c" op: "Const" attr {{ key: "value" value {{ {tensor} }} }} }}'
    Path("graph.pbtxt").write_text(node)
    check_model("graph.pbtxt", [{}], [{"c": wanted}], "--outputs", "c")


def test_our_field_numbers_are_tensorflows():
    ours = (ROOT / "lib/Import/TensorFlow/Files/Wire.proto").read_text()
    theirs = {}

    def collect(message):
        if message.name not in theirs:
            theirs[message.name] = message
            for field in message.fields:
                if field.message_type:
                    collect(field.message_type)

    for root in (
        saved_model_pb2.SavedModel,
        tensor_bundle_pb2.BundleEntryProto,
        tensor_bundle_pb2.BundleHeaderProto,
    ):
        collect(root.DESCRIPTOR)
    collect(trackable_object_graph_pb2.TrackableObjectGraph.DESCRIPTOR)
    # One message of ours serves both of TensorFlow's object graphs.
    theirs["ObjectGraph"] = theirs["SavedObjectGraph"]
    theirs["Object"] = theirs["TrackableObject"]
    theirs["Child"] = theirs["ObjectReference"]
    theirs["Attribute"] = theirs["SerializedTensor"]
    theirs["Function"] = theirs["SavedConcreteFunction"]
    scopes, checked = [], 0
    for kind, scope, name, number in re.findall(
        r"(message|enum|oneof) (\w+) {|(\w+) = (\d+);|}", ours
    ):
        if kind:
            scopes.append(scopes[-1] if kind == "oneof" else scope)
        elif not name:
            scopes.pop()
        elif name.startswith("DT_"):
            assert getattr(types_pb2, name) == int(number)
        elif not scopes[-1].endswith("Entry"):
            assert theirs[scopes[-1]].fields_by_name[name].number == int(number), name
            checked += 1
    assert checked > 60
