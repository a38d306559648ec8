"""Live PyTorch models become .pt2 bytes through the user's own PyTorch, which also judges them."""

import io
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._arrays import Array
from ._errors import ConversionWarning, Error, MismatchError, UsageError

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Run = Callable[[Mapping[str, Array]], dict[str, Array]]


def _torch() -> Any:
    """Whoever holds one of its objects has imported it."""
    return sys.modules.get("torch")


def is_module(model: object) -> bool:
    return bool(_torch()) and isinstance(model, _torch().nn.Module)


def is_program(model: object) -> bool:
    return bool(_torch()) and isinstance(model, _torch().export.ExportedProgram)


def save(program: Any) -> bytes:
    _torch().export.save(program, file := io.BytesIO())
    return file.getvalue()


def _as_arguments(inputs: Any) -> Arguments:
    if isinstance(inputs, Mapping):
        arguments: Arguments = (), dict(inputs)
    else:
        arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}
    converted: Arguments = _torch().utils._pytree.tree_map_only(
        np.ndarray, _torch().tensor, arguments
    )
    return converted


def _as_array(value: Any) -> Array:
    if not isinstance(value, _torch().Tensor):
        return np.asarray(value)
    tensor = value.float() if value.dtype == _torch().bfloat16 else value
    return np.array(tensor.numpy(force=True))


def _difference(got: Array, wanted: Array, rtol: float, atol: float) -> str | None:
    if got.shape != wanted.shape:
        return f"has the shape {got.shape}, not {wanted.shape}"
    if wanted.dtype.kind not in "fc":
        differing = np.count_nonzero(got != wanted)
        return f"differs in {differing} of {wanted.size} values" if differing else None
    allowed = atol + rtol * float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
    apart = ~np.isclose(got, wanted, 0, allowed, equal_nan=True)
    if not apart.any():
        return None
    return (
        f"is off by {np.abs(got[apart] - wanted[apart]).max():.3g}, where {allowed:.3g} is allowed"
    )


class Source:
    """A module or an exported program, with inputs to try it on."""

    def __init__(self, model: Any, sample_inputs: object, dynamic_shapes: object) -> None:
        self._model = model
        self._samples = None if sample_inputs is None else _as_arguments(sample_inputs)
        if is_program(model):
            if dynamic_shapes is not None:
                raise UsageError("an ExportedProgram has its dynamic shapes already")
            self.program = model
            self._samples = self._samples or model.example_inputs
            return
        if self._samples is None:
            raise UsageError("a torch.nn.Module needs sample_inputs=(x, ...) to be exported with")
        try:
            self.program = _torch().export.export(
                model, *self._samples, dynamic_shapes=dynamic_shapes
            )
        except Exception as error:
            raise Error(f"torch.export cannot export the module: {error}") from error

    def _trials(self, samples: Arguments) -> list[Arguments]:
        """Copies, as the model may write to them. Samples such as zeros show little alone."""
        torch = _torch()
        generator = torch.Generator().manual_seed(0)

        def is_flat(x: Any) -> bool:
            return bool(x.is_floating_point() and x.numel() > 1 and x.min() == x.max())

        def varied(x: Any) -> Any:
            return torch.rand(x.shape, generator=generator).to(x) if is_flat(x) else x.clone()

        tree = torch.utils._pytree
        changes = [torch.clone, varied][: 1 + tree.tree_any_only(torch.Tensor, is_flat, samples)]
        return [tree.tree_map_only(torch.Tensor, change, samples) for change in changes]

    def _state(self) -> list[Any]:
        buffers = [buffer for _, buffer in self.program.named_buffers()]
        tensors = [*buffers, *self.program.constants.values()]
        return [tensor for tensor in tensors if isinstance(tensor, _torch().Tensor)]

    def check(self, run: Run, options: Mapping[str, Any]) -> bool:
        """Raises unless `run`, lathe's reading of the program, gives what PyTorch gives.

        Returns whether it could tell. The model's buffers are left as they were.
        """
        torch = _torch()
        targets = " ".join(str(node.target) for node in self.program.graph.nodes)
        if self._samples is None or "aten.rand" in targets:
            cause = "it has no sample inputs" if self._samples is None else "it is random"
            warnings.warn(f"not checked against PyTorch: {cause}", ConversionWarning, stacklevel=3)
            return False
        # One rounding that goes the other way is a whole step in these.
        narrow = (torch.float16, torch.bfloat16)
        is_coarse = "quantize_per" in targets or any(
            getattr(node.meta.get("val"), "dtype", None) in narrow
            for node in self.program.graph.nodes
        )
        rtol = options.get("rtol") or (5e-2 if is_coarse else 1e-3)
        atol = options.get("atol") or 1e-5
        module = self.program.module() if is_program(self._model) else self._model
        state = [(tensor, tensor.clone()) for tensor in self._state()]
        with torch.no_grad():
            try:
                for arguments in self._trials(self._samples):
                    self._compare(run, module, arguments, rtol, atol)
            finally:
                for tensor, before in state:
                    tensor.copy_(before)
        return True

    def _compare(
        self, run: Run, module: Any, arguments: Arguments, rtol: float, atol: float
    ) -> None:
        leaves = _torch().utils._pytree.tree_leaves
        specs = [s for s in self.program.graph_signature.input_specs if s.kind.name == "USER_INPUT"]
        given = leaves(arguments)
        if len(given) != len(specs):
            raise UsageError(f"the model takes {len(specs)} inputs, not {len(given)}")
        got = run(
            {
                spec.arg.name: _as_array(value)
                for spec, value in zip(specs, given, strict=True)
                if type(spec.arg).__name__ != "ConstantArgument"
            }
        )
        results = [y for y in leaves(module(*arguments[0], **arguments[1])) if y is not None]
        if len(results) != len(got):
            raise MismatchError(f"PyTorch gives {len(results)} outputs, and lathe {len(got)}")
        for (name, own), result in zip(got.items(), results, strict=True):
            if problem := _difference(own, _as_array(result), rtol, atol):
                raise MismatchError(
                    f"verification failed: beside PyTorch's own, the output {name!r} {problem}"
                )
