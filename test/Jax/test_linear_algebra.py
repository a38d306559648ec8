"""The LAPACK calls. What has a free sign or order is compared through what it multiplies out to."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from harness import normal
from jax_models import check

linalg = jax.scipy.linalg


def qr(a):
    return jnp.linalg.qr(a), jnp.linalg.qr(a, "complete"), linalg.qr(a, pivoting=True)


def svd(a):
    u, s, vt = jnp.linalg.svd(a, full_matrices=False)
    left, _, right = jnp.linalg.svd(a)
    rebuilt = (u * s[..., None, :]) @ vt
    return s, jnp.linalg.svdvals(a), rebuilt, left @ left.mT, right @ right.mT


def eigh(a):
    values, vectors = jnp.linalg.eigh(a[..., :3, :3])
    return values, abs(vectors)


@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 6), (4, 4)])
@pytest.mark.parametrize("function", [qr, svd, jax.lax.linalg.lu, jnp.linalg.pinv])
def test_factorizations(function, shape):
    check(function, normal(*shape))


@pytest.mark.parametrize("function", [qr, svd, eigh])
def test_very_large_and_very_small_matrices(function):
    a = normal(5, 3)
    check(function, a * np.float32(1e22), also=[a * np.float32(1e-22)], atol=0)


def test_a_matrix_of_low_rank():
    check(svd, normal(6, 2) @ normal(2, 5), also=[np.zeros((6, 5), np.float32)])


@pytest.mark.parametrize("function", [jnp.linalg.qr, svd, eigh, jax.lax.linalg.lu])
def test_a_symbolic_batch(function):
    check(function, normal(2, 4, 3), also=[normal(3, 4, 3)], shapes=("b, 4, 3",))


def test_eigenvalues_of_any_matrix():
    def eig(a):
        values, vectors = jnp.linalg.eig(a)
        real, imaginary = values.real[..., None, :], values.imag[..., None, :]
        residual = a @ vectors.real - (vectors.real * real - vectors.imag * imaginary)
        lengths = (vectors.real**2 + vectors.imag**2).sum(-2)
        return jnp.sort(values.real), jnp.sort(values.imag), residual + 1, lengths

    cycle = np.roll(np.eye(5, dtype=np.float32), 1, 0)
    check(eig, normal(2, 5, 5), also=[np.stack([cycle, np.triu(normal(5, 5))])])


def test_least_squares_and_a_tridiagonal_system():
    def solve(a, b):
        below, above = a[:, 0].at[0].set(0), a[:, 2].at[-1].set(0)
        banded = jax.lax.linalg.tridiagonal_solve(below, a[:, 1] + 5, above, b)
        return jnp.linalg.lstsq(a, b)[0], banded

    check(solve, normal(6, 3), normal(6, 2))
