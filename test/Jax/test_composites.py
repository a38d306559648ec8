"""A composite's name may choose a shorter form, but its decomposition says what it means."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from harness import normal
from jax_models import check


def composite(name, function, **attributes):
    whole = lax.composite(lambda *args, **_: function(*args), name)
    return lambda *args: whole(*args, **attributes)


def rms_norm(x, gains):
    return x / jnp.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * gains


def attention(queries, keys, values):
    powers = 2 ** (jnp.einsum("bthd,bshd->bhts", queries, keys) / (2 * np.log(2)))
    return jnp.einsum("bhts,bshd->bthd", powers / powers.sum(-1, keepdims=True), values)


def softmax(x):
    return jnp.exp(x - jax.nn.logsumexp(x, -1, keepdims=True))


def gelu(x):
    return x * jax.scipy.special.ndtr(x)


@pytest.mark.parametrize("form", ["text", "exported"])
@pytest.mark.parametrize(
    ("function", "shapes", "builtin"),
    [
        (composite("odml.softmax", softmax), [(3, 7)], "SOFTMAX"),
        (composite("odml.gelu", gelu), [(3, 7)], "GELU"),
        (composite("aten.gelu.default", jax.nn.gelu, approximate="tanh"), [(3, 7)], "GELU"),
        (composite("odml.rms_norm", rms_norm, epsilon=1e-6), [(3, 8), (8,)], "RSQRT"),
        (
            composite(
                "odml.upsample_bilinear2d", lambda x: jax.image.resize(x, (1, 6, 8, 2), "linear")
            ),
            [(1, 3, 4, 2)],
            "RESIZE_BILINEAR",
        ),
        (composite("odml.scaled_dot_product_attention", attention), [(1, 5, 2, 4)] * 3, "SOFTMAX"),
    ],
)
def test_a_known_name_becomes_its_builtin(function, shapes, builtin, form):
    inputs = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    assert check(function, *inputs, form=form)[builtin] == 1


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="JAX cannot export it")
def test_with_a_symbolic_batch():
    function = composite("odml.gelu", gelu)
    assert check(function, normal(3, 7), also=[normal(1, 7)], shapes=("b, 7",)) == {"GELU": 1}


@pytest.mark.parametrize(
    "function",
    [
        composite("odml.softmax", lambda x: jax.nn.softmax(x, 0)),
        composite("mine.gelu", lambda x: x * jax.nn.sigmoid(1.702 * x)),
        composite("tfl.gelu", jax.nn.gelu),
        lambda x: composite("odml.rms_norm", rms_norm, epsilon=1e-3)(x / 100, x[0]),
        composite("odml.unheard_of", jnp.sin),
    ],
)
def test_a_name_does_not_change_the_values(function):
    check(function, normal(6, 7), rtol=1e-5)
