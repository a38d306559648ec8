"""Functions that stand for an op, and TFLite_Detection_PostProcess above all."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

from devices import run_on
from harness import (
    as_runs,
    assert_same,
    convert,
    lathe,
    normal,
    operators,
    read_tflite,
    run_lathe,
    run_litert,
    run_session,
)
from tf_harness import check_saved_model, save

NAME = "TFLite_Detection_PostProcess"
ANCHORS = np.concatenate([abs(normal(40, 2)) / 3, np.full((40, 2), 0.4, "float32")], 1)
RUNS = as_runs([normal(1, 40, 4), normal(1, 40, 4, seed=1)])


def options(**changes):
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    limits = {"max_detections": 6, "max_classes_per_detection": 1, "num_classes": 3}
    rules = {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.5, "use_regular_nms": False}
    return scales | limits | rules | changes


def tag(name, attributes):
    kinds = {bool: "b", int: "i", float: "f"}
    entries = [
        f'attr {{ key: "{key}" value {{ {kinds[type(value)]}: {str(value).lower()} }} }}'
        for key, value in attributes.items()
    ]
    return " ".join([f'name: "{name}"', *entries])


def save_detector(attributes):
    @tf.function(experimental_implements=tag(NAME, attributes), autograph=False)
    def stub(boxes, scores, anchors):
        return [tf.constant(0.0) for _ in range(4)]

    return save(lambda boxes, x: stub(boxes, tf.sigmoid(x), tf.constant(ANCHORS)), RUNS)


def counted_rows(outputs, rows_per_box=1):
    """LiteRT leaves the others unwritten."""
    rows = int(outputs["y3"][0]) * rows_per_box
    assert rows > 0
    return {name: x if name == "y3" else x[:, :rows] for name, x in outputs.items()}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"max_classes_per_detection": 2},
        {"num_classes": 4, "max_detections": 50},
        {"use_regular_nms": True},
    ],
)
def test_the_stub_of_an_ssd_is_its_post_processing(changes):
    model = save_detector(options(**changes))
    Path("peer.tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(model).convert())
    report = convert(model)
    assert report["verified_with"] == "litert" and report["verified"]
    assert operators() == {"LOGISTIC": 1, "CUSTOM": 1}
    rows = changes.get("max_classes_per_detection", 1)
    wanted = counted_rows(run_litert("peer.tflite", RUNS)[0], rows)
    assert convert("peer.tflite", output="again.tflite")["verified"]
    for (got,) in (
        run_litert("model.tflite", RUNS),
        run_litert("again.tflite", RUNS),
        run_lathe(model, RUNS),
        run_session(model, RUNS),
    ):
        assert_same([counted_rows(got, rows)], [wanted])


def test_each_class_has_its_limit():
    model = save_detector(options(use_regular_nms=True, detections_per_class=1))
    assert convert(model)["verified"]
    (got,) = run_litert("model.tflite", RUNS)
    assert sorted(counted_rows(got)["y1"][0]) == [0, 1, 2]


def test_a_detector_is_quantized_and_runs_on_micro():
    model = save_detector(options())
    np.savez("samples.npz", x0=normal(20, 40, 4), x1=normal(20, 40, 4, seed=1))
    assert convert(model, "--quantize", "int8", "--calibration", "samples.npz")["verified"]
    convert(model, "--target", "micro")
    wanted = counted_rows(run_lathe(model, RUNS)[0])
    assert_same([counted_rows(run_on("micro", RUNS[0]).outputs)], [wanted])


def test_the_node_of_a_frozen_ssd():
    with tf.Graph().as_default() as graph:
        tf.compat.v1.placeholder("float32", [1, 40, 4], "x0")
        tf.sigmoid(tf.compat.v1.placeholder("float32", [1, 40, 4], "x1"), "scores")
        tf.constant(ANCHORS, name="anchors")
    frozen = graph.as_graph_def()
    node = frozen.node.add(name="detect", op=NAME, input=["x0", "scores", "anchors"])
    for key, value in options().items():
        setattr(node.attr[key], "i" if isinstance(value, int) else "f", value)
    Path("graph.pb").write_bytes(frozen.SerializeToString())
    assert convert("graph.pb", "--outputs", "detect,detect:1,detect:2,detect:3")["verified"]
    got = Interpreter("model.tflite").get_signature_runner()(**RUNS[0])
    (wanted,) = run_lathe(save_detector(options()), RUNS)
    got = {f"y{i}": got[name] for i, name in enumerate(sorted(got))}
    assert_same([counted_rows(got)], [counted_rows(wanted)])


def save_tagged(implements, body):
    function = tf.function(lambda x: body(x), experimental_implements=implements, autograph=False)
    return save(lambda x: function(x + 1), as_runs([normal(4)]))


@pytest.mark.parametrize(
    ("implements", "body"),
    [
        (tag("Mine", {"tfl_fusable_op": True, "depth": 3}), tf.tanh),
        (tag("Mine", {"depth": 3}), tf.zeros_like),
        (tag("Mine", {"depth": 3}), tf.identity),
    ],
)
def test_another_stub_is_an_op_that_is_not_known(implements, body):
    model = save_tagged(implements, body)
    printed = lathe("convert", model, "-o", "model.tflite", status=1).stderr
    assert "Mine" in printed and "--allow-custom-ops" in printed
    assert not convert(model, "--allow-custom-ops")["verified"]
    file = read_tflite()
    custom = file.subgraphs[0].operators[-1]
    assert file.operatorCodes[custom.opcodeIndex].customCode == b"Mine"
    assert flexbuffers.Loads(bytes(custom.customOptions)) == {"depth": 3}


def test_a_tagged_function_with_a_real_body_means_that():
    assert check_saved_model(save_tagged("my_tanh", tf.tanh), as_runs([normal(4)]))["TANH"] == 1
