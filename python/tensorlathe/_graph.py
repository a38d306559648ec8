"""Builds models and op libraries from TensorFlow's ops, without TensorFlow.

Both are traced into the text of an op library, whose types are inferred when it is read.
"""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _mlir, _native
from ._arrays import as_array
from ._errors import UsageError

_ANY = "!lathe.any"
_Definition = TypeVar("_Definition", bound=Callable[..., Any])


class _Block:
    def __init__(self) -> None:
        self.lines: list[str] = []


def _operator(kind: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(value: "Value", other: Any) -> "Value":
        graph = value._graph
        other = other if isinstance(other, Value) else graph._beside(value, other)
        return graph.op(kind, other, value) if swapped else graph.op(kind, value, other)

    return apply


class Value:
    """A tensor in a Graph. In an operator, a number or a list beside it takes its dtype."""

    # So that `array @ value` comes here, and not to NumPy.
    __array_ufunc__ = None

    def __init__(self, graph: "Graph", block: _Block, name: str, type: str = _ANY) -> None:
        self._graph, self._block, self._name, self._type = graph, block, name, type

    __add__, __radd__ = _operator("AddV2"), _operator("AddV2", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("RealDiv"), _operator("RealDiv", True)
    __floordiv__, __rfloordiv__ = _operator("FloorDiv"), _operator("FloorDiv", True)
    __mod__, __rmod__ = _operator("FloorMod"), _operator("FloorMod", True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", True)
    __matmul__, __rmatmul__ = _operator("BatchMatMulV2"), _operator("BatchMatMulV2", True)
    __lt__, __le__ = _operator("Less"), _operator("LessEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterEqual")
    __and__, __or__ = _operator("LogicalAnd"), _operator("LogicalOr")

    def __eq__(self, other: object) -> "Value":  # type: ignore[override]
        return _operator("Equal")(self, other)

    def __ne__(self, other: object) -> "Value":  # type: ignore[override]
        return _operator("NotEqual")(self, other)

    def __neg__(self) -> "Value":
        return self._graph.op("Neg", self)

    def __invert__(self) -> "Value":
        return self._graph.op("LogicalNot", self)

    def __bool__(self) -> bool:
        raise UsageError("a Value is known only when the graph runs; use Graph.branch or loop")


def _spread(operand: Any) -> Sequence[Any]:
    """A list of values, as ConcatV2 takes, is several operands; a list of numbers is one."""
    is_list = isinstance(operand, list | tuple) and any(isinstance(x, Value) for x in operand)
    return list(operand) if is_list else [operand]


class Graph:
    """A model with one signature. Shapes are checked when it is printed, saved or used."""

    def __init__(self) -> None:
        self._blocks = [_Block()]
        self._inputs: dict[str, Value] = {}
        self._outputs: dict[str, Value] = {}
        self._counts: Counter[str] = Counter()
        self._is_definition = False

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | None] | None) -> Value:
        """A size of None is dynamic; a shape of None leaves even the rank open."""
        if name in self._inputs:
            raise UsageError(f"there already is an input {name!r}")
        type = _mlir.tensor_type(dtype, shape)
        self._inputs[name] = Value(self, self._blocks[0], self._fresh("%v"), type)
        return self._inputs[name]

    def output(self, name: str, value: Value | ArrayLike) -> None:
        if name in self._outputs:
            raise UsageError(f"there already is an output {name!r}")
        if len(self._blocks) > 1:
            raise UsageError("outputs are named outside all branches, loops and gradients")
        self._outputs[name] = self._value(value)

    def constant(
        self, value: ArrayLike, dtype: DTypeLike | None = None, name: str | None = None
    ) -> Value:
        """Python's own numbers become float32 and int32 by default."""
        array = as_array(value, name or "a constant")
        if dtype is None and not hasattr(value, "dtype"):
            dtype = {"f": np.float32, "i": np.int32, "c": np.complex64}.get(array.dtype.kind)
            if array.dtype.kind == "i" and np.any(array.astype(np.int32) != array):
                dtype = np.int64
        array = array if dtype is None else array.astype(dtype)
        return self._emit("tf.Const", [], {"value": array}, 1, name)[0]

    @overload
    def op(
        self, kind: str, /, *operands: Any, results: int, name: str | None = None, **attributes: Any
    ) -> tuple[Value, ...]: ...
    @overload
    def op(
        self, kind: str, /, *operands: Any, name: str | None = None, **attributes: Any
    ) -> Value: ...
    def op(
        self,
        kind: str,
        /,
        *operands: Any,
        results: int | None = None,
        name: str | None = None,
        **attributes: Any,
    ) -> Value | tuple[Value, ...]:
        """The op of tf.raw_ops called `kind`: its first result, or a tuple of `results`."""
        if not kind.isidentifier() or kind.startswith("_"):
            raise UsageError(f"{kind!r} is not the name of an op")
        values = [self._value(x) for operand in operands for x in _spread(operand)]
        made = self._emit(f"tf.{kind}", values, attributes, 1 if results is None else results, name)
        return made[0] if results is None else made

    def branch(
        self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> Any:
        """Runs one of two functions, which each give a value or equally many."""
        operands = [self._value(condition)]
        yes, count, is_single = self._region(then, 0)
        no, other_count, _ = self._region(otherwise, 0)
        if count != other_count:
            raise UsageError(f"one branch gives {count} values, and the other {other_count}")
        made = self._emit("tf.IfRegion", operands, {}, count, None, [yes, no])
        return made[0] if is_single else made

    def loop(self, condition: Callable[..., Any], body: Callable[..., Any], *initial: Any) -> Any:
        """While `condition(*values)` holds, `values = body(*values)`. Gives the last ones."""
        operands = [self._value(value) for value in initial]
        test, _, _ = self._region(condition, len(initial))
        trip, count, is_single = self._region(body, len(initial))
        if count != len(initial):
            raise UsageError(f"a loop over {len(initial)} values has a body that gives {count}")
        made = self._emit("tf.WhileRegion", operands, {}, count, None, [test, trip])
        return made[0] if is_single else made

    def gradients(self, function: Callable[..., Any], *at: Any) -> tuple[Value, ...]:
        """The gradient of the sum of `function(*at)` by each argument."""
        if self._is_definition:
            raise UsageError("an op library cannot take gradients")
        operands = [self._value(value) for value in at]
        region, _, _ = self._region(function, len(at))
        return self._emit("tf._Gradients", operands, {}, len(at), None, [region])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model as MLIR text, which every verb reads."""
        _native.save_graph(self._as_model(), os.fsencode(path))

    def __bytes__(self) -> bytes:
        """What `save` writes."""
        return _native.lower_graph(self._as_model())

    def __str__(self) -> str:
        """The IR, with the inferred types."""
        return _native.print_graph(self._as_model()).decode()

    def _fresh(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}_{self._counts[stem]}"

    def _value(self, given: Any) -> Value:
        if isinstance(given, _mlir.Parameter):
            raise UsageError(f"{given.name!r} needs a dtype: use it in an operator with a Value")
        if not isinstance(given, Value):
            return self.constant(given)
        if given._block not in self._blocks:
            raise UsageError("a Value is used outside the graph, branch or loop that made it")
        return given

    def _beside(self, value: Value, other: Any) -> Value:
        if not isinstance(other, _mlir.Parameter):
            array = as_array(other, "an operand")
            if (hasattr(other, "__array__") and array.ndim > 0) or array.dtype.kind not in "biuf":
                return self.constant(other)
            other = array.tolist()
        return self._emit("lathe.constant", [self._value(value)], {"value": other}, 1, None)[0]

    def _emit(
        self,
        kind: str,
        operands: list[Value],
        attributes: dict[str, Any],
        count: int,
        name: str | None,
        regions: Sequence[str] = (),
    ) -> tuple[Value, ...]:
        made = tuple(Value(self, self._blocks[-1], self._fresh("%v")) for _ in range(count))
        layer = name or self._fresh(kind.partition(".")[2].strip("_"))
        self._blocks[-1].lines.append(
            (", ".join(value._name for value in made) + " = " if made else "")
            + f"{_mlir.string(kind)}({', '.join(value._name for value in operands)}) "
            + (f"({', '.join(regions)}) " if regions else "")
            + f"{_mlir.dictionary(attributes)} : ({', '.join(value._type for value in operands)})"
            + f" -> ({', '.join([_ANY] * count)}) loc({_mlir.string(layer)})"
        )
        return made

    def _region(self, function: Callable[..., Any], arity: int) -> tuple[str, int, bool]:
        """Its text, how many values it gives, and whether that is one outside a sequence."""
        block = _Block()
        arguments = [Value(self, block, self._fresh("%v")) for _ in range(arity)]
        self._blocks.append(block)
        try:
            given = function(*arguments)
            results = self._results(given)
            self._emit("tf.Yield", results, {}, 0, None)
        finally:
            self._blocks.pop()
        label = "^entry(" + ", ".join(f"{value._name}: {_ANY}" for value in arguments) + "):"
        text = "\n".join(["{", label, *block.lines, "}"])
        return text, len(results), not isinstance(given, tuple | list)

    def _results(self, given: Any) -> list[Value]:
        return [self._value(x) for x in (given if isinstance(given, tuple | list) else [given])]

    def _as_function(self, name: str, attributes: str = "") -> str:
        def named(port: str) -> str:
            return "" if self._is_definition else f" {{nn.name = {_mlir.string(port)}}}"

        results = self._outputs.values()
        inputs = ", ".join(f"{x._name}: {x._type}{named(k)}" for k, x in self._inputs.items())
        outputs = ", ".join(f"{y._type}{named(k)}" for k, y in self._outputs.items())
        names, types = ", ".join(y._name for y in results), ", ".join(y._type for y in results)
        head = f"func.func @{_mlir.string(name)}({inputs}) -> ({outputs}) {attributes} {{"
        return "\n".join([head, *self._blocks[0].lines, f"return {names} : {types}", "}"])

    def _as_model(self) -> bytes:
        if not self._outputs:
            raise UsageError("the graph has no output; name one with Graph.output")
        return _as_library([self._as_function("serving_default")]).encode()


def _as_library(functions: list[str]) -> str:
    return "\n".join(["module attributes {lathe.op_library = 1} {", *functions, "}\n"])


class OpLibrary:
    """Defines ops that a model uses in terms of known ones; give it as the option `op_library`."""

    def __init__(self) -> None:
        self._functions: dict[str, str] = {}

    def define(self, name: str) -> Callable[[_Definition], _Definition]:
        """Decorates `function(graph, *inputs, **attributes)`, which gives the op's outputs.

        Its keyword-only parameters are the op's attributes, with their defaults.
        """

        def record(function: _Definition) -> _Definition:
            if name in self._functions:
                raise UsageError(f"{name!r} is defined twice")
            graph = Graph()
            graph._is_definition = True
            parameters = list(inspect.signature(function).parameters.values())[1:]
            keywords = [p for p in parameters if p.kind == p.KEYWORD_ONLY]
            for p in parameters:
                if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
                    raise UsageError(f"the definition of {name!r} must name each of its parameters")
                if p.kind != p.KEYWORD_ONLY:
                    graph._inputs[p.name] = Value(graph, graph._blocks[0], graph._fresh("%v"))
            attributes = {p.name: _mlir.Parameter(p.name) for p in keywords}
            given = function(graph, *graph._inputs.values(), **attributes)
            graph._outputs = {str(i): y for i, y in enumerate(graph._results(given))}
            defaults = _mlir.dictionary(
                {p.name: p.default for p in keywords if p.default is not p.empty}
            )
            self._functions[name] = graph._as_function(
                name, f"attributes {{lathe.defaults = {defaults}}}"
            )
            return function

        return record

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that --op-library takes."""
        with open(path, "w", encoding="ascii") as file:
            file.write(str(self))

    def __str__(self) -> str:
        return _as_library(list(self._functions.values()))
