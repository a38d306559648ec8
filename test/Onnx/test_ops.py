"""Older opsets, dynamic sizes, and ONNX Runtime's own ops."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from harness import normal
from onnx_models import check, one_node, parse

MS = "com.microsoft."
IMAGE = normal(1, 4, 7, 6)
ROWS = normal(2, 5, 16)
MASK = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32)
BYTES = np.random.default_rng(0).integers(0, 256, (8, 2, 16), np.uint8)
SIGNED = np.random.default_rng(0).integers(-60, 60, (16, 48), np.int8)
ANGLES = np.cos(normal(16, 4)), np.sin(normal(16, 4))
STEPS = normal(5, 2, 3)


def f32(*values):
    return np.array(values, np.float32)


def recurrent(op, gates, **attributes):
    weights = [normal(2, gates * 4, 3), normal(2, gates * 4, 4) / 2, normal(2, gates * 8)]
    inputs = [STEPS, *weights, np.array([5, 2], np.int32), normal(2, 2, 4)]
    return one_node(
        op, inputs, [1, 2, 3], 2, 14, hidden_size=4, direction="bidirectional", **attributes
    )


def attention(mask, **attributes):
    inputs = [ROWS, normal(16, 48) / 4, normal(48), mask]
    return one_node(MS + "Attention", inputs, [1, 2], num_heads=2, **attributes)


def grouped(length, past, last, **attributes):
    caches = [normal(2, 2, past, 16, seed=seed) for seed in (1, 2)]
    parts = [normal(2, length, 64), normal(2, length, 32), normal(2, length, 32, seed=1)]
    angles = np.cos(normal(16, 8)), np.sin(normal(16, 8))
    inputs = [*parts, *caches, np.int32([last, last]), np.int32(last + 1), *angles]
    return one_node(
        MS + "GroupQueryAttention", inputs, [6, 7, 8], 3, num_heads=4, kv_num_heads=2, **attributes
    )


NODES = {
    "softmax flattens": one_node("Softmax", [IMAGE], opset=11, axis=1),
    "log softmax flattens": one_node("LogSoftmax", [IMAGE], opset=7, axis=2),
    "clip by attributes": one_node("Clip", [IMAGE], opset=10, min=-0.5, max=0.25),
    "slice by attributes": one_node("Slice", [IMAGE], opset=9, starts=[1], ends=[2**62], axes=[2]),
    "pad by attributes": one_node(
        "Pad", [IMAGE], opset=10, pads=[0, 0, 1, 2, 0, 0, 0, -1], value=2.0
    ),
    "split by attributes": one_node("Split", [IMAGE], outputs=2, opset=11, split=[1, 3], axis=1),
    "sum by attributes": one_node("ReduceSum", [IMAGE], opset=11, axes=[-1, 1], keepdims=0),
    "top k by attribute": one_node("TopK", [IMAGE], outputs=2, opset=9, k=2, axis=2),
    "upsample": one_node("Upsample", [IMAGE], opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode="linear"),
    "old resize": one_node("Resize", [IMAGE, f32(1, 1, 2, 3)], [1], opset=10),
    "grouped transposed": one_node(
        "ConvTranspose",
        [IMAGE, normal(4, 3, 3, 2)],
        [1],
        group=2,
        strides=[2, 3],
        pads=[1, 0, 0, 1],
    ),
    "same lower": one_node(
        "Conv", [IMAGE, normal(5, 4, 2, 4)], [1], auto_pad="SAME_LOWER", strides=[2, 1]
    ),
    "negative max pool": one_node(
        "MaxPool", [-abs(IMAGE)], kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]
    ),
    "padded lstm": recurrent("LSTM", 4, clip=1.5),
    "padded gru": recurrent("GRU", 3, linear_before_reset=1),
    "rnn activations": recurrent(
        "RNN",
        1,
        activations=["LeakyRelu", "HardSigmoid"],
        activation_alpha=[0.1, 0.3],
        activation_beta=[0.4, 0.4],
    ),
    "attention": attention(MASK),
    "attention by lengths": attention(np.int32([3, 5]), unidirectional=1),
    "multi-head": one_node(
        MS + "MultiHeadAttention",
        [ROWS, normal(2, 5, 16, seed=1), ROWS, normal(48), MASK],
        [3],
        num_heads=4,
    ),
    "grouped prompt": grouped(5, 0, 4, do_rotary=1),
    "grouped step": grouped(1, 6, 6, do_rotary=1, rotary_interleaved=1, local_window_size=3),
    "rotary": one_node(MS + "RotaryEmbedding", [ROWS, np.int64([2]), *ANGLES], [2, 3]),
    "skip norm": one_node(
        MS + "SkipLayerNormalization",
        [ROWS, ROWS * 2, normal(16), normal(16, seed=1), normal(16, seed=2)],
        [2, 3, 4],
    ),
    "skip rms": one_node(
        MS + "SkipSimplifiedLayerNormalization", [ROWS, ROWS * 2, normal(16)], [2]
    ),
    "embedding": one_node(
        MS + "EmbedLayerNormalization",
        [MASK * 3, MASK, normal(9, 16), normal(8, 16), normal(2, 16), normal(16), normal(16), MASK],
        [2, 3, 4, 5, 6],
        2,
    ),
    "bias gelu": one_node(MS + "BiasGelu", [ROWS, normal(16)], [1]),
    "fast gelu": one_node(MS + "FastGelu", [ROWS, normal(16)], [1]),
    "quick gelu": one_node(MS + "QuickGelu", [ROWS]),
    "fused product": one_node(MS + "FusedMatMul", [ROWS, ROWS], transB=1, alpha=0.5),
    "fused gemm": one_node(
        MS + "FusedGemm",
        [ROWS[0], normal(16, 3)],
        [1],
        activation="LeakyRelu",
        activation_alpha=0.2,
    ),
    "fused conv": one_node(
        MS + "FusedConv",
        [IMAGE, normal(2, 4, 3, 3)],
        [1],
        activation="Clip",
        activation_params=[0.0, 6.0],
    ),
    "4 bits": one_node(
        MS + "MatMulNBits",
        [normal(3, 64), BYTES, normal(16)],
        [1, 2],
        K=64,
        N=8,
        bits=4,
        block_size=32,
    ),
    "4 bits with zeros": one_node(
        MS + "MatMulNBits",
        [normal(3, 60), BYTES, normal(16), BYTES[:, 0, 0].copy()],
        [1, 2, 3],
        K=60,
        N=8,
        bits=4,
        block_size=32,
    ),
    "table of 4 bits": one_node(
        MS + "GatherBlockQuantized",
        [BYTES.reshape(8, 32), MASK * 5, normal(8, 2)],
        [0, 2],
        block_size=32,
    ),
    "dynamic product": one_node(
        MS + "DynamicQuantizeMatMul", [ROWS, SIGNED, abs(normal(48)) / 50], [1, 2]
    ),
    "quantized attention": one_node(
        MS + "QAttention",
        [
            BYTES[:2].reshape(2, 2, 16),
            SIGNED,
            normal(48),
            f32(0.01),
            f32(0.01),
            None,
            np.uint8([120]),
            np.int8([0]),
        ],
        [1, 2, 3, 4, 6, 7],
        num_heads=2,
    ),
}


@pytest.mark.parametrize("name", NODES)
def test_node(name):
    check(*NODES[name], rtol=3e-4)


def test_shape_arithmetic_needs_no_64_bits():
    model = parse(
        """g (float[n, t, 8] x, float[1, 1, t] row)
        => (float[n, t, 2, 4] y, float[n, 3, t] z, int64 count)
        <int64 zero = {0}, int64 one = {1}, int64[1] axis = {0}, int64[2] heads = {2, 4},
         int64[1] three = {3}, int64[1] same = {-1}, int64[3] ones = {1, 1, 1},
         int64[1] none = {0}> {
          shape = Shape(x)
          n = Gather(shape, zero)
          t = Gather(shape, one)
          batch = Unsqueeze(n, axis)
          cut = Concat<axis = 0>(batch, none, heads)
          y = Reshape(x, cut)
          asked = Concat<axis = 0>(batch, three, same)
          open = Equal(asked, same)
          sizes = Where(open, ones, asked)
          z = Expand(row, sizes)
          both = Mul(n, t)
          count = Div(both, t)
        }"""
    )
    check(model, *({"x": normal(n, t, 8), "row": normal(1, 1, t)} for n, t in [(2, 5), (1, 3)]))


def test_layers_take_any_image_size():
    model = parse(
        """g (float[n, 4, h, w] x) => (float[] y) {
          a = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, k)
          b = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(a)
          c = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 0, 0]>(b)
          d = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(c, k)
          e = Resize<mode = "cubic">(d, "", scales)
          y = InstanceNormalization(e, v, v)
        }""",
        k=normal(4, 4, 3, 3),
        v=normal(4),
        scales=f32(1, 1, 1.5, 2),
    )
    check(model, {"x": normal(1, 4, 17, 20)}, {"x": normal(2, 4, 14, 11)})


def test_the_guard_of_masked_rows_keeps_its_meaning_on_xnnpack():
    model = parse(
        """g (float[2, 8, 4] q, float[2, 4, 8] k, float[1, 8, 8] mask) => (float[2, 8, 4] y)
        <float zero = {0}> {
          scores = MatMul(q, k)
          masked = Add(scores, mask)
          p = Softmax(masked)
          dead = IsNaN(p)
          safe = Where(dead, zero, p)
          y = MatMul(safe, q)
        }"""
    )
    mask = np.where(np.tri(8, k=-1), 0, -np.inf).astype(np.float32)[None]
    check(model, {"q": normal(2, 8, 4), "k": normal(2, 4, 8), "mask": mask})
    # The rows are found from the mask, so no select follows the softmax.
    ops = [op["op_name"] for op in Interpreter("model.tflite")._get_ops_details()]
    assert not {"SELECT_V2", "NOT_EQUAL"} & set(ops[ops.index("SOFTMAX") :])
