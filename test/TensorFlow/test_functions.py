"""Special functions, held element by element to TensorFlow's float64 values."""

import numpy as np
import pytest
import tensorflow as tf

from harness import as_runs, convert, run_lathe, run_litert
from tf_harness import check, freeze

special = tf.math.special
POSITIVE = np.geomspace(1e-6, 80, 300)
REAL = np.concatenate([-POSITIVE, [0], POSITIVE])
UNIT = np.concatenate([np.linspace(-0.9999, 0.9999, 200), POSITIVE[:100]])
GRID = [axis.ravel() for axis in np.meshgrid([0.3, 1.5, 4, 20], [0.01, 0.4, 1, 3.3, 19, 45])]


@pytest.mark.parametrize(
    "function, inputs, atol",
    [
        *((f, [REAL], 1e-30) for f in (tf.math.erf, tf.math.erfc, tf.math.expm1, tf.math.softplus)),
        *((f, [REAL], 0) for f in (tf.sinh, tf.cosh, tf.atan)),
        *(
            (f, [UNIT], 0)
            for f in (tf.tan, tf.asin, tf.acos, tf.atanh, tf.math.erfinv, tf.math.log1p)
        ),
        (tf.asinh, [np.concatenate([REAL, [1e30]])], 0),
        (tf.acosh, [np.concatenate([1 + POSITIVE, [1e30]])], 0),
        (tf.math.ndtri, [np.geomspace(1e-30, 0.999, 300)], 0),
        (tf.math.lgamma, [np.concatenate([POSITIVE, -UNIT[:50] * 3 - 7.01, [1e6]])], 1e-5),
        (tf.math.digamma, [np.concatenate([POSITIVE, [-0.3, -7.6]])], 1e-5),
        (tf.math.zeta, [GRID[0] + 1, GRID[1] + 0.1], 1e-30),
        (tf.math.polygamma, [np.floor(GRID[0] / 4), GRID[1]], 1e-6),
        (special.dawsn, [REAL], 0),
        *((f, [REAL / 8], 1e-30) for f in (special.fresnel_sin, special.fresnel_cos)),
        *((f, [POSITIVE], 2e-6) for f in (special.expint, special.spence)),
        (tf.math.igamma, GRID, 1e-30),
        (tf.math.igammac, GRID, 1e-30),
        (tf.math.betainc, [GRID[0], GRID[0][::-1], GRID[1] / 46], 1e-30),
        *((getattr(special, f"bessel_{n}"), [REAL], 0) for n in ("i0", "i1", "i0e", "i1e")),
        *((getattr(special, f"bessel_{n}"), [POSITIVE], 0) for n in ("k0", "k1", "k0e", "k1e")),
        *((getattr(special, f"bessel_{n}"), [REAL], 2e-6) for n in ("j0", "j1")),
        *((getattr(special, f"bessel_{n}"), [POSITIVE], 2e-6) for n in ("y0", "y1")),
    ],
)
def test_precision_over_the_whole_range(function, inputs, atol):
    inputs = [x.astype(np.float32) for x in inputs]
    exact = function(*(x.astype(np.float64) for x in inputs)).numpy()
    runs = as_runs(inputs)
    flags, _ = freeze(function, runs)
    np.savez("data.npz", **runs[0])
    assert convert("graph.pb", *flags, "--data", "data.npz")["verified"]
    for got in (run_lathe("graph.pb", runs, *flags), run_litert("model.tflite", runs)):
        np.testing.assert_allclose(got[0]["y0"], exact, rtol=5e-5, atol=atol)


def test_next_after():
    check(tf.math.nextafter, np.float32([1, 1, -2, 3]), np.float32([2, 0, 0, 3]), rtol=0, atol=0)


def test_angle():
    check(tf.math.angle, np.complex64([1 + 2j, -3 + 0.5j, -1 - 1j, 2]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_unsigned_integers_round_once(dtype):
    x = np.uint64([1, 2**63 - 1, 2**63, 2**64 - 1, 2**63 + 2**10 + 1, 2**63 + 2**39 + 1])
    check(lambda x: tf.cast(x, dtype), x, rtol=0, atol=0)


def test_the_order_of_large_unsigned_integers():
    x, y = np.uint64([1, 2**63, 2**64 - 1, 5]), np.uint64([2**64 - 1, 3, 2**63 + 1, 5])
    check(lambda a, b: (tf.minimum(a, b), tf.maximum(a, b), a < b, a >= b), x, y)
