"""Stands in for `tf.lite`: write `from tensorlathe import lite`."""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from . import _keras
from ._errors import UsageError, warn
from ._staging import NativeModel, Path, Staging, in_natural_order

__all__ = ["OpsSet", "Optimize", "RepresentativeDataset", "TFLiteConverter", "TargetSpec"]


class Optimize(enum.Enum):
    DEFAULT = "DEFAULT"
    OPTIMIZE_FOR_SIZE = "OPTIMIZE_FOR_SIZE"
    OPTIMIZE_FOR_LATENCY = "OPTIMIZE_FOR_LATENCY"
    EXPERIMENTAL_SPARSITY = "EXPERIMENTAL_SPARSITY"


class OpsSet(enum.Enum):
    TFLITE_BUILTINS = "TFLITE_BUILTINS"
    SELECT_TF_OPS = "SELECT_TF_OPS"
    TFLITE_BUILTINS_INT8 = "TFLITE_BUILTINS_INT8"
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = (
        "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
    )
    EXPERIMENTAL_STABLEHLO_OPS = "EXPERIMENTAL_STABLEHLO_OPS"


class RepresentativeDataset:
    def __init__(self, input_gen: Callable[[], Iterable[Any]]) -> None:
        self.input_gen = input_gen


class TargetSpec:
    def __init__(
        self,
        supported_ops: Iterable[Any] | None = None,
        supported_types: Iterable[Any] | None = None,
        **others: object,
    ) -> None:
        self.supported_ops = {OpsSet.TFLITE_BUILTINS} if supported_ops is None else supported_ops
        self.supported_types = set() if supported_types is None else supported_types
        vars(self).update(others)


_INT8 = "TFLITE_BUILTINS_INT8"
_INT16 = "EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
#: How `inspect` names the rounding of quantization-aware training.
_TRAINED = "fake_quantize"
#: Settings that only ask for what is done anyway, with the values that do.
_ALREADY_SO: dict[str, tuple[object, ...]] = {
    "experimental_new_converter": (True,),
    "experimental_new_quantizer": (True,),
    "experimental_enable_resource_variables": (True,),
    "_experimental_lower_tensor_list_ops": (True, False),
}


def _names(members: Any, kind: type[enum.Enum]) -> set[str]:
    """TensorFlow's enums are told by their members' names."""
    if isinstance(members, str | enum.Enum):
        members = [members]
    names = {getattr(member, "name", member) for member in members or []}
    if unknown := names - set(kind.__members__):
        raise UsageError(f"{kind.__name__} has no member {unknown.pop()!r}")
    return names


def _dtype_name(dtype: Any) -> str:
    try:
        return np.dtype(getattr(dtype, "as_numpy_dtype", dtype)).name
    except TypeError:
        raise UsageError(f"{dtype!r} is not a dtype") from None


def _warn_of_others(owner: object, honoured: Iterable[str]) -> None:
    for name, value in vars(owner).items():
        is_own = name in honoured or name.startswith("_TFLiteConverter")
        if not is_own and value is not None and value not in _ALREADY_SO.get(name, ()):
            warn(f"{name} is not honoured, and has no effect")


def _save_functions(functions: Sequence[Any], owner: Any, folder: str) -> None:
    import tensorflow as tf

    root = tf.Module()
    root.weights = [variable for function in functions for variable in function.variables]
    # Only its owner can save a table. Else it is left out, as not all of it may be savable.
    if any(
        sum(x.dtype == tf.resource for x in function.captured_inputs) > len(function.variables)
        for function in functions
    ):
        root.owner = owner
    signatures = {function.graph.name: function for function in functions}
    if len(signatures) < len(functions):
        raise UsageError("the functions need different names, which become the signatures' keys")
    tf.saved_model.save(root, folder, functions[0] if len(functions) == 1 else signatures)


class TFLiteConverter:
    """Make one with a `from_` method, set its attributes, and call `convert`."""

    def __init__(
        self, stage: Callable[[Staging], NativeModel], selection: Mapping[str, Any]
    ) -> None:
        self.__stage, self.__selection = stage, selection
        self.optimizations: Iterable[Any] = set()
        self.representative_dataset: Any = None
        self.target_spec = TargetSpec()
        self.inference_input_type: Any = np.float32
        self.inference_output_type: Any = np.float32
        self.allow_custom_ops = False
        #: As --min-sqnr. With 0, even a ruined model is converted.
        self.min_sqnr: float | None = None
        #: As --min-runtime: the oldest release that must get the file right, such as "2.14".
        self.min_runtime: str | None = None
        #: As --per-tensor-dense. The second is TensorFlow's name for it.
        self.per_tensor_dense = False
        self._experimental_disable_per_channel_quantization_for_dense_layers = False

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: Path,
        signature_keys: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
    ) -> "TFLiteConverter":
        selection = {"signature": signature_keys, "tags": tags}
        return cls(lambda staging: staging.model(saved_model_dir), selection)

    @classmethod
    def from_keras_model(cls, model: Any) -> "TFLiteConverter":
        """`model` may also be the path of a .keras or .h5 file."""
        return cls(lambda staging: staging.model(model), {})

    @classmethod
    def from_concrete_functions(
        cls, funcs: Sequence[Any], trackable_obj: Any = None
    ) -> "TFLiteConverter":
        funcs = list(funcs)
        if not funcs or not all(hasattr(function, "graph") for function in funcs):
            raise UsageError("give a list of concrete functions; call get_concrete_function()")

        def stage(staging: Staging) -> NativeModel:
            folder = staging.path("model")
            _save_functions(funcs, trackable_obj, folder)
            arguments = funcs[0].inputs[: len(funcs[0].inputs) - len(funcs[0].captured_inputs)]
            staging.input_order = [tensor.op.name for tensor in arguments]
            return staging.model(folder)

        return cls(stage, {})

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: Path,
        input_arrays: Sequence[str],
        output_arrays: Sequence[str],
        input_shapes: Mapping[str, Sequence[int | None] | None] | None = None,
    ) -> "TFLiteConverter":
        shapes = {name: shape for name, shape in (input_shapes or {}).items() if shape is not None}
        selection = {"inputs": input_arrays, "outputs": output_arrays, "input_shape": shapes}
        return cls(lambda staging: staging.model(graph_def_file), selection)

    def convert(self) -> bytes:
        """The content of the .tflite file, which has been verified by running it."""
        _warn_of_others(self, vars(TFLiteConverter(self.__stage, {})))
        _warn_of_others(self.target_spec, vars(TargetSpec()))
        with Staging() as staging:
            model = self.__stage(staging)
            output = staging.path("model.tflite")
            options = dict(self.__selection)
            if staging.input_order:
                options |= _port_order(staging, model)
            facts = staging.inspect(model, options)
            options |= self.__operators() | self.__quantization(facts["operators"])
            options["per_tensor_dense"] = bool(options["quantize"]) and bool(
                self.per_tensor_dense
                or self._experimental_disable_per_channel_quantization_for_dense_layers
            )
            staging.convert(model, output, options)
            with open(output, "rb") as file:
                return file.read()

    def __operators(self) -> dict[str, object]:
        ops = _names(self.target_spec.supported_ops, OpsSet)
        if "EXPERIMENTAL_STABLEHLO_OPS" in ops:
            warn("EXPERIMENTAL_STABLEHLO_OPS is not honoured: builtin operators are written")
        allows_flex = "SELECT_TF_OPS" in ops
        if allows_flex and self.allow_custom_ops:
            warn(
                "allow_custom_ops is not honoured beside SELECT_TF_OPS: Flex operators are written"
            )
        return {
            "allow_flex": allows_flex,
            "allow_custom_ops": bool(self.allow_custom_ops) and not allows_flex,
            "sparsify": "EXPERIMENTAL_SPARSITY" in _names(self.optimizations, Optimize),
            # A script for tf.lite does not say which delegate will run its file.
            "no_xnnpack": True,
            "min_runtime": self.min_runtime,
        }

    def __quantization(self, operators: Iterable[str]) -> dict[str, object]:
        ops = _names(self.target_spec.supported_ops, OpsSet)
        types = {_dtype_name(dtype) for dtype in self.target_spec.supported_types or []}
        if unknown := types - {"float32", "float16", "int8"}:
            warn(f"the supported type {unknown.pop()} is not honoured, and has no effect")
        samples = getattr(self.representative_dataset, "input_gen", self.representative_dataset)
        wants_integers = _INT8 in ops or _INT16 in ops or types == {"int8"}
        has_ranges = samples is not None or _TRAINED in operators
        if not _names(self.optimizations, Optimize) - {"EXPERIMENTAL_SPARSITY"}:
            mode = None
            if wants_integers or samples is not None or "float16" in types:
                warn("nothing is quantized, as optimizations lacks Optimize.DEFAULT")
        elif wants_integers and not has_ranges:
            raise UsageError("full integer quantization needs a representative_dataset")
        elif "float16" in types and "int8" not in types and not wants_integers:
            mode = "fp16"
            if samples is not None:
                warn("representative_dataset is not used, as float16 needs no calibration")
        else:
            mode = "int16x8" if _INT16 in ops else "int8" if has_ranges else "dynamic"

        ports = {
            "input_type": _dtype_name(self.inference_input_type or np.float32),
            "output_type": _dtype_name(self.inference_output_type or np.float32),
        }
        allowed = {"int8": ["int8", "uint8"], "int16x8": ["int16"]}.get(mode or "", [])
        for key, dtype in ports.items():
            if dtype != "float32" and dtype not in allowed:
                choices = " or ".join(["float32", *allowed])
                raise UsageError(f"with these settings inference_{key} is {choices}, not {dtype}")
        if not allowed:
            return {"quantize": mode, "min_sqnr": self.min_sqnr if mode else None}
        return {
            "quantize": mode,
            "min_sqnr": self.min_sqnr,
            "calibration": samples,
            "integer_only": wants_integers and not ops & {"TFLITE_BUILTINS", "SELECT_TF_OPS"},
            **{key: dtype.removesuffix("32") for key, dtype in ports.items()},
        }


def _port_order(staging: Staging, model: NativeModel) -> dict[str, list[str]]:
    """The options that keep a function's own order of inputs and outputs."""
    signatures = staging.inspect(model, {})["signatures"]
    if list(signatures) != [_keras.DEFAULT_SIGNATURE]:
        return {}
    inputs, outputs = (
        in_natural_order(port["name"] for port in signatures[_keras.DEFAULT_SIGNATURE][side])
        for side in ("inputs", "outputs")
    )
    if any("," in name for name in inputs + outputs):
        return {}
    is_known = set(inputs) == set(staging.input_order)
    return {"inputs": staging.input_order if is_known else inputs, "outputs": outputs}


def __getattr__(name: str) -> Any:
    """Scripts go on to run the result, which is LiteRT's job."""
    if name == "Interpreter" and find_spec("ai_edge_litert"):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter
    if name == "Interpreter" and find_spec("tensorflow"):
        import tensorflow as tf

        return tf.lite.Interpreter
    advice = "; pip install ai-edge-litert" if name == "Interpreter" else ""
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}{advice}")
