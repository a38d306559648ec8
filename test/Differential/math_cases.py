"""Elementwise functions, reductions, products and searches."""

import numpy as np
import tensorflow as tf

from drawing import (
    ANY,
    CASES,
    COMPLEX,
    FLOATS,
    INDICES,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    case,
    raw,
)

WIDE_FLOATS = ["float32", "float64"]


def nonzero(x):
    return np.where(x == 0, 3, x).astype(x.dtype)


def positive(x):
    return nonzero(x) if x.dtype.kind == "c" else np.asarray(np.abs(x) + 0.5, x.dtype)


def add_unary(names, dtypes, domain=np.asarray):
    def trial(op):
        return lambda d: (lambda x: op(x), domain(d.array(d.shape(), d.pick(dtypes), True)))

    for name in names.split():
        CASES[name] = trial(
            getattr(tf.math, name, None) or getattr(tf.nn, name, None) or getattr(tf.bitwise, name)
        )


def add_binary(names, dtypes, left=np.asarray, right=np.asarray, extremes=True):
    def trial(op):
        def draw(d):
            shape, dtype = d.shape(), d.pick(dtypes)
            x, y = (d.array(d.broadcast_of(shape), dtype, extremes) for _ in range(2))
            return lambda x, y: op(x=x, y=y), left(x), right(y)

        return draw

    for name in names.split():
        CASES[name] = trial(getattr(raw, name))


add_unary("abs negative square", FLOATS + SIGNED + COMPLEX)
add_unary("sign round relu relu6", FLOATS + SIGNED)
add_unary("floor ceil elu selu softsign leaky_relu is_nan is_inf is_finite l2_loss", FLOATS)
add_unary("exp sin cos tanh sigmoid", FLOATS + COMPLEX)
add_unary("log sqrt rsqrt reciprocal", FLOATS + COMPLEX, positive)
add_unary("real imag conj angle", COMPLEX, nonzero)
add_unary("invert", [*INTEGERS, "uint64"])
add_binary("AddV2 Sub Mul Equal NotEqual", [*NUMBERS, "uint64"])
add_binary("Maximum Minimum Less LessEqual Greater GreaterEqual", [*REALS, "uint64"])
add_binary("SquaredDifference", FLOATS + INDICES)
add_binary("Div", NUMBERS, right=nonzero)
add_binary("FloorDiv FloorMod TruncateDiv TruncateMod", ["float32", *INTEGERS], right=nonzero)
add_binary("BitwiseAnd BitwiseOr BitwiseXor LeftShift", [*INTEGERS, "uint64"])
add_binary("RightShift", INTEGERS)
add_binary("LogicalAnd LogicalOr", ["bool"])
add_binary("DivNoNan MulNoNan ", FLOATS)
add_binary("Xlogy Xlog1py Xdivy", FLOATS, right=positive)
add_binary("Atan2", FLOATS, left=nonzero)
add_binary("Pow", WIDE_FLOATS + SIGNED, left=positive, right=np.abs, extremes=False)


@case
def cast(d):
    x, to = d.array(d.shape(), d.pick(ANY)), d.pick(ANY)
    if x.dtype.kind in "fc" and to[0] in "ub":
        x = np.abs(x).astype(x.dtype)
    return lambda x: tf.cast(x, to), x


@case
def complex_from_parts(d):
    shape, dtype = d.shape(), d.pick(WIDE_FLOATS)
    return tf.complex, d.array(shape, dtype), d.array(d.broadcast_of(shape), dtype)


@case
def select(d):
    shape, dtype = d.shape(), d.pick(ANY)
    return tf.where, *(d.array(d.broadcast_of(shape), t, True) for t in ["bool", dtype, dtype])


@case
def population_count(d):
    return lambda x: raw.PopulationCount(x=x), d.array(d.shape(), d.pick(INTEGERS), True)


@case
def next_after(d):
    return lambda x, y: tf.bitcast(tf.math.nextafter(x, y), tf.int32), d.array([40]), d.array([40])


@case
def reduction(d):
    op, dtypes = d.pick(
        [
            (tf.reduce_sum, NUMBERS),
            (tf.reduce_mean, FLOATS + SIGNED + COMPLEX),
            (tf.reduce_prod, ["float32", *INDICES]),
            (tf.reduce_max, REALS),
            (tf.reduce_min, REALS),
            (tf.reduce_any, ["bool"]),
            (tf.reduce_all, ["bool"]),
            (tf.math.reduce_euclidean_norm, WIDE_FLOATS + COMPLEX),
            (tf.reduce_logsumexp, FLOATS),
        ]
    )
    shape, keep = d.shape(), d.flag()
    axes = d.order(len(shape))[: d.int(0, 3)]
    return lambda x: op(x, axes, keep), d.array(shape, d.pick(dtypes))


@case
def arg_reduction(d):
    shape, op, to = d.shape(1), d.pick([tf.argmax, tf.argmin]), d.pick(INDICES)
    axis = d.axis(shape)
    return lambda x: op(x, axis, to), d.array(shape, d.pick(["float32", "bool", *INTEGERS]), True)


@case
def scan(d):
    op, dtypes = d.pick(
        [
            (tf.cumsum, NUMBERS),
            (tf.math.cumprod, WIDE_FLOATS + INDICES),
            (tf.math.cumulative_logsumexp, WIDE_FLOATS),
        ]
    )
    shape = [*d.shape(0, 5), d.size(1, 7)]
    options = d.axis(shape), d.flag(), d.flag()
    return lambda x: op(x, *options), d.array(shape, d.pick(dtypes))


@case
def matmul(d):
    batch, dtype, flips = d.shape(0, 5), d.pick(FLOATS + INDICES + COMPLEX), [d.flag(), d.flag()]
    m, k, n = d.size(), d.size(), d.size()
    x = d.array(d.broadcast_of(batch) + ([k, m] if flips[0] else [m, k]), dtype)
    y = d.array(d.broadcast_of(batch) + ([n, k] if flips[1] else [k, n]), dtype)
    return lambda x, y: tf.matmul(x, y, adjoint_a=flips[0], adjoint_b=flips[1]), x, y


@case
def sparse_matmul(d):
    return lambda x, y: tf.matmul(x, y, a_is_sparse=True), d.array([d.size(), 3]), d.array([3, 2])


@case
def cross(d):
    shape = [*d.shape(0, 2), 3]
    return tf.linalg.cross, d.array(shape), d.array(shape)


@case
def linspace(d):
    count = d.int(1, 6)
    return lambda x, y: raw.LinSpace(start=x, stop=y, num=count), d.array([]), d.array([])


@case
def sort(d):
    shape, direction = d.shape(1, 4), d.pick(["ASCENDING", "DESCENDING"])
    axis = d.axis(shape)
    x = d.array(shape, d.pick(["float32", *INDICES]))
    return lambda x: (tf.sort(x, axis, direction), tf.argsort(x, axis, direction)), x


@case
def nth_element(d):
    n, reverse = d.int(0, 3), d.flag()
    return lambda x: raw.NthElement(input=x, n=n, reverse=reverse), d.array(
        [d.size(), d.size(4, 7)]
    )


@case
def in_top_k(d):
    rows, k = d.size(2, 6), d.int(1, 3)
    return lambda x, y: tf.math.in_top_k(y, x, k), d.array([rows, 5]), d.between([rows], -1, 5)


@case
def search_sorted(d):
    rows, side, dtype = d.size(), d.pick(["left", "right"]), d.pick(["float32", *INDICES])
    ordered = np.sort(d.array([rows, d.pick([d.size(), 100])], dtype))
    return lambda x, y: tf.searchsorted(x, y, side), ordered, d.array([rows, d.size()], dtype)


@case
def bucketize(d):
    bounds = np.linspace(-4, 4, d.pick([1, 5, 129])).tolist()
    return lambda x: raw.Bucketize(input=x, boundaries=bounds), d.array(
        d.shape(), d.pick(["float32", *INDICES])
    )


@case
def where(d):
    return tf.where, d.array([*d.shape(0, 4), 9], d.pick(["bool", "float32", "int16", *INDICES]))


@case
def unique(d):
    x = d.array([d.size(5, 20)], d.pick(["float32", "bool", "uint16", *SIGNED]))
    to = d.pick(INDICES)
    return lambda x: tuple(tf.unique_with_counts(x, to)), x


@case
def unique_slices(d):
    axis = d.int(0, 1)
    x = d.between([d.size(2, 5), d.size(2, 5)], 0, 1)
    return lambda x: tuple(raw.UniqueWithCountsV2(x=x, axis=[axis])), x


@case
def list_difference(d):
    return (
        lambda x, y: tuple(raw.ListDiff(x=x, y=y)),
        d.between([d.size(9, 12)], 0, 20),
        d.between([d.size()], 0, 20),
    )


@case
def bincount(d):
    shape, binary = d.shape(1, 2), d.flag()
    weighted = d.flag() and not binary

    def count(x, weights):
        return tf.math.bincount(
            x, weights if weighted else None, 3, 5, axis=-1, binary_output=binary
        )

    return count, d.between(shape, 0, 7), d.array(shape)


@case
def histogram(d):
    return lambda x: tf.histogram_fixed_width(x, [-2.0, 2.0], 8), d.array(d.shape(1, 3))


@case
def fake_quant(d):
    low, high = d.pick([(-3.0, 3.0), (0.3, 2.0), (-2.5, -0.2), (-0.7, 4.1)])
    options = {"num_bits": d.int(2, 8), "narrow_range": d.flag()}
    q = tf.quantization

    def quantize(x):
        lows, highs = [low, low - 1], [high, high + 1]
        return (
            q.fake_quant_with_min_max_args(x, low, high, **options),
            q.fake_quant_with_min_max_vars(x, low, high, **options),
            q.fake_quant_with_min_max_vars_per_channel(x, lows, highs, **options),
            q.quantize_and_dequantize_v2(x, low, high, range_given=True, **options),
            q.quantize_and_dequantize_v2(x, [0, 0], [0, 0], axis=1, **options),
        )

    return quantize, d.values.standard_normal([d.size(), 2], np.float32)
