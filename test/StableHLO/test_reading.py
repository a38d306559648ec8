import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.interpreters.mlir import ir, make_ir_context
from jaxlib.mlir.dialects import stablehlo

from harness import BIN, check_model, lathe, normal


def check_jax(function, *inputs, generic=False, release=None):
    jitted = jax.jit(lambda *args: function(*args), keep_unused=True)
    with make_ir_context():
        module = ir.Module.parse(jax.export.export(jitted)(*inputs).mlir_module())
        text = module.operation.get_asm(print_generic_op_form=generic, enable_debug_info=True)
    Path("model.mlir").write_text(text)
    if release:
        Path("model.mlir").write_bytes(stablehlo.serialize_portable_artifact_str(text, release))
    results = jax.tree.leaves(function(*map(jnp.asarray, inputs)))
    runs = [{f"arg{i}": x for i, x in enumerate(inputs)}]
    return check_model("model.mlir", runs, [{f"result{i}": y for i, y in enumerate(results)}])


def cnn(x):
    layout = ("NHWC", "HWIO", "NHWC")
    x = lax.conv_general_dilated(x, normal(3, 3, 3, 8), (2, 2), "SAME", dimension_numbers=layout)
    x = jax.nn.relu(x + normal(8))
    x = lax.conv_general_dilated(x, normal(3, 3, 1, 8), (1, 1), "SAME", None, None, layout, 8)
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    return x.reshape(len(x), -1) @ normal(72, 5) + normal(5)


def attention(ids):
    x = jax.nn.standardize(jnp.asarray(normal(20, 8))[ids])
    heads = (x @ normal(8, 8)).reshape(2, 6, 2, 4)
    weights = jax.nn.softmax(jnp.einsum("bthd,bshd->bhts", heads, heads) / 2)
    return jax.nn.gelu(jnp.einsum("bhts,bshd->bthd", weights, heads))


@pytest.mark.parametrize("generic", [False, True])
def test_a_cnn_becomes_its_layers(generic):
    ops = check_jax(cnn, normal(2, 12, 12, 3), generic=generic)
    assert ops == dict.fromkeys(
        ["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "RESHAPE", "FULLY_CONNECTED"], 1
    )


@pytest.mark.parametrize("release", ["0.9.0", "0.12.0", "0.14.0", "1.0.0", "1.17.0"])
def test_artifacts_of_any_release(release):
    assert check_jax(cnn, normal(2, 12, 12, 3), release=release).total() == 5


def exported(function, *specs):
    return jax.export.export(jax.jit(lambda *args: function(*args)))(*specs).serialize()


def export(function, shapes):
    specs = jax.export.symbolic_args_specs([np.float32(normal(1, 1, 1, 2))], [shapes])
    Path("model.jax").write_bytes(exported(function, *specs))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: lax.conv_general_dilated(
            x, normal(3, 3, 2, 4), (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        ),
        lambda x: (
            jnp.pad(x, ((0, 0), (1, x.shape[2]), (0, 0), (0, 0)))[:, 1:],
            x[:, ::2],
            x.mean(1),
        ),
        lambda x: (
            lax.top_k(x, 1),
            lax.erf(x),
            jnp.where(np.array([True, False]), x, 1),
            x.reshape(len(x[0, 0, 0]), -1),
        ),
        lambda x: x[jnp.argmax(x[:, 0, 0, 0])] + jnp.arange(x.shape[2])[:, None],
    ],
)
def test_shape_polymorphism(function):
    export(function, "b, h, w, 2")
    images = [normal(2, 5, 4, 2), normal(3, 2, 7, 2)]
    results = [jax.tree.leaves(function(jnp.asarray(x))) for x in images]
    wanted = [{f"result{i}": y for i, y in enumerate(ys)} for ys in results]
    check_model("model.jax", [{"arg0": x} for x in images], wanted)


def test_a_damaged_artifact_never_crashes():
    export(lambda x: jnp.argmax(x @ normal(2, 3), 1), "b, h, w, 2")
    whole, random = Path("model.jax").read_bytes(), np.random.default_rng(0)
    for _ in range(150):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        Path("model.jax").write_bytes(damaged)
        done = subprocess.run([BIN / "lathe", "inspect", "model.jax"], capture_output=True)
        assert done.returncode in (0, 1), done.stderr


def test_attention_keeps_its_softmax_and_gelu():
    ops = check_jax(attention, np.arange(12, dtype=np.int32).reshape(2, 6))
    assert ops["SOFTMAX"] == ops["GELU"] == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: (x[i], x[:, i], x[i, i], x[::-2, 1:4]),
        lambda x, i: (x.at[i].add(1), x.at[1:3, i].max(0.5), x.at[2, 3].set(7)),
        lambda x, i: jnp.take_along_axis(x, i[:, None] % 5, 1),
        lambda x, i: lax.dynamic_update_slice(x, lax.dynamic_slice(x, i[:2], (2, 2)), i[2:]),
        lambda x, i: (
            jnp.argmax(jnp.round(x), 1),
            jnp.argmin(x, 0),
            jnp.cumsum(x, 1),
            lax.cummax(x),
        ),
        lambda x, i: (
            jnp.argsort(jnp.round(x)),
            lax.sort((jnp.round(x), x), num_keys=2),
            lax.top_k(x, 2),
        ),
        lambda x, i: lax.scan(lambda total, row: (total + row, total * 2), x[0], x),
        lambda x, i: lax.switch(i[0], [jnp.sin, jnp.cos, jnp.tanh], x),
        lambda x, i: lax.pad(x, 2.0, [(1, -1, 1), (-1, 2, 0)]),
        lambda x, i: (i // (i - 1), i % 3, (i << 33) + i, lax.shift_right_logical(-i, 3)),
        lambda x, i: jax.grad(
            lambda y: lax.reduce_window(y, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME").sum()
        )(x),
        lambda x, i: (lax.erf_inv(jnp.tanh(x)), lax.lgamma(x * x + 1), jnp.fft.rfft(x)),
    ],
)
def test_ops_as_jax_writes_them(function):
    check_jax(function, normal(4, 5), np.int32([1, 9, 0, 3]))


def test_a_syntax_error_names_its_line():
    Path("model.mlir").write_text("func.func @main() {\n  %0 = stablehlo.add %x, : tensor<f32>\n}")
    message = lathe("inspect", "model.mlir", status=1).stderr
    assert "'model.mlir'" in message and "line " in message


@pytest.mark.parametrize(
    "body",
    [
        "%y = stablehlo.negate %x : tensor<2xf32>",
        "stablehlo.return",
        """%y = "stablehlo.sort"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):
           }) {dimension = 0} : (tensor<2xf32>) -> tensor<2xf32>
           return %y : tensor<2xf32>""",
    ],
)
def test_a_block_must_return_its_results(body):
    head = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32>"
    Path("model.mlir").write_text(f"{head} {{\n{body}\n}}")
    assert "does not end" in lathe("inspect", "model.mlir", status=1).stderr


def test_a_broadcast_that_is_left_out_does_not_shrink_a_sum():
    def function(x, y):
        wide = -jnp.broadcast_to(x, (5, 1, 4))
        return (wide * y[None]).sum(0), jax.hessian(lambda v: jax.nn.logsumexp(jnp.sin(v)))(x)

    check_jax(function, normal(4), normal(1, 4))


def test_a_result_of_another_shape_than_declared_is_refused():
    Path("model.mlir").write_text("""func.func @main(%x: tensor<2xf32>) -> tensor<3xf32> {
      %y = "stablehlo.negate"(%x) : (tensor<2xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }""")
    assert "its type says" in lathe("convert", "model.mlir", "-o", "out.tflite", status=1).stderr


def test_linear_algebra_through_lapack():
    def function(x):
        spread = x @ x.mT + jnp.eye(4)
        upper = jnp.linalg.cholesky(spread, upper=True)
        return (
            jnp.linalg.solve(x, spread),
            jnp.linalg.det(x),
            jax.scipy.linalg.solve_triangular(upper, x, trans=1),
            lax.linalg.triangular_solve(upper, x, unit_diagonal=True),
            [abs(part) for part in jnp.linalg.eigh(spread)],
        )

    x = normal(2, 4, 4)
    ops = check_jax(function, x)
    Path("model.jax").write_bytes(exported(function, x))
    wanted = {f"result{i}": y for i, y in enumerate(jax.tree.leaves(function(jnp.asarray(x))))}
    assert check_model("model.jax", [{"arg0": x}], [wanted]) == ops


def test_an_adjoint_triangular_solve_conjugates():
    matrix = "tensor<4x4xcomplex<f32>>"
    Path("model.mlir").write_text(f"""
        func.func @main(%a: {matrix}, %b: {matrix}) -> {matrix} {{
          %x = "stablehlo.triangular_solve"(%a, %b) {{left_side = true, lower = true,
            unit_diagonal = false, transpose_a = #stablehlo<transpose ADJOINT>}}
            : ({matrix}, {matrix}) -> {matrix}
          return %x : {matrix}
        }}""")
    a, b = (np.complex64(normal(4, 4, seed=k) + 1j * normal(4, 4, seed=k + 1)) for k in (0, 2))
    a = np.complex64(np.tril(a) + 4 * np.eye(4))
    wanted = np.linalg.solve(a.conj().T, b)
    check_model("model.mlir", [{"arg0": a, "arg1": b}], [{"result0": wanted}])


def test_a_logical_shift_of_a_negative_int64():
    Path("model.mlir").write_text("""
        func.func @main(%x: tensor<4xi64>, %n: tensor<4xi64>) -> tensor<4xi64> {
          %y = stablehlo.shift_right_logical %x, %n : tensor<4xi64>
          return %y : tensor<4xi64>
        }""")
    x, n = np.int64([-1, -(2**62) - 5, -7, 9]), np.int64([1, 33, 0, 2])
    wanted = (x.view(np.uint64) >> n.view(np.uint64)).view(np.int64)
    check_model("model.mlir", [{"arg0": x, "arg1": n}], [{"result0": wanted}])
