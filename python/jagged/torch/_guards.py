"""Finds the state that a call can read, and writes a function that checks and fetches it.

For `lambda x: self.norm(x) * scale`, the function is much like this:

    v1 = function.__closure__[0].cell_contents
    if not (type(v1) is float and v1 == 0.5): return None
    v2 = function.__closure__[1].cell_contents
    if not (type(v2) is Model): return None
    v3 = v2._modules['norm']
    ...
    return [operands], [offsets], [captured]

It names paths, not objects, so a new closure or another module of the same kind passes it. It is
plain enough for Dynamo, which turns it into guards and graph inputs of its own.
"""

import collections
import contextvars
import enum
import functools
import inspect
import math
import numbers
import sys
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from jagged.torch._bytecode import Chain, find_uses
from jagged.torch._trace import RowTensor

_LITERALS = (int, float, str, bytes)
_COMPARED = (numbers.Number, np.generic, str, torch.device, torch.Size, range, slice, frozenset)
# Their two zeros are equal, but give different results.
_FLOATS = (float, np.floating)
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "jagged"}
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_MODULE_BOOKKEEPING = vars(nn.Module()).keys() - {"training"}
_MODULE_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_GLOBAL_HOOKS = [getattr(nn.modules.module, f"_global{hooks}") for hooks in _MODULE_HOOKS]
_CONTAINERS = (list, tuple, dict, set, collections.deque, types.MappingProxyType)
# What runs without being named.
_IMPLICIT = frozenset({"forward", "backward", "setup_context", "__wrapped__"})
_IGNORED = frozenset({"__dict__", "__class__", "__init__", "__repr__", "__str__", "__eq__"})
_IGNORED |= {"__builtins__", "__loader__", "__spec__"}
# A longer container of plain values is compared with a copy, not entry by entry.
_LONG = 16
_MISSING = object()


def _in_library(module_name: Any) -> bool:
    return isinstance(module_name, str) and module_name.partition(".")[0] in _LIBRARIES


def _is_library_object(value: Any) -> bool:
    """Whether this is a module or a class that is taken never to change."""
    if isinstance(value, type):
        return _in_library(value.__module__)
    return isinstance(value, types.ModuleType) and _in_library(value.__name__)


def _is_literal(value: Any) -> bool:
    return type(value) in _LITERALS and (not isinstance(value, float) or math.isfinite(value))


class Guard:
    """The source of a function that accepts the calls which would trace like a given one.

    `roots` has the cells and defaults that Dynamo cannot reach by a path. The function is then
    passed what they hold.
    """

    def __init__(self, function: Any, args: Any, kwargs: Any, roots: Sequence[object]) -> None:
        self._roots = {id(root): f"roots[{i}]" for i, root in enumerate(roots)}
        # Of an object that is passed around, only attributes that some code names are followed.
        self._names = set(_IMPLICIT)
        self._optional_names: set[str] = set()
        while True:
            before = len(self._names), len(self._optional_names)
            self._start()
            self._visit("function", function, ())
            self._seen_whole = set(self._tensors)
            self._visit("args", args, ())
            self._visit("kwargs", kwargs, ())
            if (len(self._names), len(self._optional_names)) == before:
                break

    def _start(self) -> None:
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {"Tensor": Tensor, "torch": torch}
        self._by_path: dict[str, str] = {}
        self._by_id: dict[int, tuple[str, Any]] = {}
        self._visited: set[tuple[str, Chain]] = set()
        self._tensors: dict[int, tuple[str, Tensor]] = {}
        # The functions and the layers that were found, whatever values they meet.
        self.model: list[Hashable] = []

    def reaches(self, tensor: Tensor) -> bool:
        return id(tensor) in self._tensors

    def compile(
        self,
        operands: Sequence[Tensor],
        offsets: Sequence[Tensor],
        captured: Sequence[Tensor],
        shared: Iterable[Tensor],
    ) -> Callable[..., Any]:
        """`match(function, args, kwargs, in_dims, roots)`, which gives the three lists or None.

        It ignores the first size of the tensors that the body sees only a row at a time.
        """
        free = {id(tensor) for tensor in (*operands, *offsets)}
        free -= {id(tensor) for tensor in (*captured, *shared)} | self._seen_whole
        for key, (name, tensor) in self._tensors.items():
            self._require(f"{name}.dtype is {self._constant(tensor.dtype)}")
            if key not in free:
                self._require(f"{name}.shape == {tuple(map(int, tensor.shape))}")
            elif tensor.dim() == 1:
                self._require(f"{name}.ndim == 1")
            else:
                self._require(f"{name}.shape[1:] == {tuple(map(int, tensor.shape[1:]))}")
        lists = [
            [self._tensors[id(t)][0] if self.reaches(t) else self._constant(t) for t in tensors]
            for tensors in (operands, offsets, captured)
        ]
        self._require(f"{lists[0][0]}.device == {self._constant(operands[0].device)}")
        for position, name in enumerate(lists[1]):
            for earlier in lists[1][:position]:
                self._require(f"{name} is not {earlier}")
        self._lines.append("return " + ", ".join(f"[{', '.join(names)}]" for names in lists))
        source = "\n    ".join(["def match(function, args, kwargs, in_dims, roots):", *self._lines])
        exec(compile(source, "<jagged guard>", "exec"), self._constants)
        return self._constants["match"]  # type: ignore[no-any-return]

    def require_equal(self, expression: str, value: Any) -> None:
        self._require(f"{expression} == {self._constant(value)}")

    def _require(self, condition: str) -> None:
        self._lines.append(f"if not ({condition}): return None")

    def _constant(self, value: Any) -> str:
        if _is_literal(value) or value is None or type(value) is bool:
            return repr(value)
        name = f"c{len(self._constants)}"
        self._constants[name] = value
        return name

    def _visit(self, path: str, value: Any, chain: Chain) -> None:
        """Guards what `chain` reads of the value at `path`."""
        if path not in self._by_path:
            self._by_path[path] = self._bind(path, value)
        name = self._by_path[path]
        if not name or (name, chain) in self._visited:
            return
        self._visited.add((name, chain))
        if not (chain and self._attribute(name, value, chain[0], chain[1:])):
            self._contents(name, value)

    def _bind(self, path: str, value: Any) -> str:
        """Guards a value's type and names it, or guards all of a value that has no parts."""
        if id(value) in self._by_id:
            name = self._by_id[id(value)][0]
            self._require(f"{path} is {name}")
            return "" if _is_library_object(value) or isinstance(value, Tensor) else name
        if value is None or isinstance(value, bool | enum.Enum | torch.dtype | types.EllipsisType):
            self._require(f"{path} is {self._constant(value)}")
            return ""
        name = f"v{len(self._lines)}"
        self._lines.append(f"{name} = {path}")
        if not isinstance(value, (tuple, types.MethodType, *_COMPARED)):
            self._by_id[id(value)] = name, value
        if isinstance(value, RowTensor):
            # The body left this behind, and cannot read it again.
            self._require(f"type({name}) is {self._constant(RowTensor)}")
            return ""
        if isinstance(value, Tensor):
            self._require(f"isinstance({name}, Tensor)")
            self._tensors[id(value)] = name, value
            return ""
        if isinstance(value, type | types.ModuleType):
            self._require(f"{name} is {self._constant(value)}")
            return "" if _is_library_object(value) else name
        self._require(f"type({name}) is {self._constant(type(value))}")
        if isinstance(value, nn.Module):
            if type(value).__module__.startswith("torch.jit"):
                raise TypeError("map_rows cannot follow a TorchScript module; use the original one")
            parameters = [p for p in value._parameters.values() if p is not None]
            self.model += [type(value), *(tuple(map(int, p.shape)) for p in parameters)]
        if isinstance(value, _COMPARED):
            is_nan = value != value
            self._require(f"{name} != {name}" if is_nan else f"{name} == {self._constant(value)}")
            if isinstance(value, _FLOATS) and value == 0:
                sign = f"{self._constant(math.copysign)}(1.0, {name})"
                self.require_equal(sign, math.copysign(1, value))
            return ""
        return name

    def _attribute(self, name: str, owner: Any, attribute: str, chain: Chain) -> bool:
        """Guards one attribute. False if that cannot be told from the rest of its owner."""
        path = f"{name}.{attribute}"
        if not attribute.isidentifier():
            path = f"getattr({name}, {attribute!r})"
        state = getattr(owner, "__dict__", {})
        if isinstance(owner, nn.Module):
            for table in _MODULE_TABLES:
                if attribute in state[table]:
                    self._visit(f"{name}.{table}[{attribute!r}]", state[table][attribute], chain)
                    return True
        if attribute in state and not isinstance(owner, type):
            self._visit(path, state[attribute], chain)
            return True
        classes = (owner if isinstance(owner, type) else type(owner)).__mro__
        found = [vars(c)[attribute] for c in classes if attribute in vars(c)]
        if not found:
            return False
        if not hasattr(found[0], "__get__") or inspect.ismemberdescriptor(found[0]):
            value = getattr(owner, attribute, _MISSING)
            if value is not _MISSING:
                self._visit(path, value, chain)
            return True
        if inspect.isfunction(found[0]) and not isinstance(owner, type):
            is_users = not _in_library(found[0].__globals__.get("__name__"))
            if is_users or attribute == "forward":  # The object or its class may get another.
                self._require(f"{path}.__func__ is {self._constant(found[0])}")
        # Overridden methods count too, as super() reaches them.
        return all([self._method(name, owner, method, chain) for method in found])  # noqa: C419

    def _method(self, name: str, owner: Any, method: Any, chain: Chain) -> bool:
        function = method
        for wrapper in ("fget", "func", "__func__"):
            function = getattr(function, wrapper, function)
        if not inspect.isfunction(function):
            function = getattr(function, "__wrapped__", None)
            if not inspect.isfunction(function):
                return False
        if (f"{name} {id(function)}", ()) in self._visited:
            return True
        self._visited.add((f"{name} {id(function)}", ()))
        if _in_library(function.__globals__.get("__name__")) and not function.__closure__:
            return False
        self._visit(self._constant(function), function, ())
        if not isinstance(method, staticmethod):
            self._argument(name, owner, function)
        return True

    def _argument(self, path: str, value: Any, function: Any, position: int = 0) -> None:
        """Guards what a function reads of a value that is bound to it, such as `self`."""
        chains: Iterable[Chain] = [()]
        if inspect.isfunction(function) and position < function.__code__.co_argcount:
            chains = find_uses(function.__code__).chains[function.__code__.co_varnames[position]]
        for chain in sorted(chains):
            self._visit(path, value, chain)

    def _contents(self, name: str, value: Any) -> None:
        """Guards all that code may read of a value that it calls or passes on."""
        if (name, ("",)) in self._visited:
            return
        self._visited.add((name, ("",)))
        if isinstance(value, types.FunctionType):
            self._function(name, value)
        elif isinstance(value, types.MethodType):
            self._visit(f"{name}.__func__", value.__func__, ())
            self._argument(f"{name}.__self__", value.__self__, value.__func__)
        elif isinstance(value, functools.partial):
            self._visit(f"{name}.func", value.func, ())
            self._visit(f"{name}.keywords", value.keywords, ())
            self._require(f"len({name}.args) == {len(value.args)}")
            for index, argument in enumerate(value.args):
                self._argument(f"{name}.args[{index}]", argument, value.func, index)
        elif isinstance(value, _CONTAINERS):
            self._container(name, value)
            if hasattr(value, "__dict__") and not _in_library(type(value).__module__):
                self._object(name, value)
        elif isinstance(value, weakref.ref):
            self._visit(f"{name}()", value(), ())
        elif isinstance(value, contextvars.ContextVar):
            self._visit(f"{name}.get({self._constant(_MISSING)})", value.get(_MISSING), ())
        elif isinstance(value, np.ndarray):
            self._require(f"{name}.shape == {value.shape} and {name}.dtype == {value.dtype.str!r}")
            self._require(f"{name}.tobytes() == {self._constant(value.tobytes())}")
        elif inspect.isbuiltin(value):
            self._require(f"{name} == {self._constant(value)}")
            if isinstance(value.__self__, _CONTAINERS):
                self._visit(f"{name}.__self__", value.__self__, ())
        elif hasattr(value, "__dict__") or hasattr(value, "__slots__"):
            self._object(name, value)
        else:
            self._require(f"{name} is {self._constant(value)}")

    def _function(self, name: str, function: types.FunctionType) -> None:
        code = function.__code__
        uses = find_uses(code)
        self.model.append(code)
        self._require(f"{name}.__code__ is {self._constant(code)}")
        for index, cell in enumerate(function.__closure__ or ()):
            path = self._roots.get(id(cell), f"{name}.__closure__[{index}].cell_contents")
            try:
                contents = cell.cell_contents
            except ValueError:  # Not assigned yet, so not read either.
                continue
            for chain in sorted(uses.chains[code.co_freevars[index]]):
                self._visit(path, contents, chain)
        for part in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, part):
                self._visit(self._roots.get(id(defaults), f"{name}.{part}"), defaults, ())
        scope = function.__globals__
        if _in_library(scope.get("__name__")):
            return
        self._names |= uses.names | uses.optional_names
        self._optional_names |= uses.optional_names
        for imported in sorted(uses.imports):
            for full_name in (imported, f"{scope.get('__package__')}.{imported}"):
                if not _in_library(full_name) and (module := sys.modules.get(full_name)):
                    self._visit(self._constant(module), module, ())
        scope_name = self._constant(scope)
        for variable in sorted(uses.globals & scope.keys()):
            for chain in sorted(uses.chains[variable]):
                self._visit(f"{scope_name}[{variable!r}]", scope[variable], chain)

    def _container(self, name: str, container: Any) -> None:
        items = container.values() if isinstance(container, Mapping) else container
        if isinstance(container, set) or (len(container) > _LONG and all(map(_is_literal, items))):
            copy = container if isinstance(container, tuple) else container.copy()
            self._require(f"{name} == {self._constant(copy)}")
            entries = container.items() if isinstance(container, Mapping) else enumerate(container)
            for key, item in () if isinstance(container, set) else entries:
                if isinstance(item, _FLOATS) and item == 0:
                    self._visit(f"{name}[{self._constant(key)}]", item, ())
        elif isinstance(container, Mapping):
            keys = [self._constant(key) for key in container]
            self._require(f"list({name}) == [{', '.join(keys)}]" if keys else f"not {name}")
            for key, item in zip(keys, items, strict=True):
                self._visit(f"{name}[{key}]", item, ())
        else:
            self._require(f"len({name}) == {len(container)}")
            for index, item in enumerate(items):
                self._visit(f"{name}[{index}]", item, ())

    def _object(self, name: str, value: Any) -> None:
        state = getattr(value, "__dict__", {})
        kind = value if isinstance(value, type) else type(value)
        attributes = set(self._names)
        for base in kind.__mro__:
            if not _in_library(base.__module__):
                attributes.update(a for a, v in vars(base).items() if _is_operator(a, v))
        if isinstance(value, nn.Module):
            for table in (*_MODULE_TABLES, *_MODULE_HOOKS):
                self._container(f"{name}.{table}", state[table])
            if ("global hooks", ()) not in self._visited:
                self._visited.add(("global hooks", ()))
                for hooks in _GLOBAL_HOOKS:
                    self._container(self._constant(hooks), hooks)
            attributes.add("training")
            # PyTorch's own modules read their settings in code that is not scanned.
            if any(_in_library(c.__module__) for c in kind.__mro__ if c not in (nn.Module, object)):
                attributes.update(state)
            attributes -= {a for table in _MODULE_TABLES for a in state[table]}
        # A `UserDict`, for one, keeps its entries in attributes that only library code names.
        is_collection = kind in pytree.SUPPORTED_NODES or isinstance(value, Mapping | Sequence)
        if is_collection or self._names & {"getattr", "vars", "__dict__"}:
            attributes.update(a for a, v in state.items() if not inspect.ismodule(v))
        # What another `__getattr__` reads is guarded, and calling it might do anything.
        if getattr(kind, "__getattr__", None) in (None, nn.Module.__getattr__):
            for attribute in sorted(self._optional_names - {*state, *dir(kind)}):
                self.require_equal(f"hasattr({name}, {attribute!r})", hasattr(value, attribute))
        if isinstance(value, nn.Module):
            attributes -= _MODULE_BOOKKEEPING
        for attribute in sorted(attributes - _IGNORED):
            self._attribute(name, value, attribute, ())


def _is_operator(name: str, member: Any) -> bool:
    return name.startswith("__") and inspect.isfunction(member)
