"""The one pipeline: watching it, cutting it short, and running its passes alone."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from harness import ROOT, as_runs, assert_same, convert, lathe, normal, run_lathe
from tf_harness import freeze

DIGITS = ROOT / "examples/digits/saved_model"


def swish():
    runs = as_runs([normal(2, 64)])
    flags, wanted = freeze(lambda x: (x * tf.sigmoid(x)) @ normal(64, 64), runs)
    return runs, flags, wanted


def test_a_dump_shows_each_pass_and_why_a_rule_declined():
    convert("graph.pb", *swish()[1], "--dump-ir", "ir")
    assert "logistic" in Path("ir/00-import.mlir").read_text()
    [recognized] = Path("ir").glob("*-nn-recognize.mlir")
    assert "swish" in recognized.read_text()
    assert "recognizeGated" in recognized.with_suffix(".rules.txt").read_text()
    traces = "".join(path.read_text() for path in Path("ir").glob("*.rules.txt"))
    assert "no operand has just its last two axes swapped" in traces


def test_a_pipeline_that_is_cut_short_gives_a_model_that_runs():
    runs, flags, wanted = swish()
    for extra, is_found in ([], True), (["--disable-rule", "recognizeGated"], False):
        report = convert(
            "graph.pb", *flags, "--stop-after", "nn-recognize", *extra, output="m.mlir"
        )
        assert report["verified"]
        assert ("swish" in Path("m.mlir").read_text()) == is_found
        assert_same(run_lathe("m.mlir", runs), wanted)


def test_unknown_passes_and_rules_are_wrong_usage():
    command = ["convert", DIGITS, "-o", "model.tflite"]
    assert "nn-optimize" in lathe(*command, "--stop-after", "optimise", status=2).stderr
    assert "recognizeGated" in lathe(*command, "--disable-rule", "recognizeGate", status=2).stderr


def test_lathe_opt_quantizes_differentiates_and_legalizes():
    convert("graph.pb", *swish()[1], "--stop-after", "nn-optimize", output="m.mlir")

    def after(flag):
        return lathe("m.mlir", flag, tool="lathe-opt").stdout

    assert "!quant.uniform<i8" in after("--nn-quantize=quantize=dynamic")
    assert "grad_x0" in after("--nn-add-gradients=of=y0 wrt=x0")
    assert "swish" not in after("--nn-legalize-stablehlo")


def test_quantized_stablehlo_is_not_shaped_to_litert():
    def model(x, wide):
        return x @ normal(64, 64), wide * wide + 1e-12

    flags, _ = freeze(model, as_runs([normal(2, 64), np.ones(3)]))
    flags += ["--to", "stablehlo", "--quantize", "weight-int8"]
    assert convert("graph.pb", *flags, output="m.mlir")["verified"]
    text = Path("m.mlir").read_text()
    assert "i8" in text
    assert "tensor<3xf64>" in text
    assert "tensor<3xf32>" not in text
