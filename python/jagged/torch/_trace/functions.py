"""Sees each call of PyTorch's Python API, before autograd and autocast do."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .._modes import inline_only
from .dispatch import OpTracer
from .errors import TraceError, refusal
from .replacements import REPLACEMENTS, inside_transform
from .tensors import RowTensor


class CallTracer(TorchFunctionMode):
    """Swaps in our tensors for captured ones, and gives errors the user's line."""

    def __init__(self, ops: OpTracer, has_outer_transform: bool) -> None:
        super().__init__()
        self._ops, self._has_outer_transform = ops, has_outer_transform

    def _adopted(self, x: Any) -> Any:
        if type(x) in (list, tuple):
            return type(x)(map(self._adopted, x))
        if not isinstance(x, torch.Tensor):
            return x
        base = torch.func.debug_unwrap(x)
        if base is x or not (isinstance(base, RowTensor) or inside_transform()):
            return self._ops.adopt(x)
        if self._has_outer_transform and not isinstance(base, RowTensor):
            raise refusal(
                "with torch.func both inside and outside a map_rows, pass the tensors that they "
                "work on as arguments"
            )
        return x

    @inline_only
    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        args = self._adopted(list(args))
        kwargs = {key: self._adopted(value) for key, value in (kwargs or {}).items()}
        try:
            if replacement := REPLACEMENTS.get(func):
                return replacement(func, *args, **kwargs)
            return func(*args, **kwargs)
        except TraceError:
            raise
        except (RuntimeError, IndexError, TypeError, ValueError, AssertionError) as error:
            name = getattr(func, "__name__", func)
            reason = str(error).partition("\nException raised from")[0]
            raise refusal(f"cannot trace {name}: {reason}") from error
