"""Compiles PyTorch, ONNX, TensorFlow, StableHLO and .tflite models into small, verified ones."""

import os
from importlib import import_module
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

from ._errors import ConversionWarning, Error, MismatchError, UsageError
from ._native import suggest_litert as _suggest_litert
from ._native import version as _version

if TYPE_CHECKING:
    from . import lite as lite
    from ._graph import Graph, OpLibrary, Value
    from ._session import Session
    from ._verbs import convert, inspect, verify

__version__: str = _version
__all__ = [
    "ConversionWarning",
    "Error",
    "Graph",
    "MismatchError",
    "OpLibrary",
    "Session",
    "UsageError",
    "Value",
    "convert",
    "inspect",
    "verify",
]

# Only its library is needed, so the package is not imported.
if (_litert := PathFinder.find_spec("ai_edge_litert")) and _litert.origin:
    _suggest_litert(os.fsencode(os.path.join(os.path.dirname(_litert.origin), "libLiteRt.so")))

for _kind in (ConversionWarning, Error, MismatchError, UsageError):
    _kind.__module__ = __name__

if not TYPE_CHECKING:
    # The `lathe` command starts here too, and NumPy takes longer to import than a small conversion.
    def __getattr__(name: str) -> object:
        if name == "lite":
            return import_module(".lite", __name__)
        for home in ("._verbs", "._session", "._graph") if name in __all__ else ():
            if found := getattr(import_module(home, __name__), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "lite", "__version__"]
