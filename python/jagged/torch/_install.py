"""Registers the ops under FBGEMM's names in PyTorch's dispatcher.

Each is a composite of `jagged::run`, which has the derivatives, the shapes and the batching rule.
"""

import functools
import importlib
import importlib.util
import inspect
import types
import typing
import warnings
from collections.abc import Callable
from typing import Any

import torch

from jagged import _native
from jagged.torch import ops
from jagged.torch.ops import _spellings

_SCHEMA_TYPES = {torch.Tensor: "Tensor", int: "SymInt", float: "float", bool: "bool", str: "str"}
# A kernel under any of these comes before a composite.
_OVERRIDING_KEYS = (
    "CPU",
    "CUDA",
    "AutogradCPU",
    "AutogradCUDA",
    "AutogradMeta",
    "AutocastCPU",
    "AutocastCUDA",
    "CompositeExplicitAutograd",
)


def replacements() -> dict[str, Callable[..., Any]]:
    """The function for each of FBGEMM's names."""
    public = {name: getattr(ops, name) for name in ops.__all__}
    others = {
        name: function
        for name, function in vars(_spellings).items()
        if inspect.isfunction(function)
        and function.__module__.startswith(ops.__name__)
        and not name.startswith("_")
    }
    return public | others


def _schema_type(annotation: Any) -> str:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is list:
        return f"{_schema_type(parts[0])}[]"
    if origin is tuple:
        return f"({', '.join(map(_schema_type, parts))})"
    if origin is types.UnionType:
        return f"{_schema_type(parts[0])}?"
    return _SCHEMA_TYPES[annotation]


def schema(name: str, function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    parameters = ", ".join(
        f"{_schema_type(p.annotation)} {p.name}" + ("" if p.default is p.empty else f"={p.default}")
        for p in signature.parameters.values()
    )
    text = f"{name}({parameters}) -> {_schema_type(signature.return_annotation)}"
    return text.replace("SymInt[][]", "int[][]")  # The dispatcher has no nested symbolic lists.


@functools.cache
def register_ops() -> torch.library.Library:
    """Returns the library, as its registrations end when it is freed."""
    # Loading FBGEMM after its ops have been defined here would abort the process.
    if importlib.util.find_spec("fbgemm_gpu"):
        importlib.import_module("fbgemm_gpu.sll")
    # PyTorch's caches know a graph by the names of its ops, whoever implements them.
    torch.compiler.config.cache_key_tag += f" jagged {_native.compiler_fingerprint()}"
    library: Any = torch.library.Library("fbgemm", "FRAGMENT")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, function in replacements().items():
            if hasattr(torch.ops.fbgemm, name):
                _take_over(library, name, function)
            else:
                library.define(schema(name, function), tags=[torch.Tag.pt2_compliant_tag])
            # torch.func would otherwise look for a batching rule of the op itself.
            for key in ("CompositeImplicitAutograd", "FuncTorchDynamicLayerFrontMode"):
                library.impl(name, function, key, allow_override=True)
    return library  # type: ignore[no-any-return]


def _take_over(library: Any, name: str, function: Callable[..., Any]) -> None:
    qualified = f"fbgemm::{name}"
    if torch._library.simple_registry.singleton.find(qualified).fake_impl.kernel:
        torch.library.register_fake(qualified, function, lib=library, allow_override=True)
    elif torch._C._dispatch_has_kernel_for_dispatch_key(qualified, "Meta"):
        # `Library.impl` takes no meta kernel beside a composite, but FBGEMM's C++ registers both.
        library.m.impl(name, "Meta", function, False)
    # Beside a device's kernel, a composite is not used for autograd.
    library.impl(name, function, "Autograd", allow_override=True)
    for key in _OVERRIDING_KEYS:
        if torch._C._dispatch_has_kernel_for_dispatch_key(qualified, key):
            library.impl(name, function, key, allow_override=True)
