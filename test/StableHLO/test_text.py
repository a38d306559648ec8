"""Ops that other producers than today's JAX write."""

from pathlib import Path

import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo

from harness import check_model, lathe, normal

X, Y = normal(2, 5), normal(2, 5, seed=1)
T = "tensor<2x5xf32>"


def check_text(text, inputs, results, as_artifact=False):
    content = stablehlo.serialize_portable_artifact_str(text, "1.0.0") if as_artifact else None
    Path("model").write_bytes(content or text.encode())
    runs = [{f"arg{i}": x for i, x in enumerate(inputs)}]
    return check_model("model", runs, [{f"result{i}": y for i, y in enumerate(results)}])


@pytest.mark.parametrize("as_artifact", [False, True])
def test_tuples_are_taken_apart(as_artifact):
    pair = f"tuple<{T}, {T}>"
    nested = f"tuple<{pair}, {T}>"
    text = f"""
      func.func private @swap(%p: {pair}) -> {pair} {{
        %a = stablehlo.get_tuple_element %p[0] : ({pair}) -> {T}
        %b = "stablehlo.get_tuple_element"(%p) {{index = 1 : i32}} : ({pair}) -> {T}
        %q = stablehlo.tuple %b, %a : {pair}
        return %q : {pair}
      }}
      func.func @main(%p: {pair}, %z: {T}) -> {nested} {{
        %q = call @swap(%p) : ({pair}) -> {pair}
        %n = stablehlo.negate %z : {T}
        %r = stablehlo.tuple %q, %n : {nested}
        return %r : {nested}
      }}"""
    check_text(text, [X, Y, X * Y], [Y, X, -X * Y], as_artifact)


def test_an_element_outside_its_tuple_is_refused():
    Path("model").write_text(f"""func.func @main(%p: tuple<{T}>) -> {T} {{
        %a = stablehlo.get_tuple_element %p[1] : (tuple<{T}>) -> {T}
        return %a : {T}
      }}""")
    assert "names no element" in lathe("inspect", "model", status=1).stderr


def test_fma():
    text = f"""func.func @main(%x: {T}, %y: {T}) -> {T} {{
        %z = stablehlo.fma %x, %y, %x : {T}
        return %z : {T}
      }}"""
    check_text(text, [X, Y], [X * Y + X])


@pytest.mark.parametrize("as_artifact", [False, True])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_as_a_custom_call(largest, as_artifact):
    results = "tensor<2x3xf32>, tensor<2x3xi32>"
    text = f"""func.func @main(%x: {T}) -> ({results}) {{
        %y:2 = stablehlo.custom_call @mhlo.topk(%x)
          {{mhlo.attributes = {{k = 3 : i64, largest = {str(largest).lower()}}}}}
          : ({T}) -> ({results})
        return %y#0, %y#1 : {results}
      }}"""
    places = np.argsort(-X if largest else X)[:, :3].astype(np.int32)
    ops = check_text(text, [X], [np.take_along_axis(X, places, 1), places], as_artifact)
    assert ops["TOPK_V2"] == 1
