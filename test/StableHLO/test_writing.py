import subprocess
import sys
from pathlib import Path

import iree.compiler
import iree.runtime
import numpy as np
import pytest
import tensorflow as tf
from xla import call_exported, refine, run_xla

from harness import ROOT, as_runs, assert_same, convert, lathe, normal
from tf_harness import freeze, run_tensorflow, save

IMAGE = normal(2, 6, 8, 4)
nn = tf.nn


def loop(x):
    def body(i, y):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: y + x, lambda: y * 2)

    return tf.while_loop(lambda i, y: i < 5, body, (0, x))


FUNCTIONS = [
    lambda x: nn.relu6(nn.conv2d(x, normal(3, 2, 2, 6), [2, 1], "SAME") + normal(6)),
    lambda x: nn.depthwise_conv2d(x, normal(3, 3, 4, 2), [1, 1, 1, 1], "SAME", dilations=[2, 2]),
    lambda x: nn.conv2d_transpose(x, normal(3, 2, 5, 4), (2, 12, 15, 5), 2, "SAME"),
    lambda x: (nn.avg_pool2d(x, 3, 2, "SAME"), nn.max_pool2d(x, 2, 1, "VALID")),
    lambda x: (tf.image.resize(x, [5, 11]), tf.image.resize(x, [9, 3], "nearest")),
    lambda x: (nn.softmax(x @ normal(4, 3)), tf.matmul(x, x, True), nn.gelu(x), nn.elu(x)),
    lambda x: (
        tf.argmax(x, 2, tf.int32),
        nn.top_k(x, 2),
        tf.cumsum(x, 1, True, True),
        tf.reduce_mean(x, [1, 3]),
    ),
    lambda x: (
        x[:, ::-2, 1:7:3],
        tf.tile(x, [1, 2, 1, 1]),
        tf.unstack(x),
        tf.split(x, [1, 3], 3),
    ),
    lambda x: (tf.pad(x, [[0, 0], [1, 2], [2, 0], [0, 0]], "REFLECT"), nn.space_to_depth(x, 2)),
    lambda x: tf.gather(x, tf.argmax(x[..., 0], 2, tf.int32) % 6, axis=1, batch_dims=1),
    lambda x: (tf.cast(x * 9, tf.int32) // -4, x % 0.7, tf.where(normal(8, 4) > 0, x, 1.0)),
    lambda x: tf.signal.rfft(x),
    loop,
]


@pytest.mark.parametrize("output", ["model.mlir", "model.mlirbc"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_xla_gives_tensorflows_values(function, output):
    flags, wanted = freeze(function, as_runs([IMAGE]))
    assert convert("graph.pb", "--to", "stablehlo", *flags, output=output)["verified"]
    assert_same([dict(zip(wanted[0], run_xla(output, [IMAGE]), strict=True))], wanted)


def rnn(x):
    rows = tf.transpose(x[:, :, 0], [1, 0, 2])
    return tf.scan(
        lambda h, row: tf.tanh(h @ normal(4, 4) + row), rows, tf.zeros([tf.shape(x)[0], 4])
    )


@pytest.mark.parametrize(
    "function",
    [
        *FUNCTIONS[:4],
        FUNCTIONS[5],
        lambda x: (tf.argmax(x, 2, tf.int32), nn.top_k(x, 2), tf.reduce_mean(x, [1, 3])),
        lambda x: (x[:, ::-2, 1:7:3], x[1:, :-1], tf.tile(x, [2, 1, 1, 1]), tf.split(x, 2, 3)),
        lambda x: tf.pad(x, [[0, 0], [1, 2], [2, 0], [0, 0]], "SYMMETRIC"),
        lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 2]) + tf.range(2.0),
        lambda x: (
            tf.gather(x, [3, 0], axis=3) * tf.cast(tf.range(tf.shape(x)[2]), x.dtype)[:, None]
        ),
        loop,
        rnn,
    ],
)
def test_sizes_stay_dynamic(function):
    images = [IMAGE, normal(3, 7, 9, 4)]
    if function is FUNCTIONS[2]:
        images[1] = IMAGE[::-1]
    flags, wanted = freeze(function, as_runs(*([image] for image in images)))
    assert convert("graph.pb", *flags, output="model.mlirbc")["verified"]
    for image, results in zip(images, wanted, strict=True):
        got = run_xla(refine("model.mlirbc", [image]), [image])
        assert_same([dict(zip(results, got, strict=True))], [results])


def test_jax_calls_an_exported_model_on_any_batch():
    digits = ROOT / "examples/digits/saved_model"
    assert convert(digits, output="digits.jax")["verified"]
    runs = [{"image": normal(n, 8, 8, 1)} for n in (1, 5)]
    for run, wanted in zip(runs, run_tensorflow(digits, runs), strict=True):
        assert_same(
            [dict(zip(wanted, call_exported("digits.jax", run.values()), strict=True))], [wanted]
        )


def test_a_written_variable_is_an_argument_and_a_result():
    total = tf.Variable([1.0, 2.0])

    def step(x):
        tf.cond(x[0] > 0, lambda: total.assign_add(x), lambda: total.assign(total * 0.5))
        return total * 2

    runs = as_runs(*([np.float32(x)] for x in ([1, 2], [-1, 0], [3, 4])))
    save(step, runs, [total])
    assert convert("saved_model", "--to", "stablehlo", output="model.mlir")["verified"]
    text = Path("model.mlir").read_bytes()
    state = run_xla(text.replace(b"@main", b"@step").replace(b"@initial_state", b"@main"), [])
    for run, wanted in zip(runs, run_tensorflow("saved_model", runs), strict=True):
        y, *state = run_xla(text, [run["x0"], *state])
        assert_same([{"y0": y}], [wanted])


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: tf.where(x > 0), "depends on data"),
        (lambda x: x[: tf.argmax(x[:, 0, 0, 0])], "depends on data"),
        (lambda x: tf.gather(["a", "b"], tf.cast(x > 0, tf.int32)), "no strings"),
    ],
)
def test_what_it_cannot_express_is_refused(function, cause):
    flags, _ = freeze(function, as_runs([IMAGE], [normal(3, 6, 8, 4)]))
    assert cause in lathe("convert", "graph.pb", *flags, "-o", "model.mlirbc", status=1).stderr


@pytest.mark.parametrize("output", ["model.mlir", "model.mlirbc"])
def test_iree_runs_a_written_module(output):
    digits, run = ROOT / "examples/digits/saved_model", {"image": normal(3, 8, 8, 1)}
    convert(digits, "--to", "stablehlo", "--input-shape", "image=3,8,8,1", output=output)
    compiled = iree.compiler.compile_file(output, target_backends=["vmvx"], input_type="stablehlo")
    y = iree.runtime.load_vm_flatbuffer(compiled, driver="local-sync").main(run["image"])
    [wanted] = run_tensorflow(digits, [run])
    assert_same([dict.fromkeys(wanted, y.to_host())], [wanted])


def test_the_example_splits_its_batch_over_devices():
    convert(ROOT / "examples/digits/saved_model", output="digits.jax")
    words = [sys.executable, ROOT / "examples/sharded_jax.py", "digits.jax"]
    printed = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    assert printed.count("rows") == 4 and "the same as on one device: True" in printed


def test_a_remainder_of_a_size_that_depends_on_data_is_refused():
    flags, _ = freeze(lambda x: tf.where(x > 0) % 3, as_runs([normal(5)]))
    done = lathe("convert", "graph.pb", "-o", "out.mlirbc", *flags, status=1)
    assert "a size depends on data" in done.stderr
