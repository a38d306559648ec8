"""The default file is right on each of LiteRT's back ends, where the plain spelling is not."""

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from devices import run_on
from harness import as_runs, assert_same, convert, normal, operators, read_tflite, run_lathe
from tf_harness import check, check_runs, freeze

IDS = np.int32([[3, 0, 7, 1]])


def dense(x, outputs=8):
    return x @ normal(x.shape[-1], outputs) + normal(outputs)


def fill_list(x):
    def step(i, rows):
        return i + 1, rows.write(i, tf.tanh(tf.gather(x, i, axis=1) * tf.cast(i, "float32")))

    rows = tf.TensorArray("float32", 5, element_shape=[1, 8])
    return tf.while_loop(lambda i, _: i < 5, step, (0, rows))[1].stack()


def upsample(x):
    return tf.nn.conv2d_transpose(x, normal(3, 3, 4, 2), [1, 14, 14, 4], 2, "SAME")


def padded(x, value=0):
    return tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], constant_values=value)


def with_its_user(first, then):
    return lambda x: (y := first(x), then(y))


ON_GPU = {
    "flatten_then_dense": (lambda x: dense(tf.reshape(x, [1, -1])), normal(1, 4, 4, 8)),
    "computed_weights": (
        lambda x, w: tf.matmul(x, w, False, True) + normal(5),
        normal(3, 8),
        normal(5, 8),
    ),
    "selu": (tf.nn.selu, normal(1, 8)),
    "negative_leak": (lambda x: tf.nn.leaky_relu(x, -0.5), normal(1, 8)),
    "constant_vector": (lambda x: x * normal(8, seed=1), normal(8)),
    "constant_column": (lambda x: x - normal(6, 1), normal(6, 8)),
    "constant_of_higher_rank": (lambda x: x + normal(3, 1), normal(6)),
    "integer_constant": (lambda x: x + np.int32([1, 2, 3, 4]), IDS),
    "one_hot": (lambda ids: tf.one_hot(ids, 10), IDS),
    "condition_of_lower_rank": (lambda x: tf.where(normal(8) > 0, x, x * x), normal(6, 8)),
    "softmax_of_vector": (tf.nn.softmax, normal(8)),
    "sum_down_rows": (tf.cumsum, normal(3, 6)),
    "exclusive_sum_backward": (lambda x: tf.cumsum(x, 1, True, True), normal(3, 6)),
    "pad_with_batch": (lambda x: tf.pad(x, [[0, 0], [2, 0], [0, 0]]), normal(4, 6, 8)),
    "pad_the_batch": (
        lambda x: tf.pad(x, [[1, 2], [0, 0], [0, 0], [0, 0]]) + 1,
        normal(1, 4, 6, 8),
    ),
    "pad_integers": (lambda x: tf.pad(x[None], [[0, 0], [1, 1], [0, 0]]) + 1, IDS),
    "reverse_colours": (lambda x: tf.reverse(x, [3]), normal(1, 4, 4, 3)),
    "upsample_odd_size": (upsample, normal(1, 7, 7, 2)),
    "depth_multiplier": (
        lambda x: tf.nn.depthwise_conv2d(x, normal(1, 1, 3, 2), [1] * 4, "SAME"),
        normal(1, 4, 4, 3),
    ),
    "search_among_bools": (lambda x: tf.argmax(x > 0, 1, "int32"), normal(4, 8)),
    "average_of_padding": (lambda x: tf.nn.avg_pool(padded(x), 3, 1, "VALID"), normal(1, 4, 4, 4)),
    "average_along_padded_rows": (
        lambda x: tf.nn.avg_pool1d(tf.pad(x, [[0, 0], [1, 1], [0, 0]]), 3, 1, "VALID"),
        normal(1, 6, 4),
    ),
    "maximum_of_zeros": (lambda x: tf.nn.max_pool(padded(x), 2, 1, "VALID"), normal(1, 4, 4, 4)),
    "maximum_of_nothing": (
        lambda x: tf.nn.max_pool(padded(x, -np.inf), 3, 2, "VALID"),
        normal(1, 4, 4, 4),
    ),
    "convolve_ones": (
        lambda x: tf.nn.conv2d(padded(x, 1), normal(3, 3, 4, 4), 1, "VALID"),
        normal(1, 4, 4, 4),
    ),
    "pad_with_infinity": (lambda x: tf.maximum(padded(x, -np.inf), -1), normal(1, 4, 4, 4)),
    "input_as_output": (lambda x: (x, tf.tanh(x)), normal(2, 8)),
    "output_twice": (lambda x: (tf.tanh(x), tf.tanh(x)), normal(2, 8)),
    "features_then_dense": (with_its_user(lambda x: tf.tanh(x) * 3, dense), normal(1, 8)),
    "logits_then_scale": (with_its_user(dense, lambda y: y * 3), normal(1, 8)),
    "top_of_odd_rows": (lambda x: tuple(tf.math.top_k(x, 3)), normal(2, 7) - 5),
    "one_from_each_row": (lambda x, i: tf.gather(x, i, batch_dims=1), normal(4, 8), IDS[0]),
    "largest_of_negatives": (lambda x: tf.argmax(x, -1, "int32"), normal(1, 2, 2, 21) - 5),
    "sum_along_negative_axis": (lambda x: tf.cumsum(x, -1), normal(3, 6)),
    "computed_groups": (
        lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"),
        normal(1, 4, 4, 4),
        normal(3, 3, 2, 4),
    ),
    "whole_powers": (lambda x: (x**3, x**-2, x**9, x**12), normal(1, 8) - 4),
    "computed_powers": (tf.pow, normal(1, 4) - 4, np.float32([[2, 3, 0, -1]])),
    "long_shifts": (tf.bitwise.right_shift, IDS * 999, np.int32([[-9, 2, 33, 1]])),
    "constant_shifts": (lambda x: tf.bitwise.right_shift(x, [-9, 2, 33, 1]), IDS * 999),
    "powers_of_small_bases": (lambda x: (2.0**x, 3.0**x), normal(1, 8)),
    "sliding_window": (
        lambda x: tf.nn.softmax(x + np.tril(np.full((8, 10), -np.inf, np.float32), -2)),
        normal(1, 2, 8, 10),
    ),
    "gram_matrix": (lambda x: tf.matmul(x, x, False, True), normal(1, 6, 8)),
    "list_in_a_loop": (fill_list, normal(1, 5, 8)),
}


def assert_right_on_gpu(function, inputs, *flags):
    runs = as_runs(inputs)
    names, wanted = freeze(function, runs)
    report = convert("graph.pb", *names, *flags)
    run = run_on("gpu", runs[0])
    assert run.outputs, run.log
    assert_same([run.outputs], run_lathe("model.tflite", runs) if "--quantize" in flags else wanted)
    return run.stayed, report["warnings"]


@pytest.mark.parametrize("name", ON_GPU)
def test_the_default_file_is_right_on_the_gpu(name):
    function, *inputs = ON_GPU[name]
    assert_right_on_gpu(function, inputs)


@pytest.mark.parametrize("mode", ["fp16", "weight-int8", "weight-int4"])
def test_small_weights_run_on_the_gpu(mode):
    def layers(x):
        return dense(tf.nn.relu(dense(x, 64)), 32)

    plain = ["--no-xnnpack"] if mode == "weight-int4" else []
    stayed, _ = assert_right_on_gpu(layers, [normal(2, 3, 64)], "--quantize", mode, *plain)
    assert stayed and operators()["DEQUANTIZE"] == 2


@pytest.mark.parametrize("mode", ["dynamic", "weight-int4", "dynamic-int4"])
def test_hybrid_layers_run_on_the_gpu(mode):
    # The GPU does not round a layer's input, so this one loses nothing by it.
    steps = np.random.default_rng(0).integers(-128, 128, (2, 3, 64)).astype(np.float32)
    steps[..., :2] = -128, 127
    stayed, _ = assert_right_on_gpu(lambda x: dense(x, 32), [steps], "--quantize", mode)
    assert stayed and not operators()["DEQUANTIZE"]


def test_zeros_around_a_relu_need_no_barrier():
    def stem(x):
        y = tf.nn.relu(tf.nn.conv2d(x, normal(1, 1, 4, 4), 1, "SAME"))
        return tf.nn.max_pool(padded(y), 3, 2, "VALID")

    assert_right_on_gpu(stem, [normal(1, 4, 4, 4)])
    assert operators() == {"CONV_2D": 1, "PAD": 1, "MAX_POOL_2D": 1}


SPOILERS = {
    "log": tf.math.log,
    "rsqrt": tf.math.rsqrt,
    "shifted_root": lambda x: tf.sqrt(x - 0.5),
    "standardized": lambda x: (x - normal(6)) / np.float32([1, 2, 1e-3, 3, 5, 7]),
}
SUMS = {
    "dense": lambda x: x @ normal(6, 8),
    "conv": lambda x: tf.nn.conv2d(tf.reshape(x, [1, 2, 2, 6]), normal(1, 1, 6, 8), 1, "SAME"),
    "sum": lambda x: tf.reduce_sum(x, -1),
}


@pytest.mark.parametrize("total", SUMS)
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_the_gpus_spare_channels_spoil_no_sum(spoiler, total):
    assert_right_on_gpu(lambda x: SUMS[total](SPOILERS[spoiler](x)), [np.abs(normal(4, 6)) + 1])


STAYING = {
    "dilated_conv1d": (
        lambda x: tf.nn.convolution(x, normal(3, 8, 8), padding="SAME", dilations=2),
        normal(1, 16, 8),
    ),
    "every_other": (lambda x: x[:, ::2], normal(1, 6, 6, 4)),
    "hard_sigmoid": (lambda x: tf.clip_by_value(x / 6 + 0.5, 0, 1), normal(1, 8)),
    "upsample_with_relu": (lambda x: tf.nn.relu(upsample(x) + normal(4)), normal(1, 7, 7, 2)),
    "broadcast_mask": (lambda x: tf.broadcast_to(x, [1, 4, 6, 8]), normal(1, 1, 1, 8)),
    "embedding": (lambda ids: tf.gather(normal(10, 8), ids), IDS),
    "search": (lambda x: tf.argmin(tf.round(x * 9) + tf.math.ceil(x), 1, "int32"), normal(1, 8)),
    "log_softmax": (tf.nn.log_softmax, normal(1, 8)),
}
LEAVING = {
    "MIRROR_PAD": (
        lambda x: tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "SYMMETRIC") + 1,
        normal(1, 4, 4, 4),
    ),
    "STRIDED_SLICE": (lambda x: x[:, ::-2] + 1, normal(1, 6, 6, 4)),
    "GATHER_ND": (lambda x: tf.gather_nd(x, [[0, 1], [2, 3]]) + 1, normal(4, 4, 4)),
    "BATCH_MATMUL": (lambda x, y: x @ y + 1, normal(2, 5, 3, 8), normal(2, 1, 8, 4)),
}


@pytest.mark.parametrize("name", STAYING)
def test_target_gpu_stays_there(name):
    function, *inputs = STAYING[name]
    assert assert_right_on_gpu(function, inputs, "--target", "gpu") == (True, [])


def test_target_gpu_is_right_with_five_axes():
    def scale(x):
        return tf.reshape(tf.reshape(x, [1, 2, 3, 2, 4]) * normal(2, 3, 2, 4), [1, 48])

    assert_right_on_gpu(scale, [normal(1, 48)], "--target", "gpu")


@pytest.mark.parametrize("builtin", LEAVING)
def test_target_gpu_warns_of_what_leaves(builtin):
    function, *inputs = LEAVING[builtin]
    stayed, (warning,) = assert_right_on_gpu(function, inputs, "--target", "gpu")
    assert not stayed and builtin in warning and "CPU" in warning


def test_the_gpu_takes_a_dynamic_batch():
    runs = as_runs([normal(1, 8)], [normal(2, 8)])
    flags, _ = freeze(lambda x: tf.clip_by_value(dense(x), 0, 1), runs)
    assert convert("graph.pb", *flags, "--target", "gpu")["warnings"] == []
    assert run_on("gpu", runs[0]).stayed


def test_inverse_roots_of_zero_are_infinite():
    x = np.float32([0, 1, 0.25, 4])
    check(lambda x: tf.minimum(tf.math.rsqrt(x), 100), x)
    check(lambda x: tf.minimum(1 / tf.sqrt(1 - x * x / 16), 100), x)
    assert check(lambda x: tf.math.rsqrt(x + 1e-5), x)["RSQRT"] == 1


@pytest.mark.parametrize("other_size", [5, 9])
def test_a_window_larger_than_the_image(other_size):
    def pool(x):
        return tf.nn.avg_pool2d(x, 7, 2, "SAME")

    check(pool, normal(1, 5, 5, 3), also=[normal(1, other_size, 5, 3)])


def test_a_quotient_is_rounded_before_its_floor():
    check(lambda x: x // 0.1, np.float32([1, 0.5, 0.3, 2, -1]))


def test_a_box_without_area_is_kept_once():
    boxes = np.float32([[1, 1, 1, 1], [0, 0, 0.5, 0.5], [0, 0, 0.5, 0.45], [0.6, 0.6, 0.9, 0.9]])
    ops = check(
        lambda b, s: tf.image.non_max_suppression(b, s, 4, 0.5), boxes, np.float32([9, 8, 7, 6])
    )
    assert ops["NON_MAX_SUPPRESSION_V5"] == 1


def test_soft_suppression_is_right_without_xnnpack():
    def suppress(boxes, scores):
        return tf.image.non_max_suppression_with_scores(boxes, scores, 6, soft_nms_sigma=0.5)

    runs = as_runs([abs(normal(3, 4)), abs(normal(3))], [abs(normal(4, 4)), abs(normal(4))])
    flags, wanted = freeze(suppress, runs)
    assert convert("graph.pb", *flags, "--no-xnnpack")["verified"]
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runner = Interpreter("model.tflite", experimental_op_resolver_type=plain).get_signature_runner()
    assert_same([runner(**inputs) for inputs in runs], wanted)


def test_a_branch_may_guard_a_size():
    def first_or_filler(x):
        return tf.cond(tf.shape(x)[0] > 0, lambda: x[0] * 2, lambda: tf.ones(3))

    check_runs(first_or_filler, [normal(0, 3)], [normal(2, 3)], [normal(0, 3)])


def test_a_loop_may_make_no_trip():
    def over_chunks(wave):
        def step(rest, total):
            return rest[4:], total + tf.reshape(rest[:4], [1, 4]) @ normal(4, 2)

        shapes = tf.TensorShape([None]), tf.TensorShape([1, 2])
        start = wave, tf.zeros([1, 2])
        return tf.while_loop(lambda rest, _: tf.size(rest) >= 4, step, start, shapes)[1]

    check_runs(over_chunks, [normal(3)], [normal(9)], [normal(2)])


def test_tensors_have_different_names_in_all_subgraphs():
    """LiteRT's quantizer tells them apart by name alone."""
    check(
        lambda x: tf.while_loop(lambda y: tf.reduce_sum(y) < 99, lambda y: y * y + 1, [x]),
        normal(3),
    )
    names = [t.name for subgraph in read_tflite().subgraphs for t in subgraph.tensors]
    assert len(read_tflite().subgraphs) == 3 and len(set(names)) == len(names)


@pytest.mark.parametrize(
    "keep",
    [lambda x: tf.boolean_mask(x, x[:, 0] > 0), lambda x: x[: tf.argmin(x[:, 0], 0, tf.int32)]],
)
def test_xnnpack_multiplies_what_the_data_left_empty(keep):
    def products(x):
        rows = keep(x)
        return tf.matmul(rows, rows, True), tf.reduce_sum(tf.matmul(x, rows, False, True), 1)

    some, none = np.float32([[2, 1], [1, 3], [-1, 5]]), np.float32([[-3, 1], [-1, 3], [-2, 5]])
    check_runs(products, [some], [none], [some])
