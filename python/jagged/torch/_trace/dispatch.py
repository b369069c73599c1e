"""Turns the ATen ops that a body runs into IR.

An op with no lowering is expanded by PyTorch's decompositions, and their ops come back here.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from .._modes import inline_only
from . import layout, symbols
from .errors import refusal
from .graph import Argument, graph
from .loops import convert
from .lowering import DECOMPOSITIONS, LOWERINGS, VIEWS, constant_tensor
from .tensors import RowTensor, Storage, View, detached
from .validation import validate
from .values import Value

_PLACEMENT = {"device", "layout", "memory_format", "non_blocking", "pin_memory"}
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd
_ANSWERS = {"_has_same_storage_numel": True, "_has_compatible_shallow_copy_type": True}


def _without_placement(options: dict[str, Any]) -> dict[str, Any]:
    """The compiler decides where and how tensors are stored."""
    return {key: value for key, value in options.items() if key not in _PLACEMENT}


class OpTracer(TorchDispatchMode):
    supports_higher_order_operators = True  # In order to refuse them clearly.

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.captured: list[tuple[torch.Tensor, Argument]] = []
        self._adopted: dict[int, RowTensor] = {}
        self._expanding: list[Any] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # `inline_only` does that, without the seconds that PyTorch's way takes to import.
        return False

    def adopt(self, tensor: torch.Tensor) -> RowTensor:
        """Makes a tensor from outside the body a shared argument."""
        if isinstance(tensor, RowTensor):
            if tensor.graph is not graph():
                raise refusal("a tensor was kept from an earlier run of a map_rows body")
            return tensor
        if id(tensor) not in self._adopted:
            argument = graph().add_argument(tensor.dtype, list(map(int, tensor.shape)))
            self.captured.append((tensor, argument))
            self._adopted[id(tensor)] = RowTensor.of_argument(argument)
        return self._adopted[id(tensor)]

    def _contents(self, tensor: torch.Tensor) -> Storage:
        contents = self.adopt(tensor).contents
        return contents if torch.is_grad_enabled() else detached(contents)

    def _lowered(self, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return self._contents(argument).read()
        if isinstance(argument, list | tuple):
            return list(map(self._lowered, argument))
        if isinstance(argument, torch.SymInt | torch.SymFloat | torch.SymBool):
            return symbols.from_torch(argument)
        return argument

    # The body may call a compiled module, and this runs with the mode, which stops Dynamo, off.
    @inline_only
    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if isinstance(func, torch._ops.HigherOrderOperator):
            raise refusal(f"map_rows does not support {func}; use ordinary ops and torch.where")
        # Only the forward of a custom function turns forward-mode gradients off.
        is_custom = not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled())
        # That of `checkpoint` only makes an empty tensor.
        if is_custom and func is not torch.ops.aten.empty.memory_format:
            raise refusal(
                "map_rows cannot keep the backward of a custom autograd.Function; write it with "
                "ordinary ops and detach(), as in x + (x.round() - x).detach(), and give "
                "checkpoint use_reentrant=False"
            )
        graph().locate()
        kwargs = dict(kwargs or {})
        name = func.overloadpacket.__name__
        if func.namespace == "prims":
            return self._decompose(func, args, kwargs, func.impl_aten)
        if name in _ANSWERS:
            return _ANSWERS[name]
        if name in ("size", "stride"):
            raise refusal("PyTorch's code for this op cannot take a size that depends on the row")
        if func.namespace == "jagged":
            raise refusal("a body cannot call map_rows or jt.ops; pass their result to it")
        if func.namespace != "aten" or func.has_kernel_for_dispatch_key(_COMPOSITE):
            return self._decompose(func, args, kwargs)
        if name == "lift_fresh" and not isinstance(args[0], RowTensor):
            with torch._C.DisableTorchFunction():
                return RowTensor.holding(Storage(constant_tensor(args[0])))
        if torch.Tag.inplace_view in func.tags and name[:-1] in (*VIEWS, "detach"):
            view = self._view(name[:-1], args)
            args[0].data, args[0].contents = view, view.contents
            return args[0]
        if "out" not in kwargs:
            validate(func, name.removesuffix("_"), args, _without_placement(kwargs))
        if name in (*VIEWS, "detach"):
            return self._view(name, args)

        target = kwargs.pop("out", None)
        if name.endswith("_") and not name.endswith("__"):
            target, name = args[0], name[:-1]
            if name not in LOWERINGS and name not in DECOMPOSITIONS:
                func = getattr(getattr(torch.ops.aten, name, None), func._overloadname, func)
        if name in LOWERINGS:
            result = self._lower(LOWERINGS[name], args, kwargs)
        else:
            result = self._decompose(func, args, kwargs, DECOMPOSITIONS.get(name))
        if target is None:
            return result
        self._write(target, self.adopt(result).contents.read(), may_narrow=name == "copy")
        return target

    def _lower(
        self, lowering: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        options = {key: self._lowered(v) for key, v in _without_placement(kwargs).items()}
        if options.pop("generator", None) is not None:
            raise refusal("map_rows takes its random numbers from the default generator only")

        def wrap(result: Any) -> Any:
            if isinstance(result, Value):
                return RowTensor.holding(Storage(result))
            return None if result is None else symbols.to_torch(result)

        result = lowering(*self._lowered(args), **options)
        return tuple(map(wrap, result)) if isinstance(result, tuple) else wrap(result)

    def _decompose(
        self,
        func: Any,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        own: Callable[..., Any] | None = None,
    ) -> Any:
        args, kwargs = tree_map(
            lambda x: self.adopt(x) if isinstance(x, torch.Tensor) else x, (args, kwargs)
        )
        is_composite = func.has_kernel_for_dispatch_key(_COMPOSITE)
        decomposition = own or (func.decompose if is_composite else decomposition_table.get(func))
        # PyTorch expands a basic op to a primitive, whose meaning is that op.
        if decomposition is None or (func.namespace == "prims" and func in self._expanding):
            raise refusal(f"map_rows does not support {[*self._expanding, func][0]}")
        self._expanding.append(func)
        try:
            with self:
                return decomposition(*args, **kwargs)
        finally:
            self._expanding.pop()

    def _view(self, name: str, args: Sequence[Any]) -> RowTensor:
        base = self._contents(args[0])
        if name == "detach":
            return RowTensor.holding(detached(base))
        rule, rest = VIEWS[name], self._lowered(args[1:])
        view = View(
            base,
            lambda x: rule.get(x, *rest),
            lambda x, new: rule.put(x, new, *rest),
            rule.is_contiguous(base.read(), *rest),
        )
        return RowTensor.holding(view)

    def _write(self, target: torch.Tensor, value: Value, may_narrow: bool) -> None:
        contents = self._contents(target)
        old = contents.read()
        if not may_narrow and not torch.can_cast(value.dtype, old.dtype):
            raise refusal(f"a result of type {value.dtype} cannot be written to {old.dtype}")
        contents.write(layout.broadcast_to(convert(value, old.dtype), old.shape))
