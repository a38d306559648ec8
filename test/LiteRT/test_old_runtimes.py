"""Holds min_runtime_version and --min-runtime against TensorFlow Lite 2.14."""

import json

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from builtin_forms import FORMS, Form
from embedded import run_old
from harness import convert, lathe, normal, operators, read_tflite
from measuring import draws, sqnr, subject, weights
from tflite_builder import run_kernels

OLD = "--min-runtime", "2.14"


def stated_release(path="model.tflite"):
    model = read_tflite(path)
    (entry,) = (entry for entry in model.metadata if entry.name == b"min_runtime_version")
    return bytes(model.buffers[entry.buffer].data).rstrip(b"\0").decode()


def claims_old(release):
    return int(release.split(".")[1]) <= 14


def is_right_on_old(form):
    """With XNNPACK and without it."""
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    (wanted,) = run_kernels("model.tflite", [form.feeds], plain)
    allowed = {"float32": 1e-4, "qint8": 1, "qint16": 16}[form.kind]
    for xnnpack in (True, False):
        got = run_old([list(form.feeds.values())], xnnpack=xnnpack)
        if not got or not all(
            np.allclose(a.astype(float), b.astype(float), 0, allowed)
            for a, b in zip(got[0], wanted.values(), strict=True)
        ):
            return False
    return True


def loads_today(path):
    try:
        Interpreter(path)
    except ValueError:
        return False
    return True


def test_no_version_that_came_later_claims_the_release():
    later = 0
    for builtin in FORMS:
        form = Form(builtin, "float32", 4)
        code = form.model.operatorCodes[0]
        while run_old([], form.save()) is not None:
            code.version += 1
        if loads_today(form.save()):
            stated = json.loads(lathe("inspect", form.save(), "--json").stdout)
            assert not claims_old(stated["min_runtime_version"]), (builtin, code.version)
            later += 1
    assert later > 30


@pytest.mark.parametrize(
    ("builtin", "kind", "rank", "is_right"),
    [
        ("ADD", "float32", 6, True),
        ("SUB", "float32", 5, True),
        ("SUB", "float32", 6, False),
        ("MUL", "float32", 4, True),
        ("MUL", "float32", 5, False),
        ("MUL", "qint8", 5, False),
        ("SELECT_V2", "float32", 5, True),
        ("BATCH_MATMUL", "float32", 5, True),
        ("DIV", "qint8", 4, False),
        ("EMBEDDING_LOOKUP", "qint16", 4, False),
        ("RSQRT", "qint16", 4, False),
        ("SOFTMAX", "qint16", 4, True),
        ("SOFTMAX", "qint16", 5, False),
        ("SUM", "qint8", 4, True),
    ],
)
def test_a_form_claims_the_release_only_if_that_gets_it_right(builtin, kind, rank, is_right):
    form = Form(builtin, kind, rank)
    if len(form.feeds) > 1 and builtin != "BATCH_MATMUL":
        name, last = list(form.feeds.items())[-1]
        form.feeds[name] = last[..., :1, :, :1, :].copy()
        form.graph.tensors[int(name[1:])].shape = list(form.feeds[name].shape)
    assert convert(form.save())["min_runtime_version"] == stated_release()
    assert claims_old(stated_release()) == is_right == is_right_on_old(form)
    if is_right or kind == "float32":
        convert(form.save(), *OLD)
        assert claims_old(stated_release()) and is_right_on_old(form)
    else:
        refusal = lathe("convert", form.save(), "-o", "x.tflite", *OLD, status=1).stderr
        assert f"{builtin} " in refusal and "--min-runtime is 2.14" in refusal


def block(x):
    """Dense layers on several rows, a group norm and a layer norm."""
    groups = tf.reshape(tf.nn.relu(x @ weights(32, 48) + 0.1), (2, 2, 3, 4, 12))
    groups *= tf.math.rsqrt(tf.reduce_mean(tf.square(groups), (1, 2, 4), keepdims=True) + 0.01)
    y = tf.reshape(groups, (2, 6, 48)) @ weights(48, 32)
    return y * tf.math.rsqrt(tf.reduce_mean(tf.square(y), -1, keepdims=True) + 0.01)


@pytest.mark.parametrize("mode", [None, "dynamic", "int8", "int16x8", "dynamic-int4"])
def test_a_model_is_right_on_the_release_that_it_is_written_for(mode):
    model = subject(block, draws((2, 6, 32), count=16))
    inputs, wanted = [[run["x0"]] for run in model.runs], [run["y0"] for run in model.wanted]

    def worst_sqnr():
        results = [run_old(inputs, xnnpack=xnnpack) for xnnpack in (True, False)]
        return min(sqnr(np.ravel(got), np.ravel(wanted)) if got else 0 for got in results)

    data = "calibration.npz" if mode else None
    assert not claims_old(model.quantize(mode, data=data)["min_runtime_version"])
    assert worst_sqnr() < 20
    report = model.quantize(mode, *OLD, data=data)
    assert report["verified"] and claims_old(stated_release())
    assert worst_sqnr() > (30 if mode else 100)
    if mode in ("dynamic", "int8", "int16x8"):
        assert report["quantization"]["ops_by_mode"][mode] >= 2


def test_newer_operators_are_spelled_with_older_ones_or_refused():
    def function(x):
        y = tf.nn.conv2d_transpose(x, weights(2, 2, 3, 4), (1, 8, 8, 3), 2)
        return tf.nn.gelu(tf.nn.relu(y + normal(3)))

    model = subject(function, draws((1, 4, 4, 4), count=2))
    assert model.quantize(None, data=None)["min_runtime_version"] == "2.12.0"
    report = model.quantize(None, "--min-runtime", "2.7", data=None)
    assert report["verified"] and stated_release() == "2.7.0"
    assert not operators()["GELU"]
    assert "needs runtime 2.7.0" in lathe("inspect", "model.tflite").stdout
    source = Form("DYNAMIC_UPDATE_SLICE", "float32", 4).save()
    refusal = lathe("convert", source, "-o", "x.tflite", "--min-runtime", "2.8", status=1).stderr
    assert "needs runtime 2.9" in refusal


@pytest.mark.parametrize("flags", [["new"], ["2"], ["2.1"], ["2.14", "--target", "micro"]])
def test_a_release_that_is_not_known_is_refused(flags):
    source = Form("NEG", "float32", 2).save()
    done = lathe("convert", source, "-o", "x.tflite", "--min-runtime", *flags, status=2)
    assert "--min-runtime" in done.stderr
