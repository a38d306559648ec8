"""Each rewrite, on a graph where it must fire and on one where it must not. `check` holds both
the graph as read and the rewritten file against TensorFlow."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from harness import as_runs, convert, lathe, normal, operators, xnnpack_partitions
from tf_harness import check, check_saved_model, save
from tflite_builder import Graph, check_graph

X = normal(2, 6, 8)
IMAGE = normal(1, 5, 6, 4)
TO_CHANNELS_FIRST, TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def dense(x, units=8, seed=0):
    weights = normal(x.shape[-1], units, seed=seed) / 3
    return tf.einsum("...i,io->...o", x, weights) + normal(units, seed=seed)


def conv(x, taps=3, padding="SAME"):
    return tf.nn.conv2d(x, normal(taps, taps, x.shape[-1], 4), 1, padding)


def heads(x, seed, count=2):
    shape = tf.concat([tf.shape(x)[:2], [count, 8 // count]], 0)
    return tf.transpose(tf.reshape(dense(x, seed=seed), shape), (0, 2, 1, 3))


def scores(x):
    return tf.matmul(heads(x, 1), heads(x, 2), transpose_b=True)


def turned(x):
    return tf.transpose(x, TO_CHANNELS_FIRST)


def both(value, function):
    """Makes `value` a result too, so that it cannot be rewritten away."""
    return value, function(value)


def residual(x):
    shifted = x + normal(8)
    return shifted + dense(tf.tanh(dense(shifted)), seed=1)


def padded_turn(x):
    return tf.pad(turned(x), [[0, 0], [0, 1], [2, 0], [1, 3]])


def flatten(x):
    return tf.reshape(x, (1, -1))


def widened(x):
    return tf.broadcast_to(x[:, :1], (2, 6, 8))


def blend(gate, old, new):
    return gate * old + (1 - gate) * new


def joined(x):
    return tf.concat([flatten(x), flatten(tf.nn.softmax(x))], 1)


def halves(x):
    return tf.split(x, 2, axis=1)


def rotated(x):
    first, second = halves(x)
    return tf.concat([-second, first], 1)


def columns(x, finish=lambda y: y):
    """The offsets and the logits of a detector with two heads."""
    rows = [tf.reshape(finish(conv(x, taps) + normal(4)), (-1, 4)) for taps in (1, 3)]
    return tf.split(tf.concat(rows, 0), [1, 3], axis=1)


def best_class(logits, other=tf.argmax):
    return tf.reduce_max(tf.sigmoid(logits - 4), 1), other(logits, 1)


# The input, a function and the counts that show it was rewritten, then the same for one that
# must be left.
REWRITES = {
    "merge factors": (
        X,
        (lambda x: x * normal(8) / 3 * normal(6, 8), {"MUL": 1, "DIV": 0}),
        (lambda x: x * 1e30 * 1e-30, {"MUL": 2}),
    ),
    "merge offsets": (
        X,
        (lambda x: x + normal(8) - 2, {"ADD": 1, "SUB": 0}),
        (lambda x: x + 3 * 2.0**22 - 3 * 2.0**22, {"ADD": 1, "SUB": 1}),
    ),
    "length of a bincount": (
        np.int32([1, 4, 1]),
        (lambda x: tf.math.bincount(x, minlength=6, maxlength=6), {"REDUCE_MAX": 0}),
        (lambda x: tf.math.bincount(x, minlength=2, maxlength=6), {"REDUCE_MAX": 1}),
    ),
    "factor into the heads": (
        IMAGE,
        (lambda x: [(c := columns(x))[0] * 0.2, c[1]], {"MUL": 0}),
        (lambda x: [(c := columns(x, tf.nn.relu6))[0] * 0.2, c[1]], {"MUL": 1}),
    ),
    "offset into the heads": (
        IMAGE,
        (lambda x: [(c := columns(x))[0], best_class(c[1])], {"SUB": 0}),
        (lambda x: [(c := columns(x))[0], best_class(c[1], tf.reduce_sum)], {"SUB": 1}),
    ),
    "scale of attention": (
        X,
        (lambda x: scores(x) * 0.5, {"MUL": 0}),
        (lambda x: both(scores(x), lambda s: s * 0.5), {"MUL": 1}),
    ),
    "factor into the next layer": (
        IMAGE,
        (lambda x: conv(x * (tf.nn.relu6(x + 3) / 6) * x), {"DIV": 0}),
        (lambda x: conv(x + tf.tanh(x) / 6), {"DIV": 1}),
    ),
    "gain into the next layers": (
        X,
        (lambda x: [dense(y, 3 + i) for y in [x * (normal(8) + 5)] for i in range(2)], {"MUL": 0}),
        (lambda x: dense(x * normal(6, 1)), {"MUL": 1}),
    ),
    "shift into a residual block": (
        X,
        (residual, {"ADD": 1}),
        (lambda x: dense(x + 1000), {"ADD": 1}),
    ),
    "shift into a convolution": (
        IMAGE,
        (lambda x: conv(x - normal(4), padding="VALID"), {"SUB": 0}),
        (lambda x: conv(x - normal(4)), {"SUB": 1}),
    ),
    "projections": (
        X,
        (
            lambda x: [heads(x, seed) for seed in range(3)],
            {"FULLY_CONNECTED": 1, "RESHAPE": 1, "TRANSPOSE": 1, "SPLIT": 1},
        ),
        (lambda x: [heads(x, 0), heads(tf.tanh(x), 1)], {"FULLY_CONNECTED": 2, "SPLIT": 0}),
    ),
    "heads before the split": (
        X,
        (lambda x: [heads(x, 0), heads(x, 1)], {"TRANSPOSE": 1}),
        (lambda x: [heads(x, 0), heads(x, 1, count=4)], {"RESHAPE": 2, "TRANSPOSE": 2}),
    ),
    "transposes around arithmetic": (
        IMAGE,
        (
            lambda x: tf.transpose(
                tf.concat([tf.tanh(turned(x) * normal(4, 1, 1)), turned(-x)], 1), TO_CHANNELS_LAST
            ),
            {"TRANSPOSE": 0},
        ),
        (lambda x: both(turned(x), tf.tanh), {"TRANSPOSE": 1}),
    ),
    "transposes around a pad": (
        IMAGE,
        (lambda x: tf.transpose(padded_turn(x), TO_CHANNELS_LAST), {"TRANSPOSE": 0}),
        (lambda x: both(padded_turn(x), turned), {"TRANSPOSE": 2}),
    ),
    "transpose before a reduction": (
        IMAGE,
        (lambda x: tf.reduce_mean(turned(x), (2, 3)), {"TRANSPOSE": 0}),
        (lambda x: both(turned(x), lambda y: tf.reduce_mean(y, 2)), {"TRANSPOSE": 1}),
    ),
    "transpose into weights": (
        IMAGE,
        (lambda x: dense(flatten(turned(x))), {"TRANSPOSE": 0}),
        (lambda x: dense(tf.reshape(turned(x), (4, 30))), {"TRANSPOSE": 1}),
    ),
    "reshapes around a function": (
        X,
        (lambda x: tf.reshape(tf.tanh(flatten(x)), X.shape), {"RESHAPE": 0}),
        (lambda x: tf.reshape(tf.nn.softmax(flatten(x)), X.shape), {"RESHAPE": 2}),
    ),
    "expanded mask": (
        X,
        (lambda x: x[:, None] + (1 - widened(x)[:, None]) * -9, {"BROADCAST_TO": 0}),
        (lambda x: tf.tanh(widened(x)), {"BROADCAST_TO": 1}),
    ),
    "slice of a slice": (
        X,
        (lambda x: x[:, 1:5][:, 1:, 2:], {"SLICE": 1}),
        (lambda x: tf.nn.softmax(x[:, 1:5])[:, 1:, 2:], {"SLICE": 2}),
    ),
    "slice of a concat": (
        X,
        (lambda x: tf.concat([x, tf.tanh(x)], 1)[:, 7:9], {"CONCATENATION": 0}),
        (lambda x: tf.concat([x, tf.tanh(x)], 1)[:, 5:9], {"CONCATENATION": 1}),
    ),
    "concat of a split": (
        X,
        (lambda x: tf.tanh(tf.concat(halves(x), 1)), {"SPLIT": 0}),
        (lambda x: tf.tanh(tf.concat(halves(x), 2)), {"SPLIT": 1}),
    ),
    "equal split": (
        X,
        (lambda x: tf.split(x, [3, -1], 1), {"SPLIT": 1}),
        (lambda x: tf.split(x, [2, -1], 1), {"SPLIT": 0}),
    ),
    "gather of neighbours": (
        X,
        (lambda x: tf.gather(x, [2, 3, 4], axis=1), {"SLICE": 1}),
        (lambda x: tf.gather(x, [2, 2, 4], axis=1), {"GATHER": 1}),
    ),
    "slices that cover an axis": (
        X,
        (lambda x: x[:, :2] * x[:, 4:] + x[:, 2:4], {"SPLIT": 1, "SLICE": 0}),
        (lambda x: x[:, :2] * x[:, 4:] + x[:, 1:3], {"SPLIT": 0, "SLICE": 3}),
    ),
    "integer steps": (
        np.int32([3, -7, 2**31 - 1]),
        (lambda n: (n - 1) * 2 + 2, {"MUL": 1, "ADD": 0, "SUB": 0}),
        (lambda n: (n - 1) // 2 + 2, {"SUB": 1, "ADD": 1}),
    ),
    "blend of a GRU": (
        X,
        (lambda x: blend(tf.sigmoid(x), -x * x, tf.tanh(x)), {"MUL": 2}),
        (lambda x: blend(tf.sigmoid(x), -x * x, x * 1e9), {"MUL": 4}),
    ),
    "reshape that broadcasting does": (
        X,
        (lambda x: x + tf.sin(tf.reduce_sum(x, 0))[None], {"RESHAPE": 0}),
        (lambda x: x + tf.sin(tf.reduce_sum(x, 1))[:, None], {"RESHAPE": 1}),
    ),
    "reshape of joined reshapes": (
        X,
        (lambda x: tf.reshape(joined(x), (-1,)), {"RESHAPE": 2}),
        (lambda x: tf.reshape(joined(x), (2, -1)), {"RESHAPE": 3}),
    ),
    "stack that is merged": (
        X,
        (lambda x: tf.reshape(tf.stack([x, x * x], 2), (2, 6, 16)), {"PACK": 0, "RESHAPE": 0}),
        (lambda x: tf.reshape(tf.stack([x, x * x], 3), (2, 6, 16)), {"PACK": 1}),
    ),
    "sign of a rotation": (
        X,
        (lambda x: rotated(x) * normal(6, 1), {"NEG": 0}),
        (lambda x: rotated(x) * normal(8), {"NEG": 1}),
    ),
    "transposed product": (
        X,
        (lambda x: tf.transpose(scores(x), (0, 1, 3, 2)), {"TRANSPOSE": 1}),
        (lambda x: tf.transpose(scores(x), (0, 2, 1, 3)), {"TRANSPOSE": 2}),
    ),
    "keys that come transposed": (
        X,
        (lambda x: heads(x, 1) @ tf.transpose(heads(x, 2), (0, 1, 3, 2)), {"TRANSPOSE": 1}),
        (lambda x: heads(x, 1) @ tf.transpose(heads(x, 2), (1, 0, 3, 2)), {"TRANSPOSE": 2}),
    ),
    "inverse of a root": (
        np.arange(40, dtype=np.float32),
        (lambda x: tf.minimum(1 / tf.sqrt(x + 1e-6), 5), {"RSQRT": 1, "DIV": 0}),
        (lambda x: tf.minimum(1 / tf.sqrt(x), 5), {"RSQRT": 0}),
    ),
    "two pads": (
        X[0],
        (lambda x: tf.pad(tf.pad(x, [[1, 0], [0, 2]]), [[1, 1], [0, 0]]), {"PAD": 1}),
        (
            lambda x: tf.pad(tf.pad(x, [[1, 0], [0, 2]]), [[1, 1], [0, 0]], constant_values=2),
            {"PAD": 1, "PADV2": 1},
        ),
    ),
}


@pytest.mark.parametrize("fires", [True, False])
@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name, fires):
    x, *cases = REWRITES[name]
    function, counts = cases[0 if fires else 1]
    found = check(function, x)
    assert {kind: found[kind] for kind in counts} == counts, found


def costs(path="model.tflite"):
    return json.loads(lathe("inspect", path, "--json").stdout)["signatures"]["serving_default"]


def test_layer_whose_shape_is_read_still_fuses():
    def function(x):
        y = conv(x, padding="VALID")
        return tf.shape(y), tf.nn.relu(y * normal(4) + normal(4, seed=1))

    found = check(function, IMAGE, also=[normal(2, 4, 7, 4)])
    assert (found["MUL"], found["RELU"], found["CONV_2D"]) == (0, 0, 1)


def test_projections_merge_with_dynamic_sizes():
    found = check(lambda x: [heads(x, seed) for seed in range(3)], X, also=[normal(3, 4, 8)])
    assert found["FULLY_CONNECTED"] == 1


@pytest.mark.parametrize(("factor", "moves"), [(2.0, True), (-2.0, False)])
def test_max_comes_before_a_rising_function(factor, moves):
    check(lambda x: tf.reduce_max(tf.sigmoid(x * factor - 4), 2), X)
    interpreter = Interpreter("model.tflite")
    names = [op["op_name"] for op in interpreter._get_ops_details()]
    assert names.index("REDUCE_MAX") < names.index("LOGISTIC")
    assert (names.index("REDUCE_MAX") < names.index("MUL")) == moves


@pytest.mark.parametrize(("rows", "updates"), [(1, 1), (2, 0)])
def test_cache_update_of_one_row(rows, updates):
    places = np.int32([[1], [0]][:rows])
    found = check(tf.tensor_scatter_nd_update, X, places, normal(rows, 6, 8))
    assert found["DYNAMIC_UPDATE_SLICE"] == updates


@pytest.mark.parametrize(
    ("length", "filler", "added"),
    [(6, -2e38, {"ADD": 1}), (40, -1e4, {"ADD": 1, "MUL": 1}), (6, -1e4, {})],
)
def test_mask_is_added(length, filler, added):
    """One row is all masked, where a plain sum would not give equal weights."""
    mask = normal(2, 1, length, length) > 0
    mask[0, 0, 1] = False
    found = check(
        lambda x, m: tf.nn.softmax(tf.where(m, scores(x), filler)), normal(2, length, 8), mask
    )
    assert {kind: found[kind] for kind in ("ADD", "MUL") if found[kind]} == added


@pytest.mark.parametrize(
    ("filler", "masked_share", "selects"), [(-1e9, 0, 2), (-np.inf, 0, 2), (-9, 0, 3), (-1e9, 1, 3)]
)
def test_shares_are_zeroed_by_a_product(filler, masked_share, selects):
    def attend(x, mask):
        shares = tf.nn.softmax(tf.where(mask, scores(x), filler))
        return tf.where(mask, shares, masked_share) @ heads(x, 3)

    mask = normal(2, 1, 40, 40) > 0
    mask[0, 0, 1] = False
    found = check(attend, normal(2, 40, 8), mask)
    assert (found["MUL"], found["SELECT_V2"]) == (1, selects)


@pytest.mark.parametrize(("bias", "added"), [(2, 2), (np.inf, 1)])
def test_mask_is_added_to_scores_with_a_finite_bias(bias, added):
    mask = np.arange(6) < 4
    biases = np.float32([0, 1, -1, 0.5, bias, 0])
    found = check(lambda x, m: tf.nn.softmax(tf.where(m, scores(x) + biases, -2e38)), X, mask)
    assert found["ADD"] == added


def test_select_that_guards_a_division_stays():
    found = check(lambda x: tf.nn.softmax(tf.where(x[:1] > 0, 1 / tf.nn.relu(x[:1]) + x, -2e38)), X)
    assert found["ADD"] == 1


def test_masked_encoder_stays_on_xnnpack():
    x, mask = keras.Input((8, 16), batch_size=1), keras.Input((8,), batch_size=1, dtype="int32")
    y = x
    for _ in range(3):
        attended = keras.layers.MultiHeadAttention(2, 8)(y, y, attention_mask=mask[:, None, :])
        y = keras.layers.LayerNormalization()(y + attended)
        y = y + keras.layers.Dense(16)(keras.layers.Dense(32, activation="gelu")(y))
    model = keras.Model([x, mask], y)
    model.set_weights([normal(*w.shape, seed=i) / 3 for i, w in enumerate(model.weights)])
    runs = as_runs((normal(1, 8, 16), np.int32([[1] * 5 + [0] * 3])))
    found = check_saved_model(
        save(lambda *inputs: model(list(inputs)), runs, [w.value for w in model.weights]), runs
    )
    assert (found["FULLY_CONNECTED"], found["SELECT_V2"], found["NEG"]) == (12, 1, 0)
    assert xnnpack_partitions() <= 2
    convert("model.tflite", output="again.tflite")
    assert operators("again.tflite").total() <= found.total()


@pytest.mark.parametrize(("scales", "first"), [(1, "GATHER"), (9, "DEQUANTIZE")])
def test_dequantize_comes_after_a_gather(scales, first):
    g = Graph()
    table, reals = g.input((9, 4), "int8", np.linspace(0.1, 0.2, scales)), g.tensor((9, 4))
    g.op("DEQUANTIZE", [table], reals)
    g.op("GATHER", [reals, g.ints([7, 2])], g.output((2, 4)), "Gather")
    assert list(check_graph(g))[0] == first


@pytest.mark.parametrize(("scale", "left"), [(0.1, 1), (0.2, 3)])
def test_quantize_undoes_dequantize(scale, left):
    g = Graph()
    reals, again = g.tensor((9,)), g.tensor((9,), "int8", scale)
    g.op("DEQUANTIZE", [g.input((9,), "int8", 0.1)], reals)
    g.op("QUANTIZE", [reals], again)
    g.op("RELU", [again], g.output((9,), "int8", scale))
    assert check_graph(g).total() == left


def test_order_lowers_the_peak():
    g = Graph()
    x = g.input((1, 100))
    wide = [g.tensor((50 + i, 100)) for i in range(3)]
    for tensor in wide:
        g.op("TILE", [x, g.ints([tensor.shape[0], 1])], tensor)
    for tensor in wide:
        g.op("SUM", [tensor, g.ints([0])], g.output((100,)), "Reducer")
    check_graph(g)
    assert costs("source.tflite")["peak_bytes"] == 400 * (1 + 50 + 51 + 52)
    assert costs()["peak_bytes"] <= 400 * (52 + 3)


def test_inspect_counts_products_and_constants():
    check(lambda x: dense(flatten(conv(x)), 10), IMAGE)
    found = costs()
    assert found["multiply_adds"] == 5 * 6 * 4 * (3 * 3 * 4) + 120 * 10
    assert found["constant_bytes"]["conv"] == 4 * (3 * 3 * 4 * 4 + 4)
    assert found["constant_bytes"]["matmul"] == 4 * (120 * 10 + 10)
    assert found["costs_are_exact"]
    assert "5520 multiply-adds, peak memory 960 bytes" in lathe("inspect", "model.tflite").stdout
