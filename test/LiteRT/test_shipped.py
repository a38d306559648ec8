"""MediaPipe's custom operators, and the metadata that apps read."""

import struct

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

from harness import assert_same, convert, lathe, normal, operators, read_tflite, run_lathe
from measuring import save_samples, sqnr
from tflite_builder import Graph, filled, run_kernels

SAME, VALID = 1, 2


def custom(graph, name, inputs, outputs, *options):
    op = graph.op("CUSTOM", inputs, outputs, custom=name)
    op.customOptions = list(struct.pack(f"<{len(options)}i", *options))


def check_against_xnnpack(graph):
    """Only XNNPACK has these operators, and the rewritten file needs none of them."""
    runs = graph.samples()
    wanted = run_kernels(graph.save(), runs, OpResolverType.AUTO)
    assert_same(run_lathe(graph.save(), runs), wanted)
    assert convert(graph.save())["verified"]
    assert not operators()["CUSTOM"]
    assert_same(run_kernels("model.tflite", runs), wanted)


@pytest.mark.parametrize(
    ("padding", "size", "shape"), [(SAME, 2, (8, 10)), (SAME, 4, (8, 10)), (VALID, 3, (9, 11))]
)
def test_transposed_convolution_with_a_bias(padding, size, shape):
    g = Graph()
    operands = [g.input((1, 4, 5, 3)), g.constant(normal(2, size, size, 3)), g.constant(normal(2))]
    custom(g, "Convolution2DTransposeBias", operands, g.output((1, *shape, 2)), padding, 2, 2)
    check_against_xnnpack(g)


def test_pooling_with_places_and_unpooling():
    g = Graph()
    peaks, places, scaled = (g.tensor((1, 3, 4, 5)) for _ in range(3))
    window = VALID, 2, 2, 2, 2, *[0] * 5
    custom(g, "MaxPoolingWithArgmax2D", [g.input((1, 6, 8, 5))], [peaks, places], *window)
    g.op("NEG", [peaks], scaled)
    custom(g, "MaxUnpooling2D", [scaled, places], g.output((1, 6, 8, 5)), *window)
    check_against_xnnpack(g)


def build(builder, value):
    """A dict is a table by field number, an int a byte, an array floats, and a list tables."""
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value.astype(np.float32))
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, list):
        tables = [build(builder, table) for table in value]
        builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()
    parts = {i: build(builder, x) for i, x in value.items() if not isinstance(x, int)}
    builder.StartObject(8)
    for i, x in value.items():
        if i in parts:
            builder.PrependUOffsetTRelativeSlot(i, parts[i], 0)
        else:
            builder.PrependUint8Slot(i, x, 0)
    return builder.EndObject()


def classifier(mean, deviation):
    g = Graph()
    hidden = g.tensor((1, 1, 1, 6))
    operands = [g.input((1, 4, 4, 3)), g.constant(normal(6, 4, 4, 3) / 4), g.constant(normal(6))]
    g.op("CONV_2D", operands, hidden, "Conv2D", padding=1, strideW=1, strideH=1)
    g.op("SOFTMAX", [hidden], g.output((1, 1, 1, 6)), "Softmax", beta=1)
    mean, deviation = np.array(mean), np.array(deviation)
    image = {
        3: {0: 2, 1: {}},
        4: [{0: 1, 1: {0: mean, 1: deviation}}],
        5: {0: (255 - mean) / deviation, 1: -mean / deviation},
    }
    scores = {5: {0: np.ones(1), 1: np.zeros(1)}, 6: [{0: "labels.txt"}]}
    builder = flatbuffers.Builder()
    builder.Finish(build(builder, {3: [{2: [image], 3: [scores]}]}), b"M001")
    entry = filled(schema.MetadataT(), name="TFLITE_METADATA", buffer=g.buffer(builder.Output()))
    g.model.metadata = [entry]
    # These are dim, so calibration alone would give the input another scale.
    pixels = np.random.default_rng(0).integers(60, 160, (16, 1, 4, 4, 3), np.uint8)
    runs = [{"t1": ((image - mean) / deviation).astype(np.float32)} for image in pixels]
    save_samples(runs)
    return g.save(), pixels, runs


def described(*path):
    """Follows field numbers and, after a vector, an index. Gives the table and the last field."""
    model = read_tflite()
    (entry,) = (entry for entry in model.metadata if entry.name == b"TFLITE_METADATA")
    data = bytearray(model.buffers[entry.buffer].data)
    table = flatbuffers.Table(data, struct.unpack_from("<I", data)[0])
    for step in path[:-1]:
        field = table.Offset(4 + 2 * (step[0] if isinstance(step, list) else step))
        start = table.Vector(field) if isinstance(step, list) else table.Pos + field
        table = flatbuffers.Table(data, table.Indirect(start))
    return table, table.Offset(4 + 2 * path[-1])


def floats(*path):
    table, field = described(*path)
    return table.GetVectorAsNumpy(flatbuffers.number_types.Float32Flags, field).tolist()


UINT8 = "--quantize", "int8", "--calibration", "calibration.npz", "--io-type", "uint8"


@pytest.mark.parametrize(("mean", "deviation"), [(127.5, 127.5), (0, 255)])
def test_a_uint8_input_takes_the_pixels_as_they_are(mean, deviation):
    source, pixels, runs = classifier([mean], [deviation])
    assert convert(source, *UINT8)["verified"]
    got = run_kernels("model.tflite", [{"t1": image} for image in pixels])
    wanted = run_kernels(source, runs)
    graph = read_tflite().subgraphs[0]
    (scale,) = graph.tensors[graph.outputs[0]].quantization.scale
    assert sqnr([y["t4"] * scale for y in got], [y["t4"] for y in wanted]) > 30
    for side in ([2], [3]):
        assert (floats([3], side, 5, 1), floats([3], side, 5, 0)) == ([0], [255])
    assert floats([3], [2], [4], 1, 0) == [mean]


def test_pixels_that_no_one_scale_normalizes_stay_float():
    source, _, _ = classifier([124, 116, 104], [58, 57, 57])
    refusal = lathe("convert", source, "-o", "model.tflite", *UINT8, status=1).stderr
    assert "--input-type float" in refusal
    assert convert(source, *UINT8, "--input-type", "float")["verified"]
    assert floats([3], [2], 5, 1)[0] == pytest.approx(-124 / 58)


def test_a_cut_drops_what_no_longer_holds():
    source, _, _ = classifier([0], [255])
    (warning,) = convert(source, "--outputs", "t0")["warnings"]
    assert "outputs" in warning
    assert [table.VectorLen(field) for table, field in (described([3], 2), described([3], 3))] == [
        1,
        0,
    ]
