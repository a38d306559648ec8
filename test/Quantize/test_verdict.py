"""A quantized model is good, or it is not written."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from harness import BIN, lathe, normal, run_litert
from measuring import (
    AS_IT_IS,
    draws,
    refusal,
    save_samples,
    sqnr,
    subject,
    tensors,
    weights,
)


def stacked(runs, name="y0"):
    return np.stack([run[name] for run in runs])


def results(model, name="y0"):
    return stacked(run_litert("model.tflite", model.runs), name), stacked(model.wanted, name)


def outputs(report):
    return report["quantization"]["outputs"]


def head(classes, axis):
    """Boxes in pixels beside scores, of which the last never fires."""

    def function(x):
        bias = np.float32([0] * (classes - 1) + [-12])
        scores = tf.sigmoid(x @ weights(8, classes) + bias)
        both = tf.concat([640 * tf.sigmoid(x @ weights(8, 4)), scores], -1)
        return tf.transpose(both, (0, 2, 1)) if axis == 1 else both

    return subject(function, draws((1, 50, 8)))


@pytest.mark.parametrize("flags", [(), ("--integer-only",), ("--target", "micro")])
@pytest.mark.parametrize("classes, axis", [(3, 1), (3, 2), (80, 1)])
def test_scores_beside_boxes_are_repaired(classes, axis, flags):
    model = head(classes, axis)
    report = model.quantize("int8", *flags)["quantization"]
    assert 0 < len(report["repaired"]) <= 4 and f"of axis {axis}" in report["repaired_because"]
    got, wanted = results(model)
    for row in range(classes + 3):
        assert sqnr(got.take(row, axis + 1), wanted.take(row, axis + 1)) > 20


def test_what_nothing_can_repair_is_refused_with_a_flag_that_mends_it():
    model, flags = head(3, 1), ("--integer-only", "--io-type", "int8")
    message = refusal(model, "int8", *flags)
    assert re.search(r"row [45] of axis 1.*times as large", message)
    mending = re.search(r"(--.*) mends it", message)[1].split()
    assert not outputs(model.quantize("int8", *flags, *mending))[0]["collapsed"]
    report = model.quantize("int8", *flags, *AS_IT_IS)
    assert outputs(report)[0]["collapsed"] and not report["quantization"]["repaired"]
    assert "axis 1" in refusal(model, "int8", *flags, "--min-sqnr", "20")


def test_a_repair_is_named_and_its_recipe_gives_the_same_file():
    model = head(3, 1)
    flags = "--quantize", "int8", "--calibration", "calibration.npz", "--write-recipe", "r.json"
    printed = lathe("convert", "graph.pb", "-o", "first.tflite", *model.flags, *flags).stdout
    rules = json.loads(Path("r.json").read_text())["rules"]
    assert rules and all(f"'{rule['layer']}'" in printed for rule in rules)
    model.quantize(None, "--recipe", "r.json")
    assert Path("first.tflite").read_bytes() == Path("model.tflite").read_bytes()


def test_a_weight_that_dwarfs_its_row_is_repaired():
    w = weights(64, 32)
    w[0] = 500
    unused = np.float32(np.arange(64) > 0)
    model = subject(lambda x: tf.tanh(x @ w), [[x * unused] for (x,) in draws((4, 64))])
    flags = "--eval", "calibration.npz"
    assert model.measure("weight-int8", *flags, *AS_IT_IS, data=None) < 6
    assert model.measure("weight-int8", *flags, data=None) > 40


@pytest.mark.parametrize("data", [None, "calibration.npz"])
def test_logits_lost_under_their_common_offset_are_ruined(data):
    w = weights(64, 100) / 8 + normal(64, 1, seed=3)
    model = subject(lambda x: x @ w + 300, draws((4, 64)))
    model.quantize("weight-int4", *AS_IT_IS, data=data)
    got, wanted = results(model)
    assert sqnr(got, wanted) > 40 and np.mean(got.argmax(-1) == wanted.argmax(-1)) < 0.5
    assert "--quantize weight-int8 mends it" in refusal(model, "weight-int4", data=data)


def test_an_ordinary_four_bit_model_passes():
    model = subject(lambda x: tf.nn.relu(x @ weights(64, 64)) @ weights(64, 100), draws((4, 64)))
    report = model.quantize("weight-int4")
    assert outputs(report)[0]["sqnr_db"] < 20 and not report["warnings"]


def test_the_figures_are_those_of_all_samples():
    model = subject(lambda x: 3 * x @ weights(64, 40), draws((2, 64), count=150))
    model.runs[140]["x0"] *= 0.01
    model = subject(lambda x: 3 * x @ weights(64, 40), [[run["x0"]] for run in model.runs])
    report = model.quantize("int8", *AS_IT_IS)
    got, wanted = (np.float64(x) for x in results(model))
    lengths = np.linalg.norm(got, axis=-1) * np.linalg.norm(wanted, axis=-1)
    p, q = (tf.nn.log_softmax(x).numpy() for x in (wanted, got))
    (output,) = outputs(report)
    assert report["quantization"]["measured_samples"] == 150
    assert output["sqnr_db"] == pytest.approx(sqnr(got, wanted), abs=0.2)
    assert output["cosine"] == pytest.approx(np.mean((got * wanted).sum(-1) / lengths), abs=1e-3)
    assert output["kl_divergence"] == pytest.approx((np.exp(p) * (p - q)).sum(-1).mean(), rel=0.05)
    assert output["top1_agreement"] == pytest.approx(
        np.mean(p.argmax(-1) == q.argmax(-1)), abs=0.01
    )
    assert output["worst_samples"][0]["sample"] == "sample 140 of 'calibration.npz'"


@pytest.mark.parametrize(
    "flag, key, loose, tight",
    [
        ("--min-cosine", "cosine", 0.9, 0.9999),
        ("--min-top1", "top1_agreement", 0.5, 0.97),
        ("--max-kl", "kl_divergence", 1, 0.001),
    ],
)
def test_a_budget_bounds_its_figure(flag, key, loose, tight):
    model = subject(lambda x: 3 * x @ weights(64, 40), draws((8, 64)))
    model.quantize("weight-int4", flag, loose)
    assert f"{flag} {tight}" in refusal(model, "weight-int4", flag, tight)
    found = outputs(model.quantize("auto", flag, tight))[0][key]
    assert found <= tight if flag == "--max-kl" else found >= tight


def test_boxes_are_matched_before_they_are_compared():
    corners = np.random.default_rng(0).uniform(0, 0.9, (300, 2)).astype(np.float32)
    anchors = np.concatenate([corners, corners + 0.1], -1)

    def detect(x):
        boxes, scores = anchors + x @ weights(64, 4) / 200, tf.sigmoid(x @ weights(64, 32))[:, 0]
        kept = tf.image.non_max_suppression(boxes, scores, 40)
        return tf.gather(boxes, kept), tf.gather(scores, kept)

    model = subject(detect, draws((300, 64), count=8))
    report = model.quantize("weight-int4")
    assert model.sqnr() < 10
    assert 0.6 < outputs(report)[0]["matched_boxes"] < 1 and outputs(report)[0]["sqnr_db"] > 30


def test_seeded_inputs_that_must_agree_raise_no_alarm():
    def step(x, cache):
        return tf.sin(50 * (x @ weights(64, 64) + cache))

    report = subject(step, draws((4, 64), (4, 64), count=1)).quantize("weight-int4", data=None)
    assert outputs(report)[0]["sqnr_db"] < 0 and not report["warnings"]


def test_labels_that_the_float_model_misses_are_called_wrong():
    model = subject(lambda x: x @ weights(64, 20), draws((1, 64), count=100))
    save_samples(model.runs, "eval.npz", labels=(stacked(model.wanted).argmax(-1) + 1) % 20)
    flags = "--eval", "eval.npz"
    assert "labels or the preprocessing" in model.quantize("int8", *flags)["warnings"][0]
    message = refusal(model, "int8", *flags, "--max-accuracy-drop", "1", status=1)
    assert "labels or the preprocessing" in message


def test_rare_faults_keep_their_scores():
    inputs = draws((1, 16), count=200)
    for (x,) in inputs[-5:]:
        x[0, :3] += 15
    model = subject(lambda x: tf.reduce_mean((x - x @ weights(16, 16) / 4) ** 2, -1), inputs)
    model.quantize("int8", "--integer-only")
    got, wanted = results(model)
    assert got[-5:] == pytest.approx(wanted[-5:], rel=0.05)


def test_one_wild_sample_does_not_hide_the_loss_of_the_others():
    model = subject(lambda x: tf.nn.relu(x @ weights(16, 32)) @ weights(32, 8), draws((4, 16)))
    spoiled = [{"x0": run["x0"].copy()} for run in model.runs]
    spoiled[5]["x0"][0, 0] = 300
    warning = model.quantize("int8", data=save_samples(spoiled, "spoiled.npz"))["warnings"][0]
    assert "sample 5 of 'spoiled.npz'" in warning and "300" in warning
    assert model.sqnr() > 20


def test_a_tail_that_the_output_turns_on_is_not_clipped():
    inputs = [[x * np.exp(y / 2)] for x, y in draws((256, 512), (256, 512), count=16)]
    model = subject(lambda x: tf.reduce_max(x @ np.eye(512, dtype=np.float32) * 2 + x), inputs)
    model.quantize("int8", *AS_IT_IS)
    got, wanted = results(model)
    assert got == pytest.approx(wanted, rel=0.05)


def test_an_integer_input_covers_all_of_the_data():
    inputs = [[x * np.exp(y / 2)] for x, y in draws((64, 512), (64, 512), count=16)]
    model = subject(lambda x: tf.tanh(x) @ weights(512, 8), inputs)
    model.quantize("int8", "--io-type", "int8", *AS_IT_IS)
    numbers = next(t.quantization for _, _, t in tensors() if t.name == b"x0")
    levels = np.round(np.array(inputs) / numbers.scale[0] + numbers.zeroPoint[0])
    assert (levels.min(), levels.max()) == (-128, 127)


@pytest.mark.parametrize(
    "scores",
    [
        lambda x: x * -1000,
        lambda x: x - 2000 * (x * x + 0.2),
        lambda x: 1000 * x + np.linspace(-1003, -1000, 8, dtype=np.float32),
    ],
)
def test_a_large_negative_factor_is_no_mask(scores):
    inputs = [[np.abs(x) / 500] for (x,) in draws((4, 8))]
    assert subject(lambda x: tf.nn.softmax(scores(x)), inputs).measure("int8") > 20


@pytest.mark.parametrize("function", [tf.math.log, tf.math.rsqrt])
def test_what_leads_to_a_pole_stays_float(function):
    model = subject(lambda x: function(x * x + 1e-4) @ weights(8, 8), draws((4, 8)))
    assert model.measure("int8", *AS_IT_IS) > 25


def test_the_summary_fits_a_screen():
    model = subject(lambda x: [x @ weights(64, 20 + i) for i in range(40)], draws((1, 64)))
    flags = "--quantize", "int8", "--calibration", "calibration.npz"
    done = lathe("convert", "graph.pb", "-o", "model.tflite", *model.flags, *flags)
    assert len((done.stdout + done.stderr).splitlines()) <= 24 and "37 outputs" in done.stdout


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer keeps what is freed")
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_memory_does_not_grow_with_the_samples(save):
    model = subject(lambda x: tf.nn.relu(x @ weights(8, 8)), draws((8192, 8), count=20))
    peaks = []
    for repeats in (1, 10):
        save("eval.npz", x0=[run["x0"] for run in model.runs] * repeats)
        words = ["convert", "graph.pb", "-o", "model.tflite", "--quantize", "int8"]
        words += ["--calibration", "calibration.npz", "--eval", "eval.npz"]
        subprocess.run(["time", "-f", "%M", "-o", "peak", BIN / "lathe", *words], check=True)
        peaks.append(int(Path("peak").read_text()))
    assert peaks[1] < 1.2 * peaks[0]
