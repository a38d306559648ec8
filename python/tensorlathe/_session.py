import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, as_bytes, as_text, lend
from ._errors import UsageError
from ._staging import Model, Staging

_DTYPES = _native.dtypes
_MOST_THREADS = 1024


def _take(dtype: str, shape: list[int], elements: Any) -> Array:
    array: Array
    if dtype == "string":
        array = np.array(elements, object)
    elif dtype == "bfloat16":
        array = (elements.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    else:
        array = elements.view(dtype)
    return array.reshape(shape)


class Session:
    """Runs a model, and holds its variables from run to run. Any thread may call it."""

    def __init__(
        self, model: Model, *, threads: int | None = None, no_jit: bool = False, **options: object
    ) -> None:
        if threads is not None and not 1 <= operator.index(threads) <= _MOST_THREADS:
            raise UsageError(f"threads takes a number from 1 to {_MOST_THREADS}, not {threads}")
        self._threads = int(threads or 0)
        # An exported model's files are copied, so they outlast their names.
        with Staging() as staging:
            self._native = _native.Session(
                staging.model(model), staging.options(options), staging.options({"no_jit": no_jit})
            )
        self._inputs = self._native.inputs()

    def run(
        self, inputs: Mapping[str, ArrayLike] | None = None, *, signature: str | None = None
    ) -> dict[str, Array]:
        """All outputs of `signature`, by default the only one or "serving_default"."""
        inputs = {} if inputs is None else inputs
        if not isinstance(inputs, Mapping):
            raise UsageError(f"give the inputs as a dict by name, not as {type(inputs).__name__}")
        key = as_bytes(signature or "")
        default = next(iter(self._inputs)) if len(self._inputs) == 1 else b"serving_default"
        dtypes = self._inputs.get(key or default, {})
        given = [lend(name, value, dtypes.get(as_bytes(name))) for name, value in inputs.items()]
        return {
            as_text(name): _take(_DTYPES[dtype], shape, elements)
            for name, dtype, shape, elements in self._native.run(given, key, self._threads)
        }
