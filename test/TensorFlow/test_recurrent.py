"""Recurrent layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.src.backend.tensorflow.rnn import _cudnn_gru, _cudnn_lstm

from harness import as_runs, assert_same, check_model, convert, normal, operators, run_litert
from tf_harness import check, check_saved_model, run_tensorflow

I32 = np.int32


def test_keras_layers_masked_backward_and_bidirectional():
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(9, 4, mask_zero=True)(ids)
    x = layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x)
    x = layers.GRU(5, return_sequences=True, go_backwards=True)(x)
    keras.Model(ids, layers.SimpleRNN(2)(x)).export("saved_model", verbose=False)
    runs = [{"ids": I32([[1, 5, 0, 0], [3, 8, 2, 7]])}, {"ids": I32([[4], [2], [6]])}]
    ops = check_saved_model("saved_model", runs)
    # Each of the four is tiled, as its length is dynamic.
    assert ops["WHILE"] == 4 * 3
    assert not ops["PAD"]


def test_fused_lstms_forget_the_run_before():
    x = keras.Input((5, 3), name="x")
    y = layers.Bidirectional(layers.LSTM(4, return_sequences=True))(x)
    y = layers.LSTM(6, bias_initializer="random_normal")(layers.GRU(3, return_sequences=True)(y))
    keras.Model(x, y).export("saved_model", verbose=False)
    runs = [{"x": 3 * normal(2, 5, 3, seed=seed)} for seed in range(3)]
    report = convert(
        "saved_model", "--signature", "serving_default", "--fuse-rnn", "--input-shape", "x=2,5,3"
    )
    assert report["verified"]
    assert len(report["warnings"]) == 1
    assert "gru" in report["warnings"][0]
    assert (operators()["UNIDIRECTIONAL_SEQUENCE_LSTM"], operators()["WHILE"]) == (3, 1)
    assert_same(run_litert("model.tflite", runs), run_tensorflow("saved_model", runs))


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_the_cudnn_op_means_what_the_layer_does(kind, monkeypatch):
    # Keras puts the gates into cuDNN's order only on such a build.
    build = tf.sysconfig.get_build_info() | {"is_cuda_build": True}
    monkeypatch.setattr(tf.sysconfig, "get_build_info", lambda: build)
    layer = getattr(layers, kind)(
        4, return_sequences=True, bias_initializer="random_normal", zero_output_for_mask=True
    )
    runs = as_runs([normal(3, 5, 2), I32([5, 2, 1])], [normal(3, 2, 2), I32([1, 2, 2])])
    start = [normal(3, 4), normal(3, 4, seed=1)][: 2 if kind == "LSTM" else 1]
    wanted = [
        {"y": layer(x, [tf.constant(s) for s in start], tf.sequence_mask(lengths))}
        for x, lengths in (run.values() for run in runs)
    ]
    weights = layer.get_weights()
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [3, None, 2], "x0")
        mask = tf.sequence_mask(tf.compat.v1.placeholder(tf.int32, [3], "x1"), tf.shape(x)[1])
        on_gpu = _cudnn_lstm if kind == "LSTM" else _cudnn_gru
        tensors = [tf.constant(array) for array in (*start, *weights)]
        tf.identity(on_gpu(x, *tensors, mask, False, False, True)[1], "y")
    assert "CudnnRNNV3" in {op.type for op in graph.get_operations()}
    tf.io.write_graph(graph, ".", "graph.pb", as_text=False)
    check_model("graph.pb", runs, wanted, "--outputs", "y")


@pytest.mark.parametrize("op", [tf.raw_ops.BlockLSTM, tf.raw_ops.BlockLSTMV2])
def test_block_lstm(op):
    weights = {name: normal(3, seed=i) for i, name in enumerate(["wci", "wcf", "wco"])}
    weights |= {"w": normal(5, 12), "b": normal(12), "use_peephole": True}

    def layer(x, state):
        made = op(seq_len_max=5, x=x, cs_prev=4 * state, h_prev=state, **weights)
        return made.h, made.cs, made.f[:5]

    check(layer, normal(7, 2, 2), normal(2, 3))
