from pathlib import Path

import jax
import jax.extend.backend
import numpy as np
import pytest
import tensorflow as tf

from harness import ROOT, as_runs, assert_same, convert, freeze, lathe, normal

IMAGE = normal(2, 6, 8, 4)
nn = tf.nn


def run_xla(path, inputs):
    backend = jax.extend.backend.get_backend("cpu")
    options = jax.extend.backend.get_compile_options(1, 1)
    program = backend.compile_and_load(Path(path).read_text(), backend.devices()[:1], options)
    return [np.asarray(y) for y in program.execute([jax.device_put(x) for x in inputs])]


def loop(x):
    def body(i, y):
        return i + 1, tf.cond(tf.equal(i % 2, 0), lambda: y + x, lambda: y * 2)

    return tf.while_loop(lambda i, y: i < 5, body, (0, x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: nn.relu6(nn.conv2d(x, normal(3, 2, 2, 6), [2, 1], "SAME") + normal(6)),
        lambda x: nn.depthwise_conv2d(
            x, normal(3, 3, 4, 2), [1, 1, 1, 1], "SAME", dilations=[2, 2]
        ),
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
    ],
)
def test_xla_gives_tensorflows_values(function):
    flags, wanted = freeze(function, as_runs([IMAGE]))
    assert convert("graph.pb", "--to", "stablehlo", *flags, output="model.mlir")["verified"]
    assert_same([dict(zip(wanted[0], run_xla("model.mlir", [IMAGE]), strict=True))], wanted)


def test_dynamic_sizes_are_refused_with_advice():
    words = ("convert", ROOT / "examples/digits/saved_model", "--to", "stablehlo", "-o", "out.mlir")
    assert "--input-shape" in lathe(*words, status=1).stderr
    lathe(*words, "--input-shape", "image=3,8,8,1")
    assert run_xla("out.mlir", [normal(3, 8, 8, 1)])[0].shape == (3, 10)
