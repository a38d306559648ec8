"""Holds the stated arena and the offline plan against TensorFlow Lite Micro."""

import json

import numpy as np
import pytest
import tensorflow as tf

from builtin_forms import FORMS, Form, NoSuchForm
from embedded import left_on_cpu, run_micro
from harness import as_runs, convert, lathe, normal, read_tflite
from measuring import draws, sqnr, subject, weights
from tf_harness import freeze, save

MICRO = "--target", "micro"


def inspect(path="model.tflite"):
    return json.loads(lathe("inspect", path, "--json").stdout)


def check_arena(stated, inputs, path="model.tflite"):
    """It must give what a large arena gives, and Micro must not manage with a tenth less."""
    (wanted,) = run_micro([inputs], path)
    (got,) = run_micro([inputs], path, stated)
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_array_equal(a, b)
    assert run_micro([inputs], path, int(stated / 1.1)) is None


def test_each_kernel_takes_what_its_row_says():
    tried = set()
    for builtin in FORMS:
        for kind in ("qint8", "float32", "bool", *["qint16"] * (builtin == "SOFTMAX")):
            try:
                form = Form(builtin, kind, 4)
            except NoSuchForm:
                continue
            if builtin in tried and kind != "qint16":
                continue
            # Many copies make a wrong row show.
            form.graph.operators *= 64
            inputs = list(form.feeds.values())
            if run_micro([inputs], form.save()) and "arena_bytes" in (
                report := inspect(form.save())
            ):
                assert run_micro([inputs], form.save(), report["arena_bytes"]), builtin
                assert not run_micro([inputs], form.save(), int(report["arena_bytes"] / 1.1)), (
                    builtin
                )
                tried.add(builtin)
    assert len(tried) > 80


def separable(x):
    """Micro's own planner leaves a hole among these."""
    x = tf.nn.conv2d(x, weights(3, 3, 3, 8), 2, "SAME")
    for stride, inputs, outputs in ((1, 8, 16), (2, 16, 32), (1, 32, 32)):
        x = tf.nn.depthwise_conv2d(x, weights(3, 3, inputs, 1), [1, stride, stride, 1], "SAME")
        x = tf.nn.relu(tf.nn.conv2d(tf.nn.relu(x), weights(1, 1, inputs, outputs), 1, "SAME"))
    return tf.reduce_mean(x, (1, 2)) @ weights(32, 4)


def test_an_offline_plan_reaches_the_peak_and_changes_no_result():
    model = subject(separable, draws((1, 48, 48, 3), count=4))
    x = [np.random.default_rng(0).integers(-128, 128, (1, 48, 48, 3), np.int8)]
    flags = *MICRO, "--io-type", "int8"
    plain = model.quantize("int8", *flags, "--no-memory-plan", output="plain.tflite")
    planned = model.quantize("int8", *flags)
    assert planned["offline_plan"] and not plain["offline_plan"]
    assert planned["arena_tensor_bytes"] == 24 * 24 * (8 + 16) < plain["arena_tensor_bytes"]
    assert [part["bytes"] for part in planned["arena_peak"]] == [24 * 24 * 16, 24 * 24 * 8]
    assert inspect()["arena_bytes"] == planned["arena_bytes"]
    assert (
        f"Micro's arena: {planned['arena_bytes']} bytes" in lathe("inspect", "model.tflite").stdout
    )
    check_arena(plain["arena_bytes"], x, "plain.tflite")
    check_arena(planned["arena_bytes"], x)
    np.testing.assert_array_equal(run_micro([x]), run_micro([x], "plain.tflite"))
    assert left_on_cpu("plain.tflite") == 0
    compiled = read_tflite("output/plain_vela.tflite")
    (plan,) = (m for m in compiled.metadata if m.name == b"OfflineMemoryAllocation")
    assert compiled.buffers[plan.buffer].data.view(np.int32)[2] == len(
        compiled.subgraphs[0].tensors
    )


def test_a_plan_that_vela_passes_on_is_refused_and_not_misread():
    """Vela leaves floats to the CPU, and only numbers their tensors anew."""
    runs = as_runs([normal(1, 48, 48, 3)])
    flags, _ = freeze(separable, runs)
    printed = lathe("convert", "graph.pb", "-o", "model.tflite", *flags, *MICRO).stdout
    assert "Vela needs --no-memory-plan" in printed
    left_on_cpu()
    assert run_micro([[runs[0]["x0"]]])
    assert run_micro([[runs[0]["x0"]]], "output/model_vela.tflite") is None


def test_the_arena_holds_across_branches_reshapes_and_loops():
    def function(x):
        wide = tf.tanh(tf.reshape(x, (8, 64)) @ weights(64, 96))
        narrow = tf.sin(x) @ weights(32, 8)
        _, wide = tf.while_loop(
            lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y @ weights(96, 96))), (0, wide)
        )
        flat = tf.reshape(tf.cos(wide), (16, 48))
        return tf.concat([flat, narrow, x], 1), tf.reshape(narrow, (128,))

    runs = as_runs([normal(16, 32)], [normal(16, 32, seed=1)])
    flags, wanted = freeze(function, runs)
    report = convert("graph.pb", *flags, *MICRO)
    # Older Micro would take the first subgraph's offsets for all of them.
    assert not report["offline_plan"]
    got = run_micro([[run["x0"]] for run in runs], arena=report["arena_bytes"])
    for ours, theirs in zip(got, wanted, strict=True):
        for a, b in zip(ours, theirs.values(), strict=True):
            np.testing.assert_allclose(a, b, atol=1e-5)
    check_arena(report["arena_bytes"], [runs[0]["x0"]])


def test_variables_are_counted():
    total = tf.Variable(np.zeros((4, 300), np.float32))
    runs = as_runs([normal(4, 300)])
    save(lambda x: total.assign_add(x) * 2, runs, [total])
    check_arena(convert("saved_model", *MICRO)["arena_bytes"], [runs[0]["x0"]])


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_per_tensor_dense_layers_keep_no_tables(mode):
    model = subject(
        lambda x: tf.nn.relu(x @ weights(32, 256) + 0.1) @ weights(256, 32), draws((1, 32))
    )
    usual = model.quantize(mode, *MICRO)["arena_bytes"]
    check_arena(usual, [model.runs[0]["x0"]])
    small = model.quantize(mode, *MICRO, "--per-tensor-dense")["arena_bytes"]
    check_arena(small, [model.runs[0]["x0"]])
    assert small <= usual - 8 * (256 + 32)
    numbers = [t.quantization for t in read_tflite().subgraphs[0].tensors if t.quantization]
    assert {len(q.scale) for q in numbers} == {1}
    got = run_micro([[run["x0"]] for run in model.runs])
    assert sqnr(np.ravel(got), np.ravel([run["y0"] for run in model.wanted])) > 33


def test_rows_of_unlike_sizes_are_balanced_to_share_a_scale():
    sizes = np.exp(normal(64) * 1.2).astype(np.float32)

    def function(x):
        return tf.nn.relu(x @ (weights(32, 64) * sizes)) @ (weights(64, 16) / sizes[:, None])

    model = subject(function, draws((1, 32)))
    report = model.quantize("int8", *MICRO, "--per-tensor-dense")
    assert report["quantization"]["ops_by_mode"] == {"int8": 2}
    assert model.sqnr() > 32


def test_signatures_that_do_the_same_share_a_subgraph():
    function = tf.function(lambda x: {"y": tf.tanh(x)}, [tf.TensorSpec((1, 4))])
    tf.saved_model.save(
        tf.Module(), "saved_model", {"serve": function, "serving_default": function}
    )
    assert convert("saved_model", *MICRO)["verified"]
    assert (len(read_tflite().subgraphs), len(read_tflite().signatureDefs)) == (1, 2)


def test_no_arena_is_stated_for_what_micro_cannot_run():
    assert "arena_bytes" not in inspect(Form("ADD", "quint8", 4).save())
