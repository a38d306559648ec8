from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, builtin_name, check_model, normal, read_tflite
from tf_harness import check, trace


def test_buffers_are_aligned_and_stored_once():
    weights = normal(33, 333)

    def model(x, y):
        return x @ weights.copy(), y @ weights.copy(), x[0, :3] + np.float32([1, 2, 3])

    check(model, normal(2, 33), normal(3, 33))
    content = Path("model.tflite").read_bytes()
    assert len(content) < 1.1 * weights.nbytes
    stored = weights.T.tobytes(), np.float32([1, 2, 3]).tobytes()
    assert [content.index(data) % 16 for data in stored] == [0, 0]


def test_an_input_of_unknown_rank_stays_so():
    with tf.Graph().as_default() as graph:
        tf.tanh(tf.compat.v1.placeholder(tf.float32, None, "x") * 2, "y")
    Path("graph.pb").write_bytes(graph.as_graph_def().SerializeToString())
    runs = [{"x": normal(3)}, {"x": normal(2, 4)}]
    check_model("graph.pb", runs, [{"y": np.tanh(2 * run["x"])} for run in runs])


def versions(path):
    return {builtin_name(code): code.version for code in read_tflite(path).operatorCodes}


@pytest.mark.parametrize(
    "builtin, function, x",
    [
        ("ADD", lambda x: x + 2, np.arange(3)),
        ("CONV_2D", lambda x: tf.nn.conv2d(x, normal(1, 1, 2, 6), 1, "SAME"), normal(1, 3, 3, 4)),
        ("CONV_2D", lambda x: tf.nn.conv2d(x, normal(3, 3, 4, 6), 1, "SAME"), normal(1, 3, 3, 4)),
        ("FULLY_CONNECTED", lambda x: x @ normal(4, 5) + normal(5), normal(2, 4)),
        ("GATHER", lambda x: tf.gather(normal(2, 5), x, batch_dims=1), np.int32([[1], [4]])),
        ("RESIZE_BILINEAR", lambda x: tf.image.resize(x, [5, 5]), normal(1, 3, 3, 4)),
        ("TRANSPOSE", tf.transpose, normal(2, 3, 2, 3, 2)),
        ("TRANSPOSE", tf.transpose, normal(2, 3) > 0),
    ],
)
def test_versions_are_those_of_tensorflows_converter(builtin, function, x):
    check(function, x)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [trace(function, as_runs([x]))], tf.Module()
    )
    Path("peer.tflite").write_bytes(converter.convert())
    assert versions("model.tflite")[builtin] == versions("peer.tflite")[builtin]
