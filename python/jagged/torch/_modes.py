"""What our Python code does under `torch.compile`, autocast and PyTorch's other modes."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._dynamo.eval_frame import set_code_exec_strategy
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch._subclasses.fake_tensor import is_fake

_Function = TypeVar("_Function", bound=Callable[..., Any])


def inline_only(function: _Function) -> _Function:
    """After a graph break, Dynamo would try to compile this function. Have it run as it is."""
    skip = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    set_code_exec_strategy(function.__code__, skip)
    return function


def traceable(function: _Function) -> _Function:
    """Has `torch.compile` run a function on fake tensors instead of reading its bytecode."""
    in_graph = torch.compiler.allow_in_graph(inline_only(function))

    # Gives `torch.compile` a frame to start from, when it is applied to the function itself.
    def call(*args: Any, **kwargs: Any) -> Any:
        return in_graph(*args, **kwargs)

    # Dynamo limits the number of graphs for each code object.
    call.__code__ = call.__code__.replace(co_name=function.__name__)
    return cast(_Function, functools.update_wrapper(call, function))


def autocast(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Casts the operands of a product as autocast does those of `torch.matmul`."""
    if not all(isinstance(t, Tensor) for t in tensors):  # The op will say which.
        return tensors
    device = "cuda" if tensors[0].is_cuda else "cpu"
    if tensors[0].is_meta or not torch.is_autocast_enabled(device):
        return tensors
    dtype = torch.get_autocast_dtype(device)
    return tuple(
        t.to(dtype) if t.is_floating_point() and t.dtype != torch.float64 else t for t in tensors
    )


def has_data(tensor: Tensor) -> bool:
    """Whether a tensor can be read now, unlike one that stands for another in a trace."""
    return not (torch.compiler.is_compiling() or tensor.is_meta or is_fake(tensor))


def refuse_jit_trace() -> None:
    """`torch.jit.trace` makes tensors of sizes, and would record the rows of one batch."""
    if torch.jit.is_tracing():
        raise RuntimeError(
            "torch.jit.trace cannot follow a Jagged; use torch.export or torch.compile"
        )
