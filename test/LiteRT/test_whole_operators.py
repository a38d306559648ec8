"""Operators that are several ops to lathe: each means what it does to LiteRT, and stays whole."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from harness import check_model, convert, lathe, normal, operators, read_tflite, run_lathe
from tflite_builder import Graph, check_graph, filled, run_kernels

TANH = 4
BATCH, TIME, WIDTH, UNITS = 2, 5, 6, 4


def weights(graph, *shape, hybrid=False):
    values = 0.5 * normal(*shape, seed=len(graph.graph.tensors))
    if not hybrid:
        return graph.constant(values)
    scale = np.abs(values).max() / 127
    return graph.constant(np.round(values / scale), "int8", scale=scale)


def lstm_parameters(g, outputs=UNITS, coupled=False, peephole=False, hybrid=False):
    """The 17 operands of one direction. It has a projection if `outputs` differs from UNITS."""

    def gates(count, *shape, **options):
        return [None if coupled and i == 0 else weights(g, *shape, **options) for i in range(count)]

    projection = [weights(g, outputs, UNITS, hybrid=hybrid), weights(g, outputs)]
    return [
        *gates(4, UNITS, WIDTH, hybrid=hybrid),
        *gates(4, UNITS, outputs, hybrid=hybrid),
        *(gates(3, UNITS) if peephole else [None] * 3),
        *gates(4, UNITS),
        *(projection if outputs != UNITS else [None] * 2),
    ]


def sequence(time_major, width):
    return (TIME, BATCH, width) if time_major else (BATCH, TIME, width)


@pytest.mark.parametrize(
    ("time_major", "norms", "form"),
    [
        (True, False, {}),
        (False, False, {"coupled": True, "peephole": True}),
        (False, True, {"outputs": 3, "peephole": True}),
        (True, False, {"hybrid": True}),
    ],
)
def test_sequence_lstm(time_major, norms, form):
    g = Graph()
    outputs = form.get("outputs", UNITS)
    inputs = [g.input(sequence(time_major, WIDTH)), *lstm_parameters(g, **form)]
    inputs += [g.state((BATCH, outputs)), g.state((BATCH, UNITS))]
    inputs += [weights(g, UNITS) if norms else None for _ in range(4)]
    options = {"timeMajor": time_major, "cellClip": 0.9, "projClip": 0.7}
    y = g.output(sequence(time_major, outputs))
    name, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTM"
    g.op(name, inputs, y, table, fusedActivationFunction=TANH, **options)
    assert check_graph(g) == {name: 1}


@pytest.mark.parametrize("projects", [False, True])
@pytest.mark.parametrize("times", [(), (TIME,)])
def test_integer_lstm(times, projects):
    g = Graph()
    rng = np.random.default_rng(0)

    def matrix(columns):
        return g.constant(rng.integers(-127, 128, (UNITS, columns)), "int8", scale=0.006)

    hidden = {"dtype": "int8", "scale": 1 / 128, "zero": -110}
    inputs = [g.input((BATCH, *times, WIDTH), "int8", 0.01, 7)]
    inputs += [matrix(columns) for columns in [WIDTH] * 4 + [UNITS] * 4] + [None] * 3
    inputs += [g.constant(rng.integers(-9000, 9000, UNITS), "int32", scale=6e-5) for _ in range(4)]
    inputs += [matrix(UNITS) if projects else None, None, g.state((BATCH, UNITS), **hidden)]
    inputs += [g.state((BATCH, UNITS), "int16", 2**-12), *[None] * 4]
    y = g.output((BATCH, *times, UNITS), **hidden)
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM" if times else "LSTM"
    table = "UnidirectionalSequenceLSTM" if times else "LSTM"
    op = g.op(name, inputs, y, table, fusedActivationFunction=TANH)
    op.intermediates = [g.tensor((0,), "int16", 2**-12).index for _ in range(4)]
    op.intermediates.append(g.tensor((0,), **hidden).index)
    assert check_graph(g, steps=1) == {name: 1}


@pytest.mark.parametrize("merged", [False, True])
def test_bidirectional_lstm(merged):
    g = Graph()
    inputs = [g.input(sequence(merged, WIDTH)), *lstm_parameters(g), *lstm_parameters(g)]
    inputs += [g.state((BATCH, UNITS)) for _ in range(4)]
    inputs += [g.input(sequence(merged, WIDTH))]
    inputs += [weights(g, UNITS, WIDTH) if merged else None for _ in range(8)]
    outputs = [g.output(sequence(merged, n)) for n in ([2 * UNITS] if merged else [UNITS] * 2)]
    options = {"fusedActivationFunction": TANH, "mergeOutputs": merged, "timeMajor": merged}
    g.op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, "BidirectionalSequenceLSTM", **options)
    check_graph(g)


def test_basic_lstm():
    g = Graph()
    inputs = [g.input((BATCH, WIDTH)), g.state((BATCH, UNITS))]
    inputs += [weights(g, 4 * UNITS, WIDTH + UNITS), weights(g, 4 * UNITS), g.state((BATCH, UNITS))]
    outputs = [g.output((BATCH, UNITS)), g.output((BATCH, UNITS))]
    outputs += [g.tensor((BATCH, WIDTH + UNITS)), g.tensor((BATCH, 4 * UNITS))]
    g.op(
        "LSTM", inputs, outputs, "LSTM", code_version=2, fusedActivationFunction=TANH, kernelType=1
    )
    check_graph(g)


def rnn_parameters(g):
    matrices = [weights(g, UNITS, WIDTH), weights(g, UNITS, UNITS)]
    return [*matrices, weights(g, UNITS), g.state((BATCH, UNITS))]


def test_rnns():
    g = Graph()
    step, steps = g.input((BATCH, WIDTH)), g.input((BATCH, TIME, WIDTH))
    shape = (BATCH, TIME, UNITS)
    y = g.output((BATCH, UNITS))
    g.op("RNN", [step, *rnn_parameters(g)], y, "RNN", fusedActivationFunction=1)
    inputs = [steps, *rnn_parameters(g)]
    g.op("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, g.output(shape), "SequenceRNN")
    inputs = [steps, *rnn_parameters(g), *rnn_parameters(g), None, None, None]
    outputs = [g.output(shape), g.output(shape)]
    table = "BidirectionalSequenceRNN"
    g.op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, outputs, table, fusedActivationFunction=TANH)
    check_graph(g)


def test_svdf():
    g = Graph()
    inputs = [g.input((BATCH, WIDTH)), weights(g, 2 * UNITS, WIDTH), weights(g, 2 * UNITS, 3)]
    inputs += [weights(g, UNITS), g.state((BATCH, 6 * UNITS))]
    g.op("SVDF", inputs, g.output((BATCH, UNITS)), "SVDF", rank=2, fusedActivationFunction=1)
    check_graph(g, g.samples(5))


def test_integer_svdf():
    g = Graph()
    rng = np.random.default_rng(0)
    inputs = [
        g.input((BATCH, WIDTH), "int8", 0.01, 5),
        g.constant(rng.integers(-127, 128, (UNITS, WIDTH)), "int8", scale=0.005),
        g.constant(rng.integers(-9000, 9000, (UNITS, 3)), "int16", scale=1e-4),
        g.constant(rng.integers(-9e6, 9e6, UNITS), "int32", scale=2e-8),
        g.state((BATCH, 3 * UNITS), "int16", 2e-4),
    ]
    y = g.output((BATCH, UNITS), "int8", 0.02, -20)
    g.op("SVDF", inputs, y, "SVDF", rank=1, fusedActivationFunction=1)
    check_graph(g, g.samples(5), steps=1)


def test_case_takes_the_last_branch_for_any_other_index():
    g = Graph()
    for name in ("NEG", "SQUARE", "SIN"):
        branch = Graph(g)
        branch.op(name, [branch.input((3,))], branch.output((3,)))
    inputs = [g.input((), "int32"), g.input((3,))]
    g.op("STABLEHLO_CASE", inputs, g.output((3,)), "StablehloCase", branchSubgraphIndices=[1, 2, 3])
    runs = [{"t0": np.array(i, np.int32), "t1": normal(3)} for i in (0, 1, 2, 7, -1)]
    check_model(g.save(), runs, run_kernels("source.tflite", runs))


def combiner(parent, name):
    body = Graph(parent)
    pair = [body.input(()), body.input(())]
    if name:
        body.op(name, pair, body.output(()))
    else:
        body.graph.outputs.append(pair[1].index)
    return body.index


@pytest.mark.parametrize("name", [None, "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MINIMUM"])
def test_a_scatter_of_windows_clips_those_that_do_not_fit(name):
    g = Graph()
    inputs = [g.input((4, 5)), g.input((3, 2), "int32"), g.input((3, 2))]
    options = {
        "updateWindowDims": [1],
        "insertedWindowDims": [0],
        "scatterDimsToOperandDims": [0, 1],
        "indexVectorDim": 1,
        "updateComputationSubgraphIndex": combiner(g, name),
    }
    g.op("STABLEHLO_SCATTER", inputs, g.output((4, 5)), "StablehloScatter", **options)
    starts = [[[0, 1], [0, 2], [3, 3]], [[1, 4], [4, 0], [2, 0]]]
    runs = [{"t0": normal(4, 5), "t1": np.int32(s), "t2": normal(3, 2, seed=1)} for s in starts]
    check_model(g.save(), runs, run_kernels("source.tflite", runs))


@pytest.mark.parametrize(
    ("name", "start", "spacing", "dilations", "shape"),
    [
        ("STABLEHLO_MAXIMUM", -np.inf, [1, 1, 1, 1], [1, 1, 1, 1], (1, 3, 4, 2)),
        ("STABLEHLO_ADD", 0.5, [1, 2, 1, 1], [1, 1, 2, 1], (1, 5, 2, 2)),
        ("MINIMUM", 0.5, [1, 1, 1, 1], [1, 2, 1, 1], (1, 2, 4, 2)),
    ],
)
def test_a_reduction_of_windows(name, start, spacing, dilations, shape):
    g = Graph()
    inputs = [g.input((1, 5, 6, 2)), g.constant(np.float32(start))]
    options = {
        "windowDimensions": [1, 2, 3, 1],
        "windowStrides": [1, 2, 1, 1],
        "baseDilations": spacing,
        "windowDilations": dilations,
        "padding": [0, 0, 1, 0, 0, 0, 0, 0],
        "bodySubgraphIndex": combiner(g, name),
    }
    g.op("STABLEHLO_REDUCE_WINDOW", inputs, g.output(shape), "StablehloReduceWindow", **options)
    runs = g.samples()
    check_model(g.save(), runs, run_kernels("source.tflite", runs))


@pytest.mark.parametrize("starts", [[[0, 1], [3, 3], [2, 0]], [[9, 4], [1, 7], [4, 2]]])
def test_a_gather_of_windows_moves_those_that_do_not_fit(starts):
    g = Graph()
    options = {
        "offsetDims": [1],
        "collapsedSliceDims": [0],
        "startIndexMap": [0, 1],
        "indexVectorDim": 1,
        "sliceSizes": [1, 2],
    }
    inputs = [g.input((4, 5)), g.input((3, 2), "int32")]
    g.op("STABLEHLO_GATHER", inputs, g.output((3, 2)), "StablehloGather", **options)
    runs = [{"t0": normal(4, 5), "t1": np.int32(starts)}]
    check_model(g.save(), runs, run_kernels("source.tflite", runs))


@pytest.mark.parametrize("function", range(1, 7))
def test_the_older_reduction_of_windows(function):
    g = Graph()
    x = normal(7, 2, 9) if function < 5 else normal(7, 2, 9) > (-1 if function == 5 else 1)
    start = np.float32(0.5) if function < 5 else np.bool_(function == 5)
    lists = [g.constant(sizes, "int64") for sizes in ([2, 1, 3], [2, 1, 1], [1, 1, 3])]
    inputs = [g.input(x.shape, str(x.dtype)), g.constant(start), *lists]
    y = g.output((3, 2, 3), str(x.dtype))
    g.op("REDUCE_WINDOW", inputs, y, "ReduceWindow", reduceFunction=function)
    assert check_graph(g, [dict.fromkeys(g.inputs, x)]) == {"REDUCE_WINDOW": 1}


def test_a_computed_window_survives_unverified():
    g = Graph()
    inputs = [g.input((5,)), g.constant(SCALAR), *(g.input((1,), "int64") for _ in range(3))]
    y = g.output((1,), shapeSignature=[-1])
    g.op("REDUCE_WINDOW", inputs, y, "ReduceWindow", reduceFunction=1)
    assert not convert(g.save())["verified"]
    assert operators() == {"REDUCE_WINDOW": 1}


@pytest.mark.parametrize("combiner", range(3))
def test_sparse_lookup_leaves_empty_bags_at_zero(combiner):
    g = Graph()
    positions = g.ints([[0, 0, 0], [0, 0, 2], [0, 2, 1], [1, 1, 0], [1, 1, 1]])
    inputs = [g.input((5,), "int32"), positions, g.ints([2, 3, 3]), g.input((5,))]
    y, table = g.output((2, 3, 2, 3)), "EmbeddingLookupSparse"
    g.op("EMBEDDING_LOOKUP_SPARSE", [*inputs, weights(g, 4, 2, 3)], y, table, combiner=combiner)
    runs = [dict(zip(g.inputs, [np.int32([3, 0, 1, 1, 2]), normal(5)], strict=True))]
    assert check_graph(g, runs) == {"EMBEDDING_LOOKUP_SPARSE": 1}


def test_multinomial_draws_each_class_as_often_as_it_should():
    g = Graph()
    g.op("MULTINOMIAL", [g.input((2, 3)), g.ints(4000)], g.output((2, 4000), "int64"), "Random")
    shares = np.float32([[0.1, 0.6, 0.3], [0.5, 0.25, 0.25]])
    runs = [{"t0": np.log(shares)}]
    assert convert(g.save())["verified"]
    assert operators() == {"MULTINOMIAL": 1}
    for (results,) in (run_lathe("source.tflite", runs), run_kernels("model.tflite", runs)):
        counted = [np.bincount(row, minlength=3) / 4000 for row in results["t2"]]
        np.testing.assert_allclose(counted, shares, atol=0.05)


POOL = {"strideH": 1, "strideW": 2, "filterHeight": 2, "filterWidth": 2}
PADDING = {"edgePaddingLow": [1, -1], "edgePaddingHigh": [0, 2], "interiorPadding": [2, 1]}
SCALAR = np.float32(0.5)
# The operands, where a tuple is the shape of an input; the result; the options.
COMPOUND = {
    "ADD_N": ([(2, 3)] * 3, (2, 3), None, {}),
    "BUCKETIZE": ([(3, 4)], ((3, 4), "int32"), "Bucketize", {"boundaries": [-1.0, 0.0, 0.5]}),
    "DILATE": ([(2, 3), np.int32([3, 2]), SCALAR], (4, 5), "Dilate", {}),
    "EMBEDDING_LOOKUP": ([np.int32([2, 0]), (3, 4)], (2, 4), None, {}),
    "FAKE_QUANT": ([(50,)], (50,), "FakeQuant", {"min": -1.1, "max": 1.5, "numBits": 5}),
    "L2_NORMALIZATION": ([(3, 4)], (3, 4), "L2Norm", {}),
    "L2_POOL_2D": ([(1, 3, 5, 2)], (1, 3, 3, 2), "Pool2D", POOL),
    "MATRIX_DIAG": ([(2, 3)], (2, 3, 3), None, {}),
    "MATRIX_SET_DIAG": ([(2, 4, 3), (2, 3)], (2, 4, 3), None, {}),
    "ONE_HOT": ([np.int32([[2, -1, 0]]), np.int32(4), (), ()], (1, 4, 3), "OneHot", {"axis": 1}),
    "REVERSE_SEQUENCE": (
        [(4, 2, 3), np.int32([4, 0, 2])],
        (4, 2, 3),
        "ReverseSequence",
        {"batchDim": 2},
    ),
    "SELECT": ([np.array([True, False]), (2, 3), (2, 3)], (2, 3), None, {}),
    "SPARSE_TO_DENSE": (
        [np.int32([[0, 1], [1, 2]]), np.int32([2, 3]), (2,), SCALAR],
        (2, 3),
        "SparseToDense",
        {},
    ),
    "STABLEHLO_ADD": ([(2, 3)] * 2, (2, 3), None, {}),
    "STABLEHLO_PAD": ([(2, 3), SCALAR], (5, 6), "StablehloPad", PADDING),
}


@pytest.mark.parametrize("name", COMPOUND)
def test_compound_operator(name):
    operands, result, table, options = COMPOUND[name]
    g = Graph()
    inputs = [g.input(x) if isinstance(x, tuple) else g.constant(x) for x in operands]
    y = g.output(*result) if isinstance(result[0], tuple) else g.output(result)
    g.op(name, inputs, y, table, **options)
    assert check_graph(g) == {name: 1}


def test_forms_of_newer_runtimes_stay_as_they_are():
    g = Graph()
    x, turned = g.input((5, 3), "int16"), g.tensor((3, 5), "int16")
    g.op("TRANSPOSE", [x, g.ints([-1, -2])], turned)
    g.op("TOPK_V2", [turned, g.ints(2)], [g.output((3, 2), "int16"), g.output((3, 2), "int16")])
    g.op("LESS", [x, g.constant([5], "int16")], g.output((5, 3), "bool"))
    assert check_graph(g) == {"TRANSPOSE": 1, "TOPK_V2": 1, "LESS": 1}


def test_sizes_known_only_at_run_time_add_no_operator():
    g = Graph()
    x, shape, begin = g.input((4, 5)), g.input((2,), "int64"), g.input((2,), "int32")
    g.op("TILE", [x, shape], g.output((4, 5), shapeSignature=[-1, -1]))
    bounds = [begin, g.ints([0, 4]), g.ints([1, 1])]
    y = g.output((1,), shapeSignature=[-1])
    g.op("STRIDED_SLICE", [x, *bounds], y, "StridedSlice", shrinkAxisMask=1)
    runs = [{"t0": normal(4, 5), "t1": np.int64([2, 1]), "t2": np.int32([-1, 1])}]
    assert check_graph(g, runs) == {"TILE": 1, "STRIDED_SLICE": 1}


def test_empty_result_can_be_fetched():
    g = Graph()
    g.op("ADD", [g.input((0,)), g.input((1,))], g.output((0,)), "Add")
    check_graph(g)


def test_composite_keeps_its_name_and_attributes():
    g = Graph()
    inner = Graph(g)
    inner.op("MUL", [inner.input((2, 3)), inner.input((3,))], inner.output((2, 3)), "Mul")
    options = {"name": "example.scale", "compositeAttributes": [0, 1, 0, 255], "version": 2}
    inputs, y = [g.input((2, 3)), weights(g, 3)], g.output((2, 3))
    table = "StableHLOComposite"
    g.op("STABLEHLO_COMPOSITE", inputs, y, table, decompositionSubgraphIndex=1, **options)
    assert check_graph(g) == {"STABLEHLO_COMPOSITE": 1, "MUL": 1}
    kept = read_tflite().subgraphs[0].operators[0].builtinOptions2
    assert (kept.name, list(kept.compositeAttributes)) == (b"example.scale", [0, 1, 0, 255])
    assert kept.version == 2


def sparse_rows(graph, dense, block, indices_of=lambda indices: indices):
    """Compressed rows of 1 x `block` blocks."""
    blocks = dense.reshape(len(dense), -1, block)
    kept = blocks.any(axis=2)

    def ints(values):
        return filled(schema.Int32VectorT(), values=[int(value) for value in values])

    compressed = filled(
        schema.DimensionMetadataT(),
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=ints([0, *kept.sum(axis=1).cumsum()]),
        arrayIndicesType=schema.SparseIndexVector.Int32Vector,
        arrayIndices=ints(indices_of(kept.nonzero()[1])),
    )
    levels = [filled(schema.DimensionMetadataT(), denseSize=len(dense)), compressed]
    levels += [filled(schema.DimensionMetadataT(), denseSize=block)] * (block > 1)
    sparsity = filled(
        schema.SparsityParametersT(),
        traversalOrder=list(range(len(levels))),
        blockMap=[1] * (block > 1),
        dimMetadata=levels,
    )
    return graph.tensor(dense.shape, buffer=graph.buffer(blocks[kept].tobytes()), sparsity=sparsity)


@pytest.mark.parametrize(("block", "densifies"), [(1, True), (4, True), (4, False)])
def test_sparse_weights_stay_sparse(block, densifies):
    g = Graph()
    matrix = sparse_rows(g, normal(8, 16) * np.repeat(normal(8, 4) > 0.3, 4, axis=1), block)
    if densifies:
        sparse, matrix = matrix, g.tensor((8, 16))
        g.op("DENSIFY", [sparse], matrix)
    inputs = [g.input((2, 16)), matrix, weights(g, 8)]
    g.op("FULLY_CONNECTED", inputs, g.output((2, 8)), "FullyConnected")
    check_graph(g)
    assert sum(tensor.sparsity is not None for tensor in read_tflite().subgraphs[0].tensors) == 1


def test_sparse_index_out_of_range_is_refused():
    g = Graph()
    g.op("DENSIFY", [sparse_rows(g, normal(2, 4), 1, lambda at: at + 1)], g.output((2, 4)))
    assert (
        "sparse tensor is damaged" in lathe("convert", g.save(), "-o", "o.tflite", status=1).stderr
    )


def test_custom_operator_survives_unverified():
    g = Graph()
    x, same, made = g.input((2, 3)), g.tensor((2, 3)), g.tensor((2, 3), "int8", 0.5, 3)
    g.op("ADD", [x, g.constant(np.float32(0))], same, "Add")
    op = g.op("CUSTOM", [same, None, g.ints([7])], made, custom="Müller.op", code_version=3)
    op.customOptions = [0, 255, 0, 1]
    g.op("DEQUANTIZE", [made], g.output((2, 3)))
    report = convert(g.save())
    assert not report["verified"]
    assert "Müller.op" in report["not_verified_because"]
    assert operators() == {"CUSTOM": 1, "DEQUANTIZE": 1}
    model = read_tflite()
    kept = model.subgraphs[0].operators[0]
    code = model.operatorCodes[kept.opcodeIndex]
    assert (code.customCode.decode(), code.version) == ("Müller.op", 3)
    assert (list(kept.customOptions), kept.inputs[1]) == ([0, 255, 0, 1], -1)


def test_metadata_and_appended_files_survive():
    g = Graph()
    g.op("RELU", [g.input((3,))], g.output((3,)))
    entries = {"TFLITE_METADATA": b"\0about\xff", "model_control_dependencies": b"stale"}
    g.model.metadata = [
        filled(schema.MetadataT(), name=name, buffer=g.buffer(data))
        for name, data in entries.items()
    ]
    files = {"labels.txt": "cat\nchien\n猫\n".encode(), "vocabulary": bytes(range(256)) * 9}
    with zipfile.ZipFile(g.save(), "a", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    convert("source.tflite", output="first.tflite")
    convert("first.tflite")
    model = read_tflite()
    kept = {entry.name: bytes(model.buffers[entry.buffer].data) for entry in model.metadata}
    assert kept.pop(b"min_runtime_version").rstrip(b"\0") == b"2.7.0"
    assert kept == {b"TFLITE_METADATA": b"\0about\xff"}
    with zipfile.ZipFile("model.tflite") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
    # Android's reader takes offsets as they stand, where Python's finds a shifted archive too.
    content = Path("model.tflite").read_bytes()
    directory = int.from_bytes(content[-6:-2], "little")
    first = int.from_bytes(content[directory + 42 : directory + 46], "little")
    assert (content[directory:][:4], content[first:][:4]) == (b"PK\1\2", b"PK\3\4")
