import warnings

import numpy as np
import pytest
import tensorflow as tf

import tensorlathe
from harness import assert_same, normal, operators, run_litert
from tf_harness import freeze


def check(graph, runs, wanted):
    session = tensorlathe.Session(graph)
    assert_same([session.run(inputs) for inputs in runs], wanted)
    assert tensorlathe.convert(graph, "model.tflite", data=runs)["verified"]
    assert_same(run_litert("model.tflite", runs), wanted)


def test_ops_constants_and_operators():
    filters, weights = normal(3, 3, 2, 4), normal(4, 5)
    graph = tensorlathe.Graph()
    image = graph.input('an "image"', "float32", [None, 6, 6, 2])
    features = graph.op("Conv2D", image, filters, strides=[1, 2, 2, 1], padding="SAME")
    scores = 1 - graph.op("Mean", graph.op("Relu", features), [1, 2]) @ weights / [1, 2, 3, 4, 5.5]
    values, places = graph.op("TopKV2", scores, 2, results=2)
    graph.output("values", -(values**2))
    graph.output("odd", graph.op("Cast", places % 2 == 1, DstT="float32"))
    graph.output(
        "twice", graph.op("LeakyRelu", graph.op("ConcatV2", [values, -values], 1), alpha=2)
    )
    assert "tensor<?x3x3x4xf32>" in str(graph)

    def reference(image):
        features = tf.nn.relu(tf.nn.conv2d(image, filters, 2, "SAME"))
        top = tf.math.top_k(1 - tf.reduce_mean(features, [1, 2]) @ weights / [1, 2, 3, 4, 5.5], 2)
        twice = tf.nn.leaky_relu(tf.concat([top.values, -top.values], 1), 2)
        return {
            "values": -(top.values**2),
            "odd": tf.cast(top.indices % 2 == 1, tf.float32),
            "twice": twice,
        }

    images = [normal(n, 6, 6, 2) for n in (1, 3)]
    check(graph, [{'an "image"': x} for x in images], [reference(x) for x in images])


@pytest.mark.parametrize(
    "array",
    [
        np.array([[True, False]]),
        np.array(["é", 'a"\\'], object),
        np.array([1 + 2j], np.complex64),
        np.array([2**63 + 1], np.uint64),
        np.array([-np.inf, 0.1], ">f8"),
        np.zeros((0, 2), np.float16),
        np.asfortranarray(normal(100, 100)),
    ],
)
def test_a_constant_is_exact(array):
    graph = tensorlathe.Graph()
    graph.output("y", array)
    got = tensorlathe.Session(graph).run()["y"]
    assert got.dtype.name == array.dtype.name and got.shape == array.shape
    assert got.tolist() == (
        [x.encode() for x in array] if array.dtype == object else array.tolist()
    )


def test_gradients_through_a_loop_a_branch_and_each_other():
    start = normal(3, 3) / 2

    def network(x, w, trips, loop, branch, tanh):
        def trip(i, y):
            return i + 1, branch(i > 0, lambda: tanh(y @ w) * x, lambda: y * 2)

        return loop(lambda i, y: i < trips, trip, 0, x)[1]

    graph = tensorlathe.Graph()
    x, trips = graph.input("x", "float32", [2, 3]), graph.input("trips", "int32", [])
    parts = trips, graph.loop, graph.branch, lambda y: graph.op("Tanh", y)
    dx, dw = graph.gradients(lambda x, w: network(x, w, *parts), x, start)
    # Two arguments of one value are still two, and a captured value is neither.
    left, _ = graph.gradients(lambda a, b: a * b * b * x, x, x)
    (second,) = graph.gradients(lambda x: graph.gradients(lambda x: x * x * x, x), x)
    for name, value in {"dx": dx, "dw": dw, "left": left, "second": second}.items():
        graph.output(name, value)

    def reference(x, trips):
        x, w = tf.constant(x), tf.constant(start)
        with tf.GradientTape() as tape:
            tape.watch([x, w])
            y = network(x, w, trips, lambda c, b, *v: tf.while_loop(c, b, v), tf.cond, tf.tanh)
        dx, dw = tape.gradient(y, [x, w])
        return {"dx": dx, "dw": dw, "left": x * x * x, "second": 6 * x}

    runs = [{"x": normal(2, 3, seed=n), "trips": np.array(n, np.int32)} for n in (2, 4)]
    check(graph, runs, [reference(**inputs) for inputs in runs])


def test_a_library_defines_an_op():
    library = tensorlathe.OpLibrary()

    @library.define("LeakyRelu")
    def _(graph, x, *, alpha=0.2, floor=-1):
        leaky = graph.branch(graph.op("Size", x) > 0, lambda: x * alpha, lambda: x)
        return graph.op("Maximum", graph.op("Maximum", x, leaky), x * 0 + floor)

    runs = [{"x": 3 * normal(5, 4)}]
    _, wanted = freeze(lambda x: tf.nn.leaky_relu(x, 0.5), runs)
    tensorlathe.convert("graph.pb", "model.tflite", op_library=library, keep_composite=True)
    assert operators()["STABLEHLO_COMPOSITE"] == 1
    assert_same(run_litert("model.tflite", runs), [{"y0": np.maximum(wanted[0]["y0"], -1)}])


@pytest.mark.parametrize(
    "build, cause",
    [
        (lambda g, x: g.op("MatMul", x, x, name="product"), "'product'"),
        (lambda g, x: g.op("Frobnicate", x), "Frobnicate"),
        (lambda g, x: x * 0.5, "0.5 does not fit in int32"),
        (lambda g, x: x if x > 0 else -x, "use Graph.branch"),
        (lambda g, x: x + tensorlathe.Graph().constant(1), "outside the graph"),
        (lambda g, x: g.loop(lambda i: i < 3, lambda i: (i, i), 0), "gives 2"),
        (lambda g, x: g.gradients(lambda x: x * x, x)[0], "only floats"),
    ],
)
def test_a_mistake_is_named(build, cause):
    graph = tensorlathe.Graph()
    with pytest.raises(tensorlathe.Error, match=cause):
        graph.output("y", build(graph, graph.input("x", "int32", [2, 3])))
        str(graph)


def test_a_misspelled_attribute_warns():
    def save(**attributes):
        graph = tensorlathe.Graph()
        x = graph.input("x", "float32", [2, 2])
        graph.output("y", graph.op("MatMul", x, x, **attributes))
        graph.save("model.mlir")

    with pytest.warns(tensorlathe.ConversionWarning, match="'tranpose_a'.*mean 'transpose_a'"):
        save(tranpose_a=True)
    with warnings.catch_warnings(action="error"):
        save(transpose_a=True, grad_a=False)
