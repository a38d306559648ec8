"""Runs written modules in XLA."""

from pathlib import Path

import jax
import jax.extend.backend
import numpy as np
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager


def run_xla(module, inputs):
    """`module` is a path, or the content of a file."""
    content = module if isinstance(module, bytes) else Path(module).read_bytes()
    backend = jax.extend.backend.get_backend("cpu")
    options = jax.extend.backend.get_compile_options(1, 1)
    program = backend.compile_and_load(content, backend.devices()[:1], options)
    return [np.asarray(y) for y in program.execute([jax.device_put(x) for x in inputs])]


def call_exported(path, inputs):
    exported = jax.export.deserialize(bytearray(Path(path).read_bytes()))
    return [np.asarray(y) for y in jax.tree.leaves(exported.call(*inputs))]


def refine(path, inputs):
    """A module with dynamic sizes as one for these inputs, by StableHLO's own passes."""
    types = ",".join(f"tensor<{'x'.join(map(str, x.shape))}xf32>" for x in inputs)
    steps = "stablehlo-refine-shapes,func.func(stablehlo-canonicalize-dynamism)"
    return run_passes(path, f"stablehlo-refine-arguments{{types='{types}'}},{steps}")


def run_passes(path, pipeline):
    stablehlo.register_stablehlo_passes()
    with make_ir_context() as context:
        module = stablehlo.deserialize_portable_artifact(context, Path(path).read_bytes())
        PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
        return str(module).encode()
