"""Only stateless random ops give TensorFlow's numbers; the others' distributions are checked."""

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, convert, normal, run_lathe, run_litert
from tf_harness import check, check_saved_model, freeze, save

COUNT = 20_000


@pytest.fixture(params=["lathe", "litert"])
def sample(request):
    def run(function, *inputs):
        runs = as_runs(inputs)
        flags, (wanted,) = freeze(function, runs)
        if request.param == "lathe":
            (got,) = run_lathe("graph.pb", runs, *flags)
        else:
            convert("graph.pb", *flags)
            (got,) = run_litert("model.tflite", runs)
        assert (got["y0"].dtype, got["y0"].shape) == (wanted["y0"].dtype, wanted["y0"].shape)
        return got["y0"]

    return run


def test_truncated_normal(sample):
    x = sample(lambda scale: scale * tf.random.truncated_normal([COUNT], seed=1), np.float32(1))
    assert np.abs(x).max() < 2
    assert x.std() == pytest.approx(0.8796, abs=0.02)


def test_narrow_uniform_stays_below_one(sample):
    x = sample(
        lambda low: low + tf.random.uniform([COUNT], dtype=tf.float16, seed=1), np.float16(0)
    )
    assert 0 <= x.min() < 0.01 and 0.99 < x.max() < 1


def test_uniform_integers(sample):
    x = sample(
        lambda low: tf.random.uniform([COUNT], low, 1000, tf.int32, seed=1) // 250, np.int32(0)
    )
    assert np.bincount(x) / COUNT == pytest.approx([0.25] * 4, abs=0.02)


def test_categorical(sample):
    logits = np.array([[np.log(3), -np.inf, 0]], np.float32)
    x = sample(lambda logits: tf.random.categorical(logits, COUNT, seed=1), logits)
    assert np.bincount(x[0]) / COUNT == pytest.approx([0.75, 0, 0.25], abs=0.02)


def test_shuffle(sample):
    x = sample(lambda x: tf.random.shuffle(x, seed=1), np.arange(100))
    assert sorted(x) == list(range(100)) != list(x)


@pytest.mark.parametrize(
    "draw",
    [
        lambda seed: tf.random.stateless_uniform([3, 7], seed),
        lambda seed: tf.cast(tf.random.stateless_uniform([9], seed, dtype=tf.float16), tf.float32),
        lambda seed: tf.random.stateless_normal([5, 3], seed, 1.0, 2.0),
        lambda seed: tf.random.stateless_normal([seed[1] % 5 + 1], seed),
        lambda seed: tf.random.stateless_uniform([11], seed, -5, 2**31 - 1, tf.int32),
        lambda seed: tf.random.stateless_uniform([11], seed, -3, 2**62 + 5, tf.int64),
        lambda seed: tf.raw_ops.StatelessRandomUniform(shape=[6], seed=seed),
        lambda seed: tf.random.stateless_normal([4], [7, 8]) + tf.cast(seed[0], tf.float32),
    ],
)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_stateless_numbers_are_tensorflows(draw, dtype):
    check(draw, dtype([1, 2]), also=[dtype([-9, 2**31 - 1])])


def test_the_counter_carries():
    def draw(counter):
        key, counter = tf.constant([5], tf.uint64), tf.bitcast(counter, tf.uint64)
        return tf.raw_ops.StatelessRandomUniformV2(shape=[16], key=key, counter=counter, alg=1)

    check(draw, np.int64([-2, 3]))


def test_samplers_give_tensorflows_numbers():
    def draw(seed, logits):
        return (
            tf.random.stateless_categorical(logits, 3, seed),
            tf.random.stateless_truncated_normal([7, 43], seed),
            tf.random.experimental.stateless_shuffle(tf.transpose(logits), seed),
            tf.random.split(seed, 3),
            tf.cast(tf.random.stateless_uniform([5], seed, None, None, tf.uint32), tf.int64),
        )

    logits = normal(3, 9)
    logits[:, 2] = -np.inf
    check(draw, np.int64([1, 2]), logits, also=[np.int64([-9, 5]), normal(2, 4)])


def test_a_generator_advances_from_its_saved_state():
    generator = tf.random.Generator.from_state([-700, 3, 11], "philox")
    state = generator.state

    def draw(x):
        older = tf.raw_ops.StatefulUniform(resource=state.handle, algorithm=1, shape=[3])
        return (
            x + generator.normal(tf.shape(x)),
            generator.uniform([4], 0, 9, tf.int32),
            generator.truncated_normal([5]),
            generator.make_seeds(2),
            older,
        )

    runs = as_runs([normal(2)], [normal(5)], [normal(2)])
    check_saved_model(save(draw, runs, [generator]), runs)
