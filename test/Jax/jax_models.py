"""Saves JAX functions, and holds lathe against them. These tests run with an old and a new JAX."""

from pathlib import Path

import jax
import jax.numpy as jnp
from jaxlib.mlir.dialects import stablehlo

from harness import check_model


def export(function, *inputs, shapes=None, **options):
    """`shapes` has a symbolic shape for each input."""
    specs = jax.export.symbolic_args_specs(inputs, shapes) if shapes else inputs
    return jax.export.export(jax.jit(function), **options)(*specs)


def save(exported, form="exported"):
    """`newest` is an artifact for the latest release that this JAX can write."""
    text = exported.mlir_module()
    contents = {
        "text": text.encode,
        "exported": exported.serialize,
        "newest": lambda: stablehlo.serialize_portable_artifact_str(
            text, stablehlo.get_current_version()
        ),
    }
    Path("model").write_bytes(contents[form]())
    return "model"


def check(function, *inputs, also=None, shapes=None, form="exported", **options):
    """Checks a function of arrays end to end. `also` is a second run, perhaps of other sizes."""

    def flat(*args):
        return jax.tree.leaves(function(*args))

    # JAX does not promise to keep this call, which is QR with pivots.
    checks = [jax.export.DisabledSafetyCheck.custom_call("lapack_sgeqp3_ffi")]
    model = save(export(flat, *inputs, shapes=shapes, disabled_checks=checks), form)
    runs, wanted = [], []
    for arrays in [inputs, *([also] if also else [])]:
        results = flat(*map(jnp.asarray, arrays))
        runs.append({f"arg{i}": x for i, x in enumerate(arrays)})
        wanted.append({f"result{i}": y for i, y in enumerate(results)})
    return check_model(model, runs, wanted, **options)
