"""The tfl dialect, as TensorFlow's converter prints it."""

from pathlib import Path

import numpy as np
import pytest

from harness import check_model, lathe, normal

X, Y = normal(2, 3), normal(2, 3, seed=1)
T = "tensor<2x3xf32>"


def write(arguments, result, body):
    head = ", ".join(f"%a{i}: {kind}" for i, kind in enumerate(arguments))
    text = f"func.func @main({head}) -> {result} {{\n{body}\nfunc.return %y : {result}\n}}"
    Path("model.mlir").write_text(text)
    return "model.mlir"


def check(model, inputs, wanted):
    return check_model(model, [{f"arg{i}": x for i, x in enumerate(inputs)}], [{"result0": wanted}])


@pytest.mark.parametrize(
    "op",
    [
        f'tfl.sub %a0, %a1 {{fused_activation_function = "RELU"}} : {T}',
        f'tfl.sub(%a0, %a1) <{{fused_activation_function = "RELU"}}> : ({T}, {T}) -> {T}',
        f'"tfl.sub"(%a0, %a1) {{fused_activation_function = "RELU"}} : ({T}, {T}) -> {T}',
    ],
)
def test_custom_and_generic_forms(op):
    assert check(write([T, T], T, f"%y = {op}"), [X, Y], np.maximum(X - Y, 0)) == {"SUB": 1}


def test_ops_of_three_dialects():
    weights, square = normal(2, 3, seed=2), "tensor<2x2xf32>"
    body = f"""
      %w = arith.constant dense<{weights.tolist()}> : {T}
      %none = "tfl.no_value"() {{value}} : () -> none
      %s = "tf.Sin"(%a0) : ({T}) -> {T}
      %p = "tfl.fully_connected"(%s, %w, %none) {{fused_activation_function = "NONE",
        keep_num_dims = false, weights_format = "DEFAULT"}} : ({T}, {T}, none) -> {square}
      %y = stablehlo.tanh %p : {square}"""
    ops = check(write([T], square, body), [X], np.tanh(np.sin(X) @ weights.T))
    assert ops == {"SIN": 1, "FULLY_CONNECTED": 1, "TANH": 1}


def test_quantized_types():
    q, r = (
        f"tensor<2x3x!quant.uniform<{kind}>>" for kind in ("i8:f32, 0.25:3", "i8:f32, 0.125:-2")
    )
    stored = np.int8([[1, -5, 9], [0, 3, -7]])
    body = f"""
      %q = "tfl.quantize"(%a0) {{qtype = {q}}} : ({T}) -> {q}
      %c = "tfl.pseudo_qconst"() {{qtype = {q}, value = dense<{stored.tolist()}> : tensor<2x3xi8>}}
        : () -> {q}
      %s = tfl.add(%q, %c) {{fused_activation_function = "NONE"}} : ({q}, {q}) -> {r}
      %y = "tfl.dequantize"(%s) : ({r}) -> {T}"""
    ops = check(write([T], T, body), [X], (np.round(X * 4) + stored - 3) / 4)
    assert ops == {"QUANTIZE": 1, "ADD": 1, "DEQUANTIZE": 1}


def test_weights_that_are_yet_to_be_quantized():
    def stored(name, values, kind):
        real, q = "tensor<3xf32>", f"tensor<3x!quant.uniform<{kind}>>"
        return f"""
          %{name}0 = arith.constant dense<{values}> : {real}
          %{name}1 = "tfl.quantize"(%{name}0) {{qtype = {q}}} : ({real}) -> {q}
          %{name} = "tfl.dequantize"(%{name}1) : ({q}) -> {real}"""

    body = stored("w", [0.3, -99.0, 1.1], "i8<-127:127>:f32, 0.25")
    body += stored("b", [0.3, 0.3, -700.2], "i32:f32:0, {0.5, 0.125, 1.0}")
    types = f'{{fused_activation_function = "NONE"}} : ({T}, tensor<3xf32>) -> {T}'
    body += f"\n%p = tfl.mul(%a0, %w) {types}\n%y = tfl.add(%p, %b) {types}"
    wanted = X * np.float32([0.25, -31.75, 1]) + np.float32([0.5, 0.25, -700])
    assert "QUANTIZE" not in check(write([T], T, body), [X], wanted)


def test_a_single_index_ignores_its_stride():
    vector, row = "tensor<1xi32>", "tensor<3xf32>"
    body = f"""%y = "tfl.strided_slice"(%a0, %a1, %a1, %a2) {{begin_mask = 0, end_mask = 0,
      ellipsis_mask = 0, new_axis_mask = 0, shrink_axis_mask = 1, offset = false}}
      : ({T}, {vector}, {vector}, {vector}) -> {row}"""
    check(write([T, vector, vector], row, body), [X, np.int32([1]), np.int32([-1])], X[1])


def test_suppression_repeats_an_empty_box_no_more_often_than_litert():
    boxes, scores, kept = "tensor<3x4xf32>", "tensor<3xf32>", "tensor<6xi32>"
    body = f"""
      %most = arith.constant dense<6> : tensor<i32>
      %half = arith.constant dense<0.5> : tensor<f32>
      %y, %n = "tfl.non_max_suppression_v4"(%a0, %a1, %most, %half, %half)
        : ({boxes}, {scores}, tensor<i32>, tensor<f32>, tensor<f32>) -> ({kept}, tensor<i32>)"""
    inputs = np.float32([[0, 0, 1, 1], [2, 2, 2, 2], [5, 5, 6, 6]]), np.float32([0.6, 0.9, 0.1])
    check(write([boxes, scores], kept, body), inputs, np.int32([1, 1, 0, 0, 0, 0]))


def test_a_loop_with_regions():
    both = f"tensor<i32>, {T}"
    body = f"""
      %zero = arith.constant dense<0> : tensor<i32>
      %one = arith.constant dense<1> : tensor<i32>
      %n, %y = "tfl.while"(%zero, %a0) ({{
        ^bb0(%i: tensor<i32>, %x: {T}):
          %more = tfl.less(%i, %a1) : (tensor<i32>, tensor<i32>) -> tensor<i1>
          "tfl.yield"(%more) : (tensor<i1>) -> ()
      }}, {{
        ^bb0(%i: tensor<i32>, %x: {T}):
          %j = tfl.add %i, %one {{fused_activation_function = "NONE"}} : tensor<i32>
          %z = tfl.add %x, %a0 {{fused_activation_function = "NONE"}} : {T}
          "tfl.yield"(%j, %z) : ({both}) -> ()
      }}) : ({both}) -> ({both})"""
    assert check(write([T, "tensor<i32>"], T, body), [X, np.int32(3)], X * 4)["WHILE"] == 1


def test_an_op_beyond_its_kernels_rank_is_taken_apart():
    wide, x = "tensor<2x1x2x1x2x1x3xf32>", normal(2, 1, 2, 1, 2, 1, 3)
    body = f"""
      %c = arith.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
      %y = tfl.div(%a0, %c) {{fused_activation_function = "NONE"}}
        : ({wide}, tensor<3xf32>) -> {wide}"""
    check(write([wide], wide, body), [x], x / np.float32([1, 2, 4]))


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (f'tfl.add %a0, %a0 {{fused_activation_function = "SWISH"}} : {T}', "not known"),
        (f'"tfl.softmax"(%a0) : ({T}) -> {T}', "'beta' is missing"),
        (f'"tfl.unheard_of"(%a0) : ({T}) -> {T}', "unheard_of"),
        (f'"tfl.pseudo_const"() {{value = dense<0> : tensor<2x3xi7>}} : () -> {T}', "xi7"),
        (f'"tfl.pseudo_const"() {{value = dense_resource<__elided__> : {T}}} : () -> {T}', "elid"),
    ],
)
def test_a_refusal_names_its_cause(op, cause):
    model = write([T], T, f"%y = {op}")
    assert cause in lathe("convert", model, "-o", "m.tflite", status=1).stderr
