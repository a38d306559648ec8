"""Budgets, the search, and recipes."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import lathe
from measuring import draws, save_samples, subject, weights


def unequal_paths(x):
    """The large layer matters little, and the small one much."""
    large = tf.nn.relu(x @ weights(64, 1024), "large") @ weights(1024, 16) / 30
    return tf.nn.relu(x @ weights(64, 16), "small") + large


@pytest.fixture
def model():
    return subject(unequal_paths, draws((8, 64)))


def refusal(*flags, status):
    message = lathe("convert", "graph.pb", "-o", "out.tflite", *flags, status=status).stderr
    assert not list(Path().glob("out.tflite*"))
    return message


def test_auto_raises_only_what_matters_and_its_recipe_replays(model):
    assert model.measure("weight-int4") < 35 < model.measure("weight-int8")
    uniform = os.path.getsize("model.tflite")
    report = model.quantize("auto", "--min-sqnr", "35")["quantization"]
    assert report["measured_on"] == "held-out calibration data"
    assert (report["calibration_samples"], report["measured_samples"]) == (24, 8)
    assert model.sqnr() > 35 and os.path.getsize("model.tflite") < 0.7 * uniform
    rules = json.loads(Path(report["recipe"]).read_text())["rules"]
    assert [rule["mode"] for rule in rules] == ["dynamic"]
    model.quantize(None, "--recipe", report["recipe"], output="again.tflite")
    assert Path("again.tflite").read_bytes() == Path("model.tflite").read_bytes()


def test_auto_with_integers_only_raises_some_layers_to_16_bits():
    def function(x):
        x = tf.nn.relu(x @ weights(16, 16)) @ weights(16, 16)
        return tf.subtract(tf.nn.relu(x + 40), 40 + tf.abs(x) / 2) @ weights(16, 4)

    model = subject(function, draws((16, 16)))
    budget = model.measure("int8", "--integer-only") + 8
    modes = model.quantize("auto", "--integer-only", "--min-sqnr", budget)["quantization"][
        "ops_by_mode"
    ]
    assert set(modes) == {"int8", "int16x8"} and model.sqnr() > budget - 1


def test_an_accuracy_budget_is_judged_on_labelled_samples(model):
    labels = np.array([run["y0"].argmax(-1) for run in model.wanted])
    save_samples(model.runs, "eval.npz", labels=labels)
    flags = "--calibration", "calibration.npz", "--eval", "eval.npz", "--max-accuracy-drop", "2"
    assert "accuracy falls from 100%" in refusal("--quantize", "weight-int4", *flags, status=3)
    report = model.quantize("auto", *flags, data=None)["quantization"]
    assert report["float_accuracy"] == 100 and report["accuracy"] >= 98


def test_a_missed_budget_writes_nothing(model):
    flags = "--calibration", "calibration.npz", "--min-sqnr", "90"
    assert "'y0' has an SQNR of" in refusal("--quantize", "int8", *flags, status=3)
    assert "no recipe meets" in refusal("--quantize", "auto", "--integer-only", *flags, status=3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_last_rule_that_matches_holds(model, encoding):
    rules = [
        {"layer": "*", "mode": "fp16"},
        {"layer": "l*ge", "mode": "dynamic"},
        {"layer": "tpyo", "mode": "int8"},
    ]
    text = json.dumps({"version": 1, "mode": "weight-int4", "rules": rules}, indent=1)
    Path("recipe.json").write_text(text, encoding, newline="\r\n")
    report = model.quantize(None, "--recipe", "recipe.json")
    assert report["quantization"]["ops_by_mode"]["fp16"] == 2
    assert report["quantization"]["ops_by_mode"]["dynamic"] == 1
    assert report["warnings"] == ["the recipe's rule for 'tpyo' matches no layer"]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "nested"),
        ('{"mode": "int8"}', '"version"'),
        ('{"version": 9, "mode": "int8"}', "upgrade lathe"),
        ('{"version": 1}', "'mode' is missing"),
        ('{"version": 1, "mode": "int9"}', "'int16x8'"),
        ('{"version": 1, "mode": "fp16", "rule": []}', "no field 'rule'"),
        ('{"version": 1, "mode": "fp16", "rules": [{"layer": 3}]}', "rule 1"),
        ('{"version": 1, "mode": "fp16", "min_elements": "9"}', "'min_elements'"),
    ],
    ids=range(9),
)
def test_a_bad_recipe_names_its_fault(text, cause):
    Path("recipe.json").write_text(text)
    message = refusal("--recipe", "recipe.json", status=1)
    assert "'recipe.json'" in message and cause in message


@pytest.mark.parametrize(
    "flags, hint",
    [
        ("--quantize int8", "--calibration"),
        ("--quantize auto", "--min-sqnr"),
        ("--quantize auto --min-sqnr 30", "--eval or --calibration"),
        ("--quantize dynamic --max-accuracy-drop 1", "--eval"),
        ("--quantize fp16 --io-type int8", "int16x8"),
        ("--quantize weight-int4 --block-size 20", "multiple of 32"),
        ("--quantize dynamic --target micro", "Micro"),
        ("--calibration calibration.npz", "--quantize"),
    ],
)
def test_flags_that_do_not_go_together(model, flags, hint):
    assert hint in refusal(*flags.split(), status=2)
