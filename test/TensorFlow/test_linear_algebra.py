import numpy as np
import pytest
import tensorflow as tf

from harness import normal
from tf_harness import check


def gram(a):
    return tf.matmul(a, a, transpose_b=True) + tf.eye(a.shape[-1])


def eigh(a):
    """An eigenvector's sign is arbitrary."""
    values, vectors = tf.linalg.eigh(a)
    return values, tf.abs(vectors)


@pytest.mark.parametrize("size", [1, 3, 6])
@pytest.mark.parametrize(
    "function",
    [
        tf.linalg.inv,
        tf.linalg.det,
        tf.linalg.slogdet,
        tf.linalg.lu,
        eigh,
        lambda a: tf.linalg.cholesky(gram(a)),
        lambda a: tf.linalg.sqrtm(gram(a)),
        lambda a: tf.linalg.solve(a, a[..., :2] + 1, adjoint=True),
        lambda a: tf.linalg.triangular_solve(gram(a[0]), a, lower=False),
    ],
)
def test_square_matrices(function, size):
    # The order of one row is constant, which verification takes for no proof.
    check(function, normal(2, size, size), verified=function is not tf.linalg.lu or size > 1)


@pytest.mark.parametrize("shape", [(2, 6, 3), (3, 5)])
def test_oblong_matrices(shape):
    def model(a):
        options = {"rhs": a[..., :2] + 1, "l2_regularizer": np.float64(0.1)}
        return tf.linalg.qr(a), tf.linalg.qr(a, True), tf.raw_ops.MatrixSolveLs(matrix=a, **options)

    check(model, normal(*shape))


@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 4)])
@pytest.mark.parametrize("full", [False, True])
def test_singular_value_decomposition(shape, full):
    def model(a):
        s, u, v = tf.linalg.svd(a, full_matrices=full)
        rebuilt = tf.matmul(u[..., :3] * s[..., None, :], v[..., :3], transpose_b=True)
        return s, rebuilt, tf.matmul(u, u, True), tf.matmul(v, v, True)

    check(model, normal(*shape))


def test_a_zero_on_the_diagonal_is_pivoted_away():
    check(tf.linalg.inv, np.float32([[0, 2], [1, 0]]))


def test_a_singular_matrix_has_determinant_zero():
    check(tf.linalg.det, np.float32([[0, 2, 1], [0, 1, 5], [0, 3, 3]]))


def test_tridiagonal_and_cross():
    def model(bands, rhs):
        linalg = tf.linalg
        return (
            linalg.tridiagonal_solve(bands, rhs),
            linalg.tridiagonal_matmul(bands, rhs),
            linalg.cross(rhs, rhs + 1),
        )

    check(model, normal(2, 3, 5), normal(2, 5, 3))
