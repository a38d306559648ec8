"""The command line's verbs. Each takes its flags as keywords, and returns what --json prints."""

from typing import Any

from . import _keras, _native, _torch
from ._errors import UsageError
from ._session import Session
from ._staging import Model, Path, Staging, parsed


def convert(
    model: Model,
    output: Path,
    *,
    quantize: str | None = None,
    calibration: object = None,
    sample_inputs: object = None,
    dynamic_shapes: object = None,
    **options: object,
) -> dict[str, Any]:
    """Converts `model`, verifies the result by running it, and only then replaces `output`.

    `calibration` is a path, arrays with an axis of samples in front, or any iterable of samples.
    A `torch.nn.Module` is exported with `sample_inputs` and `dynamic_shapes`.
    """
    options |= {"quantize": quantize, "calibration": calibration}
    extra = {}
    if _torch.is_program(model) or (_torch.is_module(model) and not _keras.is_keras_model(model)):
        source = _torch.Source(model, sample_inputs, dynamic_shapes)
        model = _torch.save(source.program)
        extra["checked_against_pytorch"] = not options.get("no_verify") and source.check(
            Session(model, no_jit=True, op_library=options.get("op_library")).run, options
        )
    elif sample_inputs is not None or dynamic_shapes is not None:
        raise UsageError("sample_inputs and dynamic_shapes are for a PyTorch model; see data")
    with Staging() as staging:
        return staging.convert(staging.model(model), output, options) | extra


def verify(model: Model, other: Model, **options: object) -> dict[str, Any]:
    """Runs both models on the same inputs, and raises MismatchError if they disagree."""
    with Staging() as staging:
        second, first = staging.model(other), staging.model(model)
        words = staging.options(options, ["data"])
        return parsed(_native.verify(first, second, words, staging.sources))


def inspect(model: Model, **options: object) -> dict[str, Any]:
    """The model's format, signatures, operators and costs."""
    with Staging() as staging:
        return parsed(_native.inspect(staging.model(model), staging.options(options)))
