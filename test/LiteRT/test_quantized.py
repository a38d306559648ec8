"""Quantized operators, against LiteRT's reference kernels: bit for bit unless `steps` is given."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

from harness import as_runs, assert_same, convert, lathe, normal, operators, read_tflite, run_lathe
from tf_harness import trace
from tflite_builder import Graph, check_graph, draw, filled, run_kernels

DTYPES = ["uint8", "int8", "int16"]
RELU6 = 3
WINDOW = {"strideH": 2, "strideW": 1, "padding": schema.Padding.SAME}


def spanning(dtype, width, offset=0):
    """Parameters whose range is about `width` wide."""
    if dtype == "int16":
        return {"dtype": dtype, "scale": width / 65011, "zero": 0}
    return {"dtype": dtype, "scale": width / 251, "zero": offset + (128 if dtype == "uint8" else 0)}


def layer(graph, dtype, shape, axis, per_axis, bias_dtype=None, weights_dtype="int8"):
    """Weights and a bias for an input that spans 4, or is float."""
    rng = np.random.default_rng(1)
    limit = 7 if weights_dtype == "int4" else 127
    scale = rng.uniform(0.2, 0.5, shape[axis] if per_axis else 1).astype(np.float32) / limit
    if dtype == "uint8":
        weights = graph.constant(draw(rng, shape, dtype), scale=scale, zero=121)
    else:
        values = rng.integers(-limit, limit + 1, shape)
        weights = graph.constant(values, weights_dtype, scale=scale, axis=axis)
    if dtype == "float32":
        return weights, graph.constant(draw(rng, shape[axis], dtype))
    bias = rng.integers(-9000, 9000, shape[axis])
    bias_dtype = bias_dtype or ("int64" if dtype == "int16" else "int32")
    input_scale = np.float32(spanning(dtype, 4)["scale"])
    return weights, graph.constant(bias, bias_dtype, scale=scale * input_scale)


def ports(graph, dtype, input_shape, output_shape, width=9):
    if dtype == "float32":
        return graph.input(input_shape), graph.output(output_shape)
    x = graph.input(input_shape, **spanning(dtype, 4, -7))
    return x, graph.output(output_shape, **spanning(dtype, width, 11))


FORMS = [
    ("uint8", False, {}),
    ("int8", False, {}),
    ("int8", True, {}),
    ("int8", True, {"weights_dtype": "int4"}),
    ("int16", True, {}),
    ("float32", True, {}),
]


@pytest.mark.parametrize(
    ("dtype", "per_axis", "form"),
    [*FORMS, ("int16", True, {"bias_dtype": "int32"}), ("float32", False, {})],
)
def test_convolution(dtype, per_axis, form):
    g = Graph()
    x, y = ports(g, dtype, (2, 21, 20, 6), (2, 11, 20, 8))
    weights = layer(g, dtype, (8, 3, 3, 6), 0, per_axis, **form)
    bias_type = schema.TensorType.INT32 if "bias_dtype" in form else 0
    options = {"fusedActivationFunction": RELU6, "quantizedBiasType": bias_type}
    g.op("CONV_2D", [x, *weights], y, "Conv2D", **options, **WINDOW)
    assert check_graph(g) == {"CONV_2D": 1}


@pytest.mark.parametrize(("dtype", "per_axis", "form"), FORMS)
def test_depthwise_convolution(dtype, per_axis, form):
    g = Graph()
    x, y = ports(g, dtype, (2, 21, 20, 4), (2, 11, 20, 8))
    weights = layer(g, dtype, (1, 3, 3, 8), 3, per_axis, **form)
    g.op("DEPTHWISE_CONV_2D", [x, *weights], y, "DepthwiseConv2D", depthMultiplier=2, **WINDOW)
    check_graph(g)


@pytest.mark.parametrize(("dtype", "per_axis"), [("uint8", False), ("int8", True), ("int16", True)])
def test_transposed_convolution(dtype, per_axis):
    g = Graph()
    x, y = ports(g, dtype, (1, 10, 9, 4), (1, 20, 9, 8))
    weights, bias = layer(g, dtype, (8, 3, 3, 4), 0, per_axis)
    g.op("TRANSPOSE_CONV", [g.ints(y.shape), weights, x, bias], y, "TransposeConv", **WINDOW)
    check_graph(g)


@pytest.mark.parametrize(("dtype", "per_axis", "form"), [*FORMS, ("int16", False, {})])
@pytest.mark.parametrize("shape", [(300, 32), (300, 4, 8)])
def test_fully_connected(dtype, per_axis, form, shape):
    g = Graph()
    x, y = ports(g, dtype, shape, (300, 24))
    g.op(
        "FULLY_CONNECTED", [x, *layer(g, dtype, (24, 32), 0, per_axis, **form)], y, "FullyConnected"
    )
    assert check_graph(g) == {"FULLY_CONNECTED": 1}


@pytest.mark.parametrize("asymmetric", [False, True])
def test_hybrid_product_rounds_its_input_as_asked(asymmetric):
    g = Graph()
    x, y = ports(g, "float32", (5, 32), (5, 24))
    inputs = [x, *layer(g, "float32", (24, 32), 0, False)]
    g.op("FULLY_CONNECTED", inputs, y, "FullyConnected", asymmetricQuantizeInputs=asymmetric)
    check_graph(g)


def test_blockwise_weights():
    g = Graph()
    rng = np.random.default_rng(0)
    x, y = ports(g, "float32", (3, 64), (3, 8))
    scales = g.constant(rng.uniform(0.01, 0.1, (8, 2)), "float16")
    blocks = filled(
        schema.BlockwiseQuantizationT(), scales=scales.index, zeroPoints=-1, blockSize=32
    )
    quantization = filled(
        schema.QuantizationParametersT(),
        detailsType=schema.QuantizationDetails.BlockwiseQuantization,
        details=blocks,
    )
    weights = g.constant(rng.integers(-8, 8, (8, 64)), "int4", quantization=quantization)
    g.op("FULLY_CONNECTED", [x, weights, None], y, "FullyConnected")
    # This form has no reference kernel.
    check_graph(g, kernels=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    types = [tensor.type for tensor in read_tflite().subgraphs[0].tensors]
    assert schema.TensorType.INT4 in types


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_batch_matmul(dtype):
    g = Graph()
    x, y = ports(g, dtype, (3, 40, 16), (3, 40, 30), 30)
    other = g.input((3, 30, 16), **spanning(dtype, 3, 5))
    g.op("BATCH_MATMUL", [x, other], y, "BatchMatMul", adjY=True)
    check_graph(g)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["Add", "Sub", "Mul"])
def test_arithmetic(dtype, name):
    g = Graph()
    x, y = ports(g, dtype, (100, 50), (100, 50), 6.3)
    other = g.input((100, 50) if dtype == "int16" else (50,), **spanning(dtype, 2.7, 20))
    g.op(name.upper(), [x, other], y, name, fusedActivationFunction=RELU6 if name == "Sub" else 0)
    check_graph(g)


@pytest.mark.parametrize("name", ["SQUARED_DIFFERENCE", "PRELU"])
def test_other_binary_operators(name):
    g = Graph()
    x, y = ports(g, "int8", (100, 50), (100, 50), 6.3)
    g.op(name, [x, g.input((50,), **spanning("int8", 2.7, 20))], y)
    check_graph(g)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("name", ["RELU", "LEAKY_RELU", "ABS", "QUANTIZE"])
def test_rescaling_functions(dtype, name):
    g = Graph()
    x, y = ports(g, dtype, (4000,), (4000,), 3.1)
    options = {"alpha": 0.23} if name == "LEAKY_RELU" else {}
    g.op(name, [x], y, "LeakyRelu" if options else None, **options)
    check_graph(g)


@pytest.mark.parametrize("dtype", DTYPES)
def test_quantize_and_dequantize(dtype):
    g = Graph()
    stored = g.output((4000,), **spanning(dtype, 4, 3))
    g.op("QUANTIZE", [g.input((4000,))], stored)
    g.op("DEQUANTIZE", [stored], g.output((4000,)))
    check_graph(g, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pooling(dtype, name):
    g = Graph()
    numbers = spanning(dtype, 16, 9)
    x, y = g.input((1, 21, 20, 8), **numbers), g.output((1, 11, 20, 8), **numbers)
    options = {"filterHeight": 3, "filterWidth": 2, "fusedActivationFunction": RELU6}
    g.op(name, [x], y, "Pool2D", **options, **WINDOW)
    check_graph(g)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["MEAN", "SUM"])
def test_reduction(dtype, name):
    g = Graph()
    x, y = ports(g, dtype, (40, 7, 30), (40, 30), 2 if name == "MEAN" else 14)
    g.op(name, [x, g.ints([1])], y, "Reducer")
    check_graph(g)


@pytest.mark.parametrize("dtype", DTYPES)
def test_moving_elements_pads_with_the_zero_point(dtype):
    g = Graph()
    numbers = spanning(dtype, 4, -9)
    x, padded = g.input((2, 3), **numbers), g.tensor((4, 4), **numbers)
    turned, joined = g.tensor((4, 4), **numbers), g.tensor((4, 8), **numbers)
    g.op("PAD", [x, g.ints([[1, 1], [0, 1]])], padded)
    g.op("TRANSPOSE", [padded, g.ints([1, 0])], turned)
    g.op("CONCATENATION", [padded, turned], joined, "Concatenation", axis=1)
    bounds = [g.ints([1, 7]), g.ints([2, 0]), g.ints([1, -2])]
    y = g.output((4,), **numbers)
    g.op("STRIDED_SLICE", [joined, *bounds], y, "StridedSlice", shrinkAxisMask=1)
    check_graph(g)


@pytest.mark.parametrize(
    ("name", "scale", "zero"),
    [
        ("SOFTMAX", 1 / 256, -128),
        ("LOGISTIC", 1 / 256, -128),
        ("TANH", 1 / 128, 0),
        ("LOG_SOFTMAX", 1 / 16, 127),
        ("L2_NORMALIZATION", 1 / 128, 0),
        ("HARD_SWISH", 0.02, -100),
    ],
)
def test_curves_are_within_one_step(name, scale, zero):
    g = Graph()
    x, y = g.input((100, 10), **spanning("int8", 8, 5)), g.output((100, 10), "int8", scale, zero)
    options = {"beta": 1.0} if name == "SOFTMAX" else {}
    g.op(name, [x], y, {"SOFTMAX": "Softmax", "L2_NORMALIZATION": "L2Norm"}.get(name), **options)
    assert check_graph(g, steps=1) == {name: 1}


def test_integer_rules_do_not_fire_on_stored_numbers():
    """The stored 0 and 1 are not the real ones, so neither op is neutral."""
    g = Graph()
    x, y = ports(g, "int8", (64,), (64,))
    between = g.tensor((64,), **spanning("int8", 4, -7))
    g.op("ADD", [x, g.constant([0], "int8", scale=0.01, zero=-50)], between, "Add")
    g.op("MUL", [between, g.constant([1], "int8", scale=0.02, zero=-99)], y, "Mul")
    assert check_graph(g) == {"ADD": 1, "MUL": 1}


def test_loop_carries_quantized_numbers():
    numbers = spanning("int8", 8, 3)
    g = Graph()
    condition, body = Graph(g), Graph(g)
    count, _ = condition.input((), "int32"), condition.input((6,), **numbers)
    condition.op("LESS", [count, condition.ints(3)], condition.output((), "bool"))
    count, x = body.input((), "int32"), body.input((6,), **numbers)
    body.op("ADD", [count, body.ints(1)], body.output((), "int32"), "Add")
    step = body.constant([90], "int8", scale=0.01)
    body.op("ADD", [x, step], body.output((6,), **numbers), "Add")
    results = [g.tensor((), "int32"), g.output((6,), **numbers)]
    initial = [g.ints(0), g.input((6,), **numbers)]
    g.op("WHILE", initial, results, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    check_graph(g)


def test_variable_holds_quantized_numbers():
    numbers = spanning("int8", 8, 3)
    g = Graph()
    start = Graph(g)

    def handle(graph):
        resource = graph.tensor((), "resource")
        graph.op("VAR_HANDLE", [], resource, "VarHandle", sharedName="total", container="")
        return resource

    start.op("ASSIGN_VARIABLE", [handle(start), start.constant([5] * 6, **numbers)], [])
    g.op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
    total, before, after = handle(g), g.tensor((6,), **numbers), g.output((6,), **numbers)
    g.op("READ_VARIABLE", [total], before)
    g.op("ADD", [before, g.input((6,), **spanning("int8", 2))], after, "Add")
    g.op("ASSIGN_VARIABLE", [total, after], [])
    check_graph(g, g.samples(3))


def test_float16_weights_stay_small():
    g = Graph()
    x, y = ports(g, "float32", (2, 64), (2, 32))
    weights = g.tensor((32, 64))
    g.op("DEQUANTIZE", [g.constant(np.random.default_rng(0).random((32, 64)), "float16")], weights)
    g.op("FULLY_CONNECTED", [x, weights, None], y, "FullyConnected")
    assert check_graph(g) == {"DEQUANTIZE": 1, "FULLY_CONNECTED": 1}


@pytest.mark.parametrize("mode", ["int8", "16x8", "hybrid", "float16"])
def test_what_tensorflows_quantizer_writes(mode):
    def model(x):
        x = tf.nn.relu6(tf.nn.conv2d(x, normal(3, 3, 3, 48) / 5, 2, "SAME") + normal(48))
        x += tf.nn.depthwise_conv2d(x, normal(5, 5, 48, 1) / 9, [1, 1, 1, 1], "SAME")
        x = tf.concat([tf.nn.max_pool2d(x, 2, 2, "VALID"), x[:, :2, 1:3]], 3)
        return tf.reduce_mean(x, (1, 2)) @ (normal(96, 16) / 9)

    runs = as_runs(*([normal(1, 8, 8, 3, seed=seed)] for seed in range(4)))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([trace(model, runs)], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if mode in ("int8", "16x8"):
        converter.representative_dataset = lambda: ([run["x0"]] for run in runs)
    if mode == "16x8":
        wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide]
    if mode == "float16":
        converter.target_spec.supported_types = [tf.float16]
    Path("source.tflite").write_bytes(converter.convert())

    def values(results):
        return [{"y": next(iter(result.values()))} for result in results]

    def litert(path):
        graph = read_tflite(path).subgraphs[0]
        name = graph.tensors[graph.inputs[0]].name.decode()
        return values(run_kernels(path, [{name: run["x0"]} for run in runs]))

    assert_same(values(run_lathe("source.tflite", runs)), litert("source.tflite"))
    report = convert("source.tflite")
    assert report["verified"] and report["bytes"] <= report["source_bytes"]
    assert_same(litert("model.tflite"), litert("source.tflite"))
    assert operators().total() <= operators("source.tflite").total()


def test_scales_that_do_not_suit_the_shape_are_refused():
    g = Graph()
    g.op("DEQUANTIZE", [g.input((2, 3), "int8", [0.1] * 4, axis=1)], g.output((2, 3)))
    error = lathe("convert", g.save(), "-o", "model.tflite", status=1).stderr
    assert "'t0': it has 4 scales for axis 1 of [2,3]" in error


@pytest.mark.parametrize("name", ["LESS", "GREATER_EQUAL", "EQUAL"])
@pytest.mark.parametrize("width", [0.05, 3, 200])
def test_comparisons_round_to_256ths(name, width):
    g = Graph()
    x = g.input((40, 50), **spanning("int8", width, 5))
    y = g.input((40, 50), **spanning("int8", width * 0.9, -3))
    g.op(name, [x, y], g.output((40, 50), "bool"))
    assert check_graph(g) == {name: 1}
