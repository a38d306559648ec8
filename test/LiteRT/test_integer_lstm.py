"""Recurrent layers for TensorFlow Lite Micro, held against TensorFlow and run there."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from embedded import left_on_cpu, run_micro
from harness import convert, lathe, normal, operators, run_lathe, run_litert
from measuring import draws, save_samples, sqnr, subject, weights
from tflite_builder import Graph

MICRO = "--target", "micro"
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def micro_sqnr(runs, wanted):
    """All runs are on one interpreter, so a state that is left over shows."""
    return sqnr(np.ravel(run_micro([list(run.values()) for run in runs])), np.ravel(wanted))


def exported(make, shape):
    keras.utils.set_random_seed(0)
    x = keras.Input(batch_shape=shape, name="x")
    model = keras.Model(x, make(x))
    model.export("saved_model", verbose=False)
    runs = [{"x": x} for (x,) in draws(shape, count=16)]
    save_samples(runs)
    return runs, model(np.concatenate([run["x"] for run in runs])).numpy()


def quantize(mode, *flags, model="saved_model"):
    report = convert(model, *MICRO, "--quantize", mode, "--calibration", "calibration.npz", *flags)
    assert report["verified"]
    return report


def test_a_keras_lstm_is_one_operator_that_an_npu_takes():
    runs, wanted = exported(
        lambda x: layers.Dense(4)(layers.LSTM(32, return_sequences=True)(x)), (1, 12, 16)
    )
    for mode, least in (("int16x8", 38), ("int8", 33)):
        quantize(mode, "--integer-only")
        assert (operators()[LSTM], operators()["WHILE"]) == (1, 0)
        assert micro_sqnr(runs, wanted) > least
    assert sqnr([y["output_0"] for y in run_litert("model.tflite", runs)], wanted[:, None]) > 33
    assert quantize("int8", "--io-type", "int8")["arena_bytes"] <= 6000
    assert left_on_cpu() == 0
    # Rewriting it keeps the state from carrying over.
    before = operators()
    assert convert("model.tflite", *MICRO, output="again.tflite")["verified"]
    assert operators("again.tflite") == before
    x = [np.random.default_rng(0).integers(-128, 128, (1, 12, 16), np.int8)]
    np.testing.assert_array_equal(run_micro([x, x], "again.tflite"), run_micro([x]) * 2)


def test_stacked_and_bidirectional_layers_on_a_batch():
    def make(x):
        x = layers.Bidirectional(layers.LSTM(8, return_sequences=True))(x)
        return layers.ReLU()(layers.LSTM(8, bias_initializer="random_normal", unroll=True)(x))

    runs, wanted = exported(make, (3, 6, 5))
    quantize("int8", "--input-shape", "x=3,6,5")
    assert (operators()[LSTM], operators()["LOGISTIC"]) == (3, 0)
    assert micro_sqnr(runs, wanted) > 28


def spelled_out(x, changes=None):
    """As TensorFlow 1's cells spell it: one matrix, another order of gates, and a bias apart."""
    output = cell = tf.zeros((1, 8))
    outputs = []
    for step, now in enumerate(tf.unstack(x, axis=1)):
        matrix = weights(4 + 8, 32) * (1.5 if step == changes else 1)
        sums = tf.concat([now, output], 1) @ matrix + normal(32) / 4
        admit, candidate, forget, emit = tf.split(sums, 4, 1)
        cell = cell * tf.sigmoid(forget + 1) + tf.sigmoid(admit) * tf.tanh(candidate)
        output = tf.tanh(cell) * tf.sigmoid(emit)
        outputs.append(output)
    return tf.stack(outputs, 1)


@pytest.mark.parametrize(("changes", "fused"), [(None, 1), (0, 0), (3, 0)])
def test_steps_that_are_spelled_out_are_fused_if_they_are_alike(changes, fused):
    model = subject(lambda x: spelled_out(x, changes), draws((1, 5, 4), count=16))
    model.quantize("int8", *MICRO)
    assert operators()[LSTM] == fused
    assert micro_sqnr(model.runs, [run["y0"] for run in model.wanted]) > 28


def lstm_file(dtype, cell_exponent=-11, time_major=False, clip=0.0):
    """One that keeps its state, as TensorFlow's converter writes it."""
    g, rng = Graph(), np.random.default_rng(1)
    shape, state = (4, 2) if time_major else (2, 4), (2, 24)
    if dtype == "float32":
        x, y = g.input((*shape, 6)), g.output((*shape, 24))
        matrices = [g.constant(normal(24, n, seed=i) / 3) for i, n in enumerate([6] * 4 + [24] * 4)]
        biases = [g.constant(normal(24, seed=i)) for i in range(4)]
        states, inner = [g.state(state), g.state(state)], []
    else:
        unit, zero = (1, 5) if dtype == "int8" else (1 / 256, 0)
        hidden = {"scale": 0.0071 * unit, "zero": -zero}
        x = g.input((*shape, 6), dtype, scale=0.023 * unit, zero=zero)
        y = g.output((*shape, 24), dtype, **hidden)
        matrices = [
            g.constant(rng.integers(-127, 128, (24, n)), "int8", scale=rng.uniform(0.002, 0.02))
            for n in [6] * 4 + [24] * 4
        ]
        wide = "int32" if dtype == "int8" else "int64"
        biases = [
            g.constant(rng.integers(-4000, 4000, 24) / unit, wide, scale=1e-4) for _ in "ifco"
        ]
        states = [
            g.state(state, dtype, **hidden),
            g.state(state, "int16", scale=2.0**cell_exponent),
        ]
        inner = [*(g.tensor([0]) for _ in "ifco"), g.tensor([0], dtype, **hidden)]
    operands = [x, *matrices, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    options = {"fusedActivationFunction": 4, "timeMajor": time_major, "cellClip": clip}
    op = g.op(LSTM, operands, y, "UnidirectionalSequenceLSTM", **options)
    op.intermediates = [ref.index for ref in inner]
    return g


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(
    "form", [(-11, False, 0), (-15, True, 0), (-12, True, 1.3), (-9, False, 10)]
)
def test_the_integer_kernel_is_followed_bit_for_bit(dtype, form):
    graph = lstm_file(dtype, *form)
    runs = graph.samples(12)
    got = [list(run.values()) for run in run_lathe(graph.save(), runs)]
    np.testing.assert_array_equal(got, run_micro([list(r.values()) for r in runs], graph.save()))


def test_a_file_s_float_lstm_is_quantized_and_keeps_its_state():
    graph = lstm_file("float32", clip=10)
    runs = graph.samples(16)
    save_samples(runs)
    wanted = run_micro([list(run.values()) for run in runs], graph.save())
    quantize("int8", "--integer-only", model=graph.save())
    assert (operators()[LSTM], operators()["MAXIMUM"]) == (1, 0)
    assert micro_sqnr(runs, wanted) > 25


def test_a_short_gru_is_unrolled_for_an_npu():
    runs, wanted = exported(lambda x: layers.GRU(16, return_sequences=True)(x), (1, 6, 8))
    quantize("int8", "--max-unroll", "5")
    assert operators()["WHILE"] == 1
    assert micro_sqnr(runs, wanted) > 28
    quantize("int8")
    assert operators()["WHILE"] == 0
    assert micro_sqnr(runs, wanted) > 28
    quantize("int8", "--io-type", "int8")
    assert left_on_cpu() == 0


def test_the_stated_arena_holds_hundreds_of_mixed_operators():
    runs, _ = exported(lambda x: layers.GRU(8)(layers.GRU(8, return_sequences=True)(x)), (1, 24, 4))
    stated = quantize("int8")["arena_bytes"]
    assert operators().total() > 500
    assert run_micro([[runs[0]["x"]]], arena=stated)
    assert not run_micro([[runs[0]["x"]]], arena=int(stated / 1.1))


def test_statistics_serve_the_forms_that_they_were_gathered_for():
    runs, wanted = exported(
        lambda x: layers.GRU(8)(layers.LSTM(8, return_sequences=True)(x)), (1, 5, 4)
    )
    gather = "calibrate", "saved_model", "--calibration", "calibration.npz", "-o", "statistics.json"
    flags = "--quantize", "int8", "--calibration", "statistics.json", "--eval", "calibration.npz"
    lathe(*gather, *MICRO)
    assert not convert("saved_model", *MICRO, *flags)["warnings"]
    assert (operators()[LSTM], operators()["WHILE"]) == (1, 0)
    assert micro_sqnr(runs, wanted) > 28
    refusal = lathe(
        "convert", "saved_model", "-o", "x.tflite", *MICRO, "--max-unroll", "0", *flags, status=1
    )
    assert "same --target and --max-unroll" in refusal.stderr
    lathe(*gather)
    assert "neither fused nor unrolled" in convert("saved_model", *MICRO, *flags)["warnings"][0]
    assert (operators()[LSTM], operators()["WHILE"]) == (0, 2)
    assert micro_sqnr(runs, wanted) > 20


@pytest.mark.parametrize("unroll", ["0", "64"])
def test_a_state_that_eight_bits_would_lose_gets_sixteen(unroll):
    def leaky_mean(x):
        def step(i, state):
            return i + 1, state + 0.02 * tf.tanh(tf.gather(x, i) + state @ weights(8, 8))

        return tf.while_loop(lambda i, _: i < 60, step, (0, tf.zeros((1, 8))))[1]

    model = subject(
        leaky_mean, [[x + normal(8, seed=i)] for i, (x,) in enumerate(draws((60, 1, 8)))]
    )
    report = model.quantize("int8", *MICRO, "--max-unroll", unroll)
    assert "float" not in report["quantization"]["ops_by_mode"]
    assert report["quantization"]["ops_by_mode"]["int16x8"] >= 3
    assert micro_sqnr(model.runs, [run["y0"] for run in model.wanted]) > 35
