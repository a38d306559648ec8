"""Each limit in docs/limits.md: a small file past it gets a refusal that names the cause."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, convert, lathe, run_litert

EXAMPLE = ROOT / "examples/digits/saved_model"
SCALAR = "tensor<f32>"


def refusal(text):
    Path("model.mlir").write_text(text)
    message = lathe("convert", "model.mlir", "-o", "out.tflite", status=1).stderr
    assert not Path("out.tflite").exists()
    return message


def function(name, body, kind=SCALAR):
    head = "func.func" if name == "main" else "func.func private"
    return f"{head} @{name}(%x: {kind}) -> {kind} {{\n{body}\nreturn %y : {kind}\n}}\n"


def calls(depth, times):
    """Each function calls the next `times` times, and the last negates."""
    text = function(f"f{depth}", f"%y = stablehlo.negate %x : {SCALAR}")
    for level in range(depth):
        call = f"func.call @f{level + 1}(%x) : ({SCALAR}) -> {SCALAR}"
        body = "".join(f"%unused{i} = {call}\n" for i in range(times - 1)) + f"%y = {call}"
        text += function(f"f{level}" if level else "main", body)
    return text


def loops(depth):
    """Each function loops over the next while its number is below 3, and the last adds 1."""
    text = function(
        f"f{depth}",
        f"%one = stablehlo.constant dense<1.0> : {SCALAR}\n%y = stablehlo.add %x, %one : {SCALAR}",
    )
    for level in range(depth):
        body = f"""%y = stablehlo.while(%i = %x) : {SCALAR} cond {{
            %end = stablehlo.constant dense<3.0> : {SCALAR}
            %go = stablehlo.compare LT, %i, %end : ({SCALAR}, {SCALAR}) -> tensor<i1>
            stablehlo.return %go : tensor<i1>
          }} do {{
            %next = func.call @f{level + 1}(%i) : ({SCALAR}) -> {SCALAR}
            stablehlo.return %next : {SCALAR}
          }}"""
        text += function(f"f{level}" if level else "main", body)
    return text


@pytest.mark.parametrize(
    "text, wanted", [(calls(190, 1), -0.5), (loops(5), 3.5)], ids=["calls", "loops"]
)
def test_nesting_within_the_limits_converts(text, wanted):
    Path("model.mlir").write_text(text)
    assert convert("model.mlir")["verified"]
    assert run_litert("model.tflite", [{"arg0": np.array(0.5, np.float32)}])[0]["result0"] == wanted


def test_deeper_calls_are_refused():
    assert "nest more than 200 deep" in refusal(calls(5000, 1))


def test_deeper_loops_are_refused():
    assert "loops nest more than 12 deep" in refusal(loops(40))


def test_calls_that_double_at_each_level_are_refused():
    message = refusal(calls(60, 2))
    assert "'model.mlir'" in message and "more than 10000000 ops" in message


@pytest.mark.parametrize("op", ["stablehlo.negate", "tf.Neg"])
@pytest.mark.parametrize("bracket", ["[", "{a = ", "tuple<", "(() -> "])
def test_deep_brackets_are_refused(op, bracket):
    message = refusal(function("main", f'%y = "{op}"(%x) {{a = {bracket * 100_000}'))
    assert "'model.mlir'" in message and "nested more than 512 deep" in message


def test_brackets_in_strings_and_comments_do_not_count():
    many = "[" * 1000
    body = f'// {many}\n%y = stablehlo.negate %x {{a = "\\"{many}\\\\", b = "{many}"}} : {SCALAR}'
    Path("model.mlir").write_text(function("main", body))
    assert convert("model.mlir")["verified"]


def test_a_higher_rank_is_refused():
    kind = f"tensor<{'1x' * 65}f32>"
    assert "the limit is 64" in refusal(function("main", f"%y = stablehlo.abs %x : {kind}", kind))


def test_a_constant_of_terabytes_is_refused():
    kind = "tensor<2000000x2000000xf32>"
    body = f"%y = stablehlo.constant dense<1.0> : {kind}"
    assert "more memory than there is" in refusal(function("main", body, kind))


def test_an_input_of_gigabytes_is_not_generated():
    kind = "tensor<40000x40000xf32>"
    Path("model.mlir").write_text(function("main", f"%y = stablehlo.abs %x : {kind}", kind))
    done = lathe("convert", "model.mlir", "-o", "out.tflite")
    assert "too large to generate" in done.stdout + done.stderr


def test_an_array_of_terabytes_is_refused():
    header = io.BytesIO()
    layout = {"descr": "<f4", "fortran_order": False, "shape": (2**40, 8, 8, 1)}
    np.lib.format.write_array_header_1_0(header, layout)
    with zipfile.ZipFile("data.npz", "w") as archive:
        archive.writestr("image.npy", header.getvalue())
    message = lathe("run", EXAMPLE, "--data", "data.npz", "-o", "out.npz", status=1).stderr
    assert "'data.npz'" in message and "cut short" in message


def test_a_result_that_is_no_tensor_is_one_problem():
    body = f"""%0 = "stablehlo.broadcast_in_dim"(%x) : ({SCALAR}) -> f32
        %y = "stablehlo.add"(%0, %x) : (f32, {SCALAR}) -> {SCALAR}"""
    message = refusal(function("main", body))
    assert "broadcast_in_dim" in message and "add" not in message


def test_an_endless_varint_is_refused():
    Path("graph.pb").write_bytes(b"\x0a" + b"\x80" * 20 + b"\x00")
    assert "graph.pb" in lathe("convert", "graph.pb", "-o", "out.tflite", status=1).stderr
