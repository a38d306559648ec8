"""Branches, loops, sequences and functions."""

import numpy as np
import onnx

from harness import lathe, normal
from onnx_models import check, parse

X = normal(4, 3)


def test_a_branch_reads_from_outside():
    model = parse(
        """g (float[4, 3] x, bool c) => (float[4, 3] y) {
          e = Exp(x)
          y = If(c) <then_branch = t () => (float[4, 3] a) { a = Add(e, x) },
                     else_branch = f () => (float[4, 3] b) { b = Neg(e) }>
        }"""
    )
    check(model, *({"x": X, "c": np.array(c)} for c in (True, False)))


def test_a_loop_that_breaks_stacks_what_it_made():
    model = parse(
        """g (float[3] x, int64 most) => (float[3] y, float[?, 3] all)
        <bool yes = {1}, float limit = {40}> {
          y, all = Loop(most, yes, x) <body = b (int64 i, bool c, float[3] v)
                                         => (bool d, float[3] w, float[3] s) {
            w = Add(v, v)
            step = Cast<to = 1>(i)
            s = Mul(w, step)
            top = ReduceMax<keepdims = 0>(w)
            d = Less(top, limit)
          }>
        }"""
    )
    check(model, *({"x": np.float32([1, 2, 3]), "most": np.array(n)} for n in (2, 2**40)))


def test_a_scan_runs_backward_along_any_axis():
    model = parse(
        """g (float[4] first, float[4, t] x) => (float[4] last, float[4, t] all) {
          last, all = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_output_axes = [-1], scan_input_directions = [1],
            body = b (float[4] s, float[4] v) => (float[4] n, float[4] o) {
              n = Add(s, v)
              o = Tanh(n)
          }>
        }"""
    )
    check(model, *({"first": normal(4), "x": normal(4, t)} for t in (3, 6)))


def test_a_sequence_of_known_length_leaves_no_list():
    model = parse(
        """g (float[4, 3] x) => (float[?, 3] y, int64 n)
        <int64[2] cuts = {1, 3}, int64 last = {-1}> {
          parts = SplitToSequence(x, cuts)
          tail = SequenceAt(parts, last)
          more = SequenceInsert(parts, tail, last)
          each = SequenceMap(more) <body = b (float[?, 3] v) => (float[?, 3] w) { w = Sigmoid(v) }>
          y = ConcatFromSequence<axis = 0>(each)
          n = SequenceLength(each)
        }"""
    )
    assert "WHILE" not in check(model, {"x": X})


def test_a_loop_fills_a_sequence():
    model = parse(
        """g (float[4, 3] x, int64 n) => (float[?, 3] y) <bool yes = {1}> {
          none = SequenceEmpty()
          all = Loop(n, yes, none) <body = b (int64 i, bool c, seq(float[3]) s)
                                        => (bool d, seq(float[3]) t) {
            d = Identity(c)
            row = Gather(x, i)
            t = SequenceInsert(s, row)
          }>
          y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
        }"""
    )
    check(model, *({"x": X, "n": np.array(n)} for n in (1, 4)))


FUNCTION = """<domain: "own", opset_import: ["": 21, "own": 1]>
    Leaky <slope: float = 0.5> (v) => (w) { w = %s <alpha: float = @slope> (v) }"""
CALLS = "g (float[4, 3] x) => (float[4, 3] y) { a = own.Leaky<slope = 0.25>(x)\n y = own.Leaky(a) }"


def test_a_function_takes_each_call_s_attributes():
    check(parse(CALLS + FUNCTION % "LeakyRelu"), {"x": X})


def test_a_function_that_calls_itself_is_refused():
    onnx.save(parse(CALLS + FUNCTION % "own.Leaky"), "model.onnx")
    assert "calls itself" in lathe("inspect", "model.onnx", status=1).stderr
