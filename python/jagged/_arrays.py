"""`jagged.compile`: functions of MLIR over NumPy's arrays, or any that DLPack can pass."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jagged._devices import Function
from jagged._program import Program

_DLPACK_CUDA = 2
_LEGACY_DEFAULT_STREAM = 1


def _find_library(arrays: Sequence[Any]) -> Any:
    """The first array's library that can import DLPack, if there is one."""
    for array in arrays:
        if hasattr(array, "__array_namespace__"):
            return array.__array_namespace__()
        library = sys.modules.get(type(array).__module__.partition(".")[0])
        if hasattr(library, "from_dlpack"):
            return library
    return np


def compile(ir_text: str, entry: str) -> Callable[..., Any]:
    """Returns the function `entry` of the MLIR module `ir_text`, as a Python function.

    It takes an array for each tensor and a number for each scalar. It returns one array, or a
    tuple of several, from the library of its first array. It runs where its arrays are, and is
    compiled at its first call there.

    Invalid IR raises `CompileError` here. A call raises `TypeError` for an argument of the wrong
    type, and `CheckError` for corrupt offsets or sizes that disagree.
    """
    if not (isinstance(ir_text, str) and isinstance(entry, str)):
        found = f"{type(ir_text).__name__} and {type(entry).__name__}"
        raise TypeError(f"expected the IR and its entry's name as strings, but got {found}")
    program = Program(ir_text, entry)
    results = program.results
    functions: dict[str, Function] = {}

    def call(*arguments: Any) -> Any:
        device, arrays, passed = "cpu", [], list(arguments)
        for position, argument in enumerate(arguments):
            if not hasattr(argument, "__dlpack_device__"):
                continue
            if hasattr(argument, "resolve_neg"):  # DLPack would lose a tensor's lazy sign.
                argument = passed[position] = argument.resolve_neg()
            arrays.append(argument)
            kind, ordinal = argument.__dlpack_device__()
            if kind == _DLPACK_CUDA:
                device = f"cuda:{ordinal}"
                passed[position] = argument.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)
        if device not in functions:
            functions[device] = program.load(device)
        library = _find_library(arrays)
        outputs = tuple(
            # What NumPy can't hold stays a bare DLPack array.
            output
            if library is np and (result.dtype == "bf16" or device != "cpu")
            else library.from_dlpack(output)
            for result, output in zip(results, functions[device](*passed), strict=True)
        )
        return outputs[0] if len(outputs) == 1 else outputs

    call.__name__ = call.__qualname__ = entry
    return call
