from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from xla import run_passes, run_xla

from harness import ROOT, as_runs, convert, normal, operators, run_lathe, run_litert
from tf_harness import freeze

DIGITS = ROOT / "examples/digits/saved_model"
IMAGES = np.abs(normal(16, 8, 8, 1)).clip(0, 1)
TO_PLAIN = (
    "func.func(stablehlo-legalize-quantized-op-to-qdq,stablehlo-legalize-quant-to-math,"
    "chlo-legalize-to-stablehlo,canonicalize)"
)


def assert_within(got, wanted, share):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=share * np.ptp(wanted))


@pytest.mark.parametrize(
    "mode", ["int8", "int16x8", "dynamic", "weight-int8", "weight-int4", "fp16"]
)
def test_quantized_models_in_both_spellings(mode):
    np.savez("calibration.npz", image=IMAGES[None])
    flags = ["--quantize", mode, "--input-shape", "image=16,8,8,1"]
    flags += ["--calibration", "calibration.npz"] if mode.startswith("int") else []
    convert(DIGITS, *flags)
    kernels = OpResolverType.BUILTIN_REF
    litert = Interpreter(model_path="model.tflite", experimental_op_resolver_type=kernels)
    [wanted] = litert.get_signature_runner()(image=IMAGES).values()

    assert convert("model.tflite", "--quantized-types", "integer", output="plain.mlirbc")[
        "verified"
    ]
    assert_within(run_xla("plain.mlirbc", [IMAGES])[0], wanted, 1 / 250)
    assert convert("model.tflite", output="typed.mlirbc")["verified"]
    assert_within(run_xla(run_passes("typed.mlirbc", TO_PLAIN), [IMAGES])[0], wanted, 0.03)
    assert convert(DIGITS, *flags, "--to", "stablehlo", output="typed.mlir")["verified"]
    assert ("!quant.uniform" in Path("typed.mlir").read_text()) == (mode != "fp16")

    if mode == "int8":
        layers = {name: count for name, count in operators().items() if "CON" in name}
        assert convert("typed.mlir")["verified"]
        assert operators().items() >= layers.items() and operators()["DEQUANTIZE"] <= 3


WEIGHTS = (normal(8, 5) * 40).clip(-127, 127).astype(np.int8)


def quantize(x, scale, zero):
    return jnp.clip(jnp.round(x / scale) + zero, -128, 127).astype(jnp.int8)


@pytest.mark.parametrize("sums", [jnp.float32, jnp.int32])
@pytest.mark.parametrize("fault", [0, 1])
def test_arithmetic_is_composed_only_with_the_right_correction(sums, fault):
    def dense(x):
        total = quantize(x, 0.03, 7).astype(sums) @ jnp.asarray(WEIGHTS).astype(sums)
        total -= ((7 + fault) * WEIGHTS.sum(0)).astype(sums)
        y = total.astype(jnp.float32) * np.float32(0.03 * np.linspace(0.01, 0.02, 5)) + normal(5)
        return (quantize(y, 0.05, -3).astype(jnp.float32) + 3) * 0.05

    x = normal(4, 8)
    Path("model.mlir").write_text(jax.jit(dense).lower(x).as_text())
    assert convert("model.mlir")["verified"]
    got = run_litert("model.tflite", [{"arg0": x}])[0]["result0"]
    np.testing.assert_allclose(got, dense(x), atol=0.0501)
    assert (operators() == {"QUANTIZE": 1, "FULLY_CONNECTED": 1, "DEQUANTIZE": 1}) == (not fault)


def test_tensorflows_uniform_ops_become_integer_operators():
    ops = tf.raw_ops

    def limits(bits, *sides):
        ends = {"min": -(2 ** (bits - 1)), "max": 2 ** (bits - 1) - 1}
        return {f"{s}quantization_{end}_val": v for s in sides for end, v in ends.items()}

    def parameters(side, scale, zero):
        return {f"{side}scales": scale, f"{side}zero_points": zero}

    @tf.function
    def quantized_conv(q):
        weights = tf.constant(np.resize(WEIGHTS, (5, 2, 2, 2)), tf.qint8)
        total = ops.UniformQuantizedConvolution(
            lhs=q,
            rhs=weights,
            Tout=tf.qint32,
            padding="SAME",
            **parameters("lhs_", 0.03, 7),
            **parameters("rhs_", 0.01, 0),
            **parameters("output_", 0.0003, 0),
            **limits(8, "lhs_", "rhs_"),
            **limits(32, "output_"),
        )
        return ops.UniformRequantize(
            input=total,
            Tout=tf.qint8,
            **parameters("input_", 0.0003, 0),
            **parameters("output_", 0.041, -3),
            **limits(32, "input_"),
            **limits(8, "output_"),
        )

    def model(x):
        q = ops.UniformQuantize(input=x, Tout=tf.qint8, **parameters("", 0.03, 7), **limits(8, ""))
        return ops.UniformDequantize(
            input=quantized_conv(q), Tout=tf.float32, **parameters("", 0.041, -3), **limits(8, "")
        )

    runs = as_runs([normal(1, 2, 4, 5)])
    flags, [wanted] = freeze(model, runs)
    assert convert("graph.pb", *flags)["verified"]
    assert set(operators()) == {"QUANTIZE", "TRANSPOSE", "CONV_2D", "DEQUANTIZE"}
    for [got] in (run_lathe("graph.pb", runs, *flags), run_litert("model.tflite", runs)):
        np.testing.assert_allclose(got["y0"], wanted["y0"], atol=0.0411)
