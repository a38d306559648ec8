"""What jax.export writes, and what it loads."""

from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir.dialects import stablehlo
from xla import call_exported

from harness import ROOT, assert_same, check_model, convert, lathe, normal, run_lathe
from jax_models import check, export, save

FORMS = ["text", "exported", "newest"]


def block(x):
    y = jax.nn.standardize(x) @ normal(8, 8)
    weights = jax.nn.softmax(y @ y.mT / 8)
    return jax.nn.gelu(weights @ x, approximate=False)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shapes", [None, ("b, t, 8",)])
def test_a_block_keeps_its_softmax_and_exact_gelu(form, shapes):
    ops = check(block, normal(2, 5, 8), also=shapes and [normal(3, 1, 8)], shapes=shapes, form=form)
    assert ops["SOFTMAX"] == ops["GELU"] == 1


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (jnp.cumsum(x, 1), lax.cumsum(x, 1, reverse=True), lax.cummax(x, 1)),
        lambda x: (lax.top_k(x, 2), lax.approx_max_k(x, 2), lax.approx_min_k(x, 1)),
        lambda x: lax.top_k(x, x.shape[1] - 1),
        lambda x: lax.scan(lambda total, row: (total + row, total * 2), x[0], x),
        lambda x: (jnp.exp2(x), jnp.log2(abs(x)), jnp.isinf(x), jax.scipy.special.erfc(x)),
        lambda x: (lax.lgamma(abs(x) + 0.1), lax.digamma(abs(x) + 0.1)),
    ],
)
def test_symbolic_sizes(function, form):
    check(function, normal(2, 5), also=[normal(3, 9)], shapes=("b, n + 2",), form=form)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_samples_are_jaxs(generator):
    def draw(seed, logits):
        first, second = jax.random.split(jax.random.key(seed, impl=generator))
        return jax.random.normal(first, (3, 5)), jax.random.categorical(second, logits)

    check(draw, np.int32(7), normal(4, 6), also=[np.int32(-1), normal(4, 6)])


@pytest.mark.parametrize("algorithm", ["RNG_THREE_FRY", "RNG_PHILOX", "RNG_DEFAULT"])
@pytest.mark.parametrize("form", ["text", "exported"])
def test_random_bits_are_xlas(algorithm, form):
    def draw(state):
        results = []
        for shape, dtype in [
            ((3, 4), "uint32"),
            ((3, 5), "uint32"),
            ((7,), "uint8"),
            ((), "uint32"),
        ]:
            kind = getattr(lax.RandomAlgorithm, algorithm)
            state, bits = lax.rng_bit_generator(state, shape, dtype, kind)
            results.append(bits)
        return state, results

    check(draw, np.uint32([1, 2, 3, 4]), also=[np.uint32([9, 2**31, 2**32 - 2, 0])], form=form)


class Scores(NamedTuple):
    logits: jax.Array
    best: jax.Array


jax.export.register_namedtuple_serialization(Scores, serialized_name="Scores")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch", ["2", "b"])
def test_the_authors_names_are_kept(form, batch):
    def model(batch, scale, *args):
        y = batch["image"] * scale + batch["masks"][0] - args[0]
        return {"scores": Scores(y, y.max(1))}, -y

    x, mask, shift, scale = normal(2, 3), normal(3), normal(3, seed=1), np.float32(2)
    inputs = {"image": x, "masks": [mask]}, scale, shift
    shapes = {"image": f"{batch}, 3", "masks": [None]}, None, None
    y = x * scale + mask - shift
    check_model(
        save(export(model, *inputs, shapes=shapes), form),
        [{"batch_image": x, "batch_masks_0": mask, "scale": scale, "arg3": shift}],
        [{"scores_logits": y, "scores_best": y.max(1), "result2": -y}],
    )


def test_names_that_clash_are_numbered():
    x, y = normal(2), normal(2, seed=1)
    model = save(export(lambda a, a_b: {"result1": a["b"], "z": a_b}, {"b": x}, y))
    check_model(model, [{"arg0": x, "arg1": y}], [{"result0": x, "z": y}])


def test_an_op_from_a_later_release_says_how_to_save_the_model():
    exported = export(lambda x: jnp.tanh(x), normal(2))
    old = stablehlo.serialize_portable_artifact_str(exported.mlir_module(), "1.10.0")
    Path("later").write_bytes(old.replace(b"v1.10.0", b"v1.99.0"))
    assert convert("later")["verified"]
    Path("later").write_bytes(old.replace(b"v1.10.0", b"v1.99.0").replace(b"tanh_v2", b"tanh_v9"))
    error = lathe("inspect", "later", status=1).stderr
    assert "'tanh_v9'" in error and "1.99.0" in error and "serialize_portable_artifact" in error


@pytest.mark.parametrize("as_artifact", [False, True])
def test_a_lowered_function_has_its_weights_or_is_refused(as_artifact):
    x, weights = normal(2, 40), normal(40, 40)
    text = jax.jit(lambda x: x @ weights).lower(x).as_text()
    artifact = stablehlo.serialize_portable_artifact_str(text, "1.10.0")
    Path("model").write_bytes(artifact if as_artifact else text.encode())
    if "jax.const" in text:
        assert "left the weights out" in lathe("inspect", "model", status=1).stderr
    else:
        check_model("model", [{"arg0": x}], [{"result0": x @ weights}])


def test_a_call_for_an_accelerator_names_the_way_out():
    model = save(export(lambda a: jnp.linalg.qr(a)[1], normal(3, 3), platforms=["tpu"]))
    assert "platforms=['cpu']" in lathe("convert", model, "-o", "m.tflite", status=1).stderr


def test_the_cpus_code_is_taken_of_several_platforms():
    x = normal(3, 3)
    model = save(export(lambda a: jnp.linalg.qr(a)[1], x, platforms=["tpu", "cpu"]))
    check_model(model, [{"a": x}], [{"result0": jnp.linalg.qr(x)[1]}])


@pytest.mark.parametrize("flags", [[], ["--input-shape", "image=5,8,8,1"]])
def test_jax_loads_and_calls_a_written_model(flags):
    digits = ROOT / "examples/digits/saved_model"
    assert convert(digits, *flags, output="digits.jax")["verified"]
    runs = [{"image": normal(n, 8, 8, 1)} for n in ([5] if flags else [5, 1])]
    for run, wanted in zip(runs, run_lathe(digits, runs), strict=True):
        got = call_exported("digits.jax", run.values())
        assert_same([dict(zip(wanted, got, strict=True))], [wanted])


def test_an_export_comes_back_to_jax():
    def model(x, ids):
        return block(x), jnp.asarray(normal(9, 2))[ids]

    inputs = normal(2, 5, 8), np.int32([3, 8])
    source = save(export(model, *inputs, shapes=("b, t, 8", "b")))
    assert convert(source, output="back.jax")["verified"]
    got = call_exported("back.jax", inputs)
    assert_same([dict(enumerate(got))], [dict(enumerate(model(*inputs)))])
