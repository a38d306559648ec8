"""Every gradient rule, on one nn op: against central differences in float64, and then in LiteRT."""

import json
from pathlib import Path

import numpy as np
import pytest

from harness import assert_same, lathe, run_lathe, run_litert

ELEMENTS = {"f": "f64", "c": "complex<f64>", "i": "i32", "b": "i1"}
RANDOM = np.random.default_rng(0)


def real(*shape):
    return RANDOM.standard_normal(shape)


def positive(*shape):
    return np.abs(real(*shape)) + 0.5


def cplx(*shape):
    return real(*shape) + 1j * real(*shape)


def op(name, *operands, gives=None, fixed=(), **attributes):
    """Floats are inputs, and all else constants. `fixed` are the inputs whose sizes stay known."""
    arrays = [np.asarray(operand) for operand in operands]
    label = "-".join([name, *(str(v) for v in attributes.values()), arrays[0].dtype.kind])
    return pytest.param(name, arrays, gives or arrays[0].dtype.kind, fixed, attributes, id=label)


def attribute(value):
    if isinstance(value, list):
        return f"array<i64: {', '.join(map(str, value))}>"
    return ELEMENTS.get(value) or json.dumps(value)


def write_model(name, arrays, gives, attributes, dynamic=()):
    arguments, lines, types = [], [], []
    for i, array in enumerate(arrays):
        sizes = "".join("?x" if i in dynamic else f"{size}x" for size in array.shape)
        types.append(f"tensor<{sizes}{ELEMENTS[array.dtype.kind]}>")
        if array.dtype.kind in "fc":
            arguments.append(f'%x{i}: {types[-1]} {{nn.name = "x{i}"}}')
        else:
            lines.append(f"%x{i} = nn.constant dense<{json.dumps(array.tolist())}> : {types[-1]}")
    results = [f"tensor<*x{ELEMENTS[kind]}>" for kind in gives]
    kept = [i for i, kind in enumerate(gives) if kind in "fc"]
    settings = ", ".join(f"{key} = {attribute(value)}" for key, value in attributes.items())
    Path("f64.mlir").write_text(f"""module attributes {{nn.version = 1}} {{
      func.func @main({", ".join(arguments)}) -> ({", ".join(results[i] for i in kept)}) {{
        {chr(10).join(lines)}
        %y:{len(results)} = nn.{name} {", ".join(f"%x{i}" for i in range(len(arrays)))}
          {{{settings}}} : ({", ".join(types)}) -> ({", ".join(results)})
        return {", ".join(f"%y#{i}" for i in kept)} : {", ".join(results[i] for i in kept)}
      }}
    }}""")
    return ",".join(f"result{i}" for i in range(len(kept)))


def window(rank, stride=1, dilation=1, padding="same"):
    return {"strides": [stride] * rank, "dilations": [dilation] * rank, "padding": padding}


SMOOTH = "neg square exp sin cos tanh logistic abs real imag"
REAL_ONLY = "sign floor ceil round expm1 erf erfc softplus elu gelu gelu_tanh swish hard_swish"
WITH_ZEROS = real(3, 4) * [[1, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]]
TUPLES = [[1], [3], [1]]
IMAGE = real(2, 5, 4, 2)

ELEMENTWISE = [
    *(op("unary", 4 * real(3, 4), kind=k) for k in f"{SMOOTH} {REAL_ONLY} relu relu6".split()),
    *(op("unary", real(3, 4), kind=k) for k in ("relu_n1_to_1", "relu_0_to_1")),
    *(op("unary", positive(5), kind=k) for k in ("sqrt", "rsqrt", "log", "log1p")),
    *(
        op("unary", cplx(5), kind=k, gives="f" if k in ("abs", "real", "imag") else "c")
        for k in f"{SMOOTH} sqrt rsqrt log".split()
    ),
    *(
        op("binary", 3 * real(2, 1, 4), real(3, 1), kind=k)
        for k in ["add", "sub", "mul", "div", "rem", "floor_div", "floor_mod", "max", "min"]
        + ["squared_difference", "atan2", "prelu"]
    ),
    *(op("binary", cplx(2, 1), cplx(3), kind=k) for k in ("add", "sub", "mul", "div", "pow")),
    op("binary", positive(2, 3), real(3), kind="pow"),
    op("binary", real(2, 3), real(), kind="complex", gives="c"),
    *(
        op("binary", 4 * real(4, 3), real(3), kind="div", activation=a)
        for a in ("relu", "relu6", "relu_n1_to_1")
    ),
    op("select", real(2, 3) > 0, real(3), real(2, 1), gives="f"),
    op("cast", real(3), to="c", gives="c"),
    op("cast", cplx(3), to="f", gives="f"),
]

MOVEMENT = [
    op("reshape", real(2, 6), [3, -1]),
    op("expand_dims", real(2, 3), 1),
    op("squeeze", real(2, 1, 3), axes=[1]),
    op("transpose", real(2, 3, 4), [1, 2, 0]),
    op("broadcast_to", real(3, 1), [2, 3, 4]),
    op("tile", real(2, 3, 2), [2, 1, 3]),
    op("reverse", real(2, 3), [1]),
    op("concat", real(2, 3), real(2, 1), axis=-1),
    op("stack", real(2, 3), real(2, 3), axis=1),
    op("split", real(2, 5), [2, -1], axis=1, gives="ff"),
    op("unstack", real(3, 2), axis=1, gives="ff"),
    op("pad", real(2, 3), [[1, 0], [2, 1]], real()),
    *(op("mirror_pad", real(3, 4), [[2, 1], [0, 3]], mode=m) for m in ("reflect", "symmetric")),
    op("space_to_batch", real(1, 3, 4, 2), [2, 2], [[1, 0], [0, 2]]),
    op("batch_to_space", real(4, 2, 3, 1), [2, 2], [[1, 0], [0, 2]]),
    op("space_to_depth", real(1, 4, 2, 2), block=2),
    op("depth_to_space", real(1, 2, 1, 8), block=2),
    op("range", 0.3, 2.0, 0.4),
    op("slice", real(3, 5), [1, 2], [-1, 2]),
    op("strided_slice", real(4, 5, 2), [-1, 1, 0], [0, 9, 2], [-2, 2, 1]),
    op("update_slice", real(4, 5), real(2, 2), [1, 7]),
    op("gather", real(4, 3), [[1, 1], [3, 0]], axis=0, batch_rank=0, out_of_range="error"),
    op("gather", real(2, 4, 3), 2, axis=-2, batch_rank=0, out_of_range="error"),
    *(
        op(
            "gather",
            real(2, 3, 4, 2),
            [[1, 7, 1], [-1, 0, 3]],
            axis=2,
            batch_rank=1,
            out_of_range=o,
        )
        for o in ("clamp", "zero")
    ),
    *(
        op("gather_nd", real(3, 4, 2), [[0, 1], [5, 2], [0, 1]], out_of_range=o)
        for o in ("clamp", "zero")
    ),
    op("top_k", real(2, 3, 5), 2, gives="fi"),
    op("unique", real(5), gives="fi"),
]

REDUCTIONS = [
    *(
        op("reduce", real(2, 3, 4), [0, -1], kind=k, keep_dims=keep)
        for k in ("sum", "mean", "prod", "max", "min")
        for keep in (False, True)
    ),
    *(op("reduce", cplx(2, 3), [1], kind=k) for k in ("mean", "prod")),
    op("reduce", WITH_ZEROS, [1], kind="prod"),
    *(op("segment_reduce", real(5, 2), [1, -1, 0, 1, 1], 2, kind=k) for k in ("sum", "max", "min")),
    op("segment_reduce", WITH_ZEROS, [1, 1, 1], 3, kind="prod"),
    op("scatter_nd", real(4, 2), TUPLES, real(3, 2), out_of_range="error"),
    op("scatter_nd", real(3, 2), TUPLES, real(3, 2), out_of_range="zero"),
    *(
        op("scatter_nd", real(4, 2), TUPLES, positive(3, 2), out_of_range="error", combine=c)
        for c in ("add", "sub", "mul", "div", "max", "min")
    ),
    op("scatter_nd", real(4, 4), TUPLES, WITH_ZEROS, out_of_range="error", combine="mul"),
    *(op("cumulative_sum", real(2, 4), 1, exclusive=f, backward=f) for f in (False, True)),
    *(op("softmax", real(2, 4), log=log) for log in (False, True)),
    op("normalize", real(2, 3, 4), [0, 2], epsilon=0.01),
]

LAYERS = [
    *(
        op("matmul", real(2, 1, 3, 3), real(2, 3, 3), transpose_input=a, transpose_weights=b)
        for a in (False, True)
        for b in (False, True)
    ),
    op("matmul", real(2, 3, 4), real(5, 4), real(5), transpose_weights=True, activation="relu"),
    op("matmul", cplx(2, 3), cplx(3, 4)),
    op("conv", IMAGE, real(3, 3, 2, 2), real(3), **window(2, 2), activation="relu6", fixed=[1, 2]),
    op("conv", IMAGE, real(3, 2, 2, 2), **window(2, 2, padding="valid"), fixed=[1]),
    op("conv", IMAGE, real(3, 2, 2, 2), **window(2, dilation=2), fixed=[1]),
    op("conv", real(1, 6, 4), real(6, 3, 2), **window(1, 2), fixed=[1]),
    op("conv", real(1, 3, 3, 4, 1), real(2, 2, 2, 2, 1), **window(3), fixed=[1]),
    op("depthwise_conv", IMAGE, real(1, 3, 2, 4), real(4), **window(2, 2), fixed=[1, 2]),
    op("depthwise_conv", IMAGE, real(1, 2, 2, 2), **window(2, 1, 2, "valid"), fixed=[1]),
    op(
        "transpose_conv",
        *(real(1, 3, 2, 2), real(3, 3, 2, 2), [1, 5, 4, 3], real(3)),
        **window(2, 2),
        fixed=[1, 3],
    ),
    *(
        op("pool", IMAGE, kind=k, window=[3, 2], strides=[2, 1], padding=p)
        for k in ("max", "mean")
        for p in ("same", "valid")
    ),
    *(
        op("resize", IMAGE, [7, 3], kind=k, **{flag: True})
        for k in ("nearest", "bilinear")
        for flag in ("align_corners", "half_pixel_centers")
    ),
    op("local_response_norm", real(1, 2, 2, 5), radius=1, bias=1.5, alpha=0.3, beta=0.75),
    op("rfft2d", real(2, 2, 4), gives="c", fixed=[0]),
    op("rfft2d", real(3, 5), gives="c", fixed=[0]),
]


@pytest.mark.parametrize(
    "name,arrays,gives,fixed,attributes", ELEMENTWISE + MOVEMENT + REDUCTIONS + LAYERS
)
def test_rule(name, arrays, gives, fixed, attributes):
    inputs = {f"x{i}": a for i, a in enumerate(arrays) if a.dtype.kind in "fc"}
    np.savez("point.npz", **inputs)
    # Convolutions need to know their channels.
    dynamic = [i for i, a in enumerate(arrays) if f"x{i}" in inputs and not fixed]
    for sizes in [dynamic, ()]:
        outputs = write_model(name, arrays, gives, attributes, sizes)
        asked = ["--of", outputs, "--wrt", ",".join(inputs), "--data", "point.npz"]
        check = json.loads(lathe("grad", "f64.mlir", *asked, "--check", "--json").stdout)["check"]
        assert check["compared"] == check["total"] > 0

    if "c" in gives or arrays[0].dtype.kind == "c":
        return
    lathe("grad", "f64.mlir", *asked, "-o", "exact.mlir", "--to", "mlir")
    (exact,) = run_lathe("exact.mlir", [inputs])
    Path("f32.mlir").write_text(Path("f64.mlir").read_text().replace("f64", "f32"))
    lathe("grad", "f32.mlir", *asked, "-o", "model.tflite")
    narrow = {key: array.astype(np.float32) for key, array in inputs.items()}
    wanted = {key: array.astype(np.float32) for key, array in exact.items()}
    assert_same(run_litert("model.tflite", [narrow], "main"), [wanted])
