"""Calls a row function under `torch.compile`.

Dynamo never reads the row function. At compile time we trace it ourselves, and Dynamo then reads
the plan's `match`. So the tensors that the function captures become inputs of the graph, with
gradients, and the other values that it captures become guards.

This is the only module that uses Dynamo's internals.
"""

import collections
import copy
import functools
import types
from typing import Any

from torch import Tensor
from torch._dynamo import variables
from torch._dynamo.comptime import ComptimeContext, comptime
from torch._dynamo.variables import VariableTracker

from jagged.torch._jagged import Jagged, assemble
from jagged.torch._modes import traceable
from jagged.torch._plan import Plan, make_plan

# The plans that graphs use. Dynamo reads attributes as it needs them, unlike a list's entries.
_plans = types.SimpleNamespace()


def call_in_graph(function: Any, args: Any, kwargs: Any, in_dims: Any, totals: Any) -> Any:
    hinted = totals is not None  # noqa: F841
    name, roots = "", ()
    comptime(_prepare)  # Reads and sets the locals above.
    plan: Plan = getattr(_plans, name)
    inputs = plan.match(function, args, kwargs, in_dims, roots)
    if inputs is None or not plan.reusable:
        raise RuntimeError(
            "torch.compile cannot follow what this row function captures; pass it as an argument"
        )
    return plan.package(_run_plan(name, inputs, totals), inputs[1])


@traceable
def _run_plan(name: str, inputs: Any, totals: Any) -> tuple[Tensor, ...]:
    plan: Plan = getattr(_plans, name)
    return plan.run(inputs, totals)


def _prepare(context: ComptimeContext) -> None:
    frame = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    mirror = _Mirror(frame)
    function, args, kwargs, in_dims, hinted = (
        mirror.of(frame.symbolic_locals[local])
        for local in ("function", "args", "kwargs", "in_dims", "hinted")
    )
    plan, _ = make_plan(function, args, kwargs, in_dims, hinted, mirror.roots)
    name = f"plan{id(plan)}"
    setattr(_plans, name, plan)
    frame.symbolic_locals["name"] = variables.ConstantVariable.create(name)
    frame.symbolic_locals["roots"] = variables.TupleVariable(mirror.root_variables)


class _Mirror:
    """Makes Python objects that stand for Dynamo's variables, with fake tensors in them.

    A mistake here cannot give a wrong answer, as Dynamo goes on to run `match` on the variables.
    """

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._made: dict[int, tuple[Any, VariableTracker]] = {}
        # Dynamo has no path to the cells and defaults of a function defined in the compiled code.
        self.roots: list[object] = []
        self.root_variables: list[VariableTracker] = []

    def of(self, variable: Any) -> Any:
        variable = variable.realize()
        if id(variable) not in self._made:
            self._made[id(variable)] = self._make(variable), variable
        return self._made[id(variable)][0]

    def _make(self, variable: Any) -> Any:
        if isinstance(variable, variables.TensorVariable):
            return variable.as_proxy().node.meta["example_value"]
        if isinstance(variable, variables.SymNodeVariable):
            return variable.evaluate_expr()
        if isinstance(variable, variables.NestedUserFunctionVariable):
            return self._function(variable)
        kind: Any = variable.python_type()
        if kind is Jagged:
            return assemble(*self._parts(variable, lambda x: (x._values, x._offsets)))
        if kind is types.MethodType:
            return types.MethodType(*self._parts(variable, lambda x: (x.__func__, x.__self__)))
        if kind is functools.partial:
            named, func, *args = self._parts(variable, lambda x: (x.keywords, x.func, *x.args))
            return functools.partial(func, *args, **named)
        if issubclass(kind, tuple | list):
            return getattr(kind, "_make", kind)(self._parts(variable, lambda x: (*x,)))
        if kind in (dict, collections.OrderedDict):
            return kind(self._parts(variable, lambda x: (*x.items(),)))
        if isinstance(variable, variables.UserDefinedObjectVariable):
            return self._object(variable)
        return variable.as_python_constant()

    def _parts(self, variable: Any, read: Any) -> list[Any]:
        """Has Dynamo run `read`. Its own ways to take a variable apart differ by version."""
        parts: Any = variables.UserFunctionVariable(read).call_function(self._frame, [variable], {})
        return [self.of(part) for part in parts.items]

    def _object(self, variable: Any) -> Any:
        """The real object, or a copy that has what the compiled code has assigned so far."""
        assigned = self._frame.output.side_effects.store_attr_mutations.get(variable)
        if not assigned:
            return variable.value
        result = copy.copy(variable.value)
        vars(result).update({name: self.of(value) for name, value in assigned.items()})
        return result

    def _function(self, variable: Any) -> types.FunctionType:
        closure = tuple(types.CellType() for _ in variable.get_code().co_freevars)
        function = types.FunctionType(variable.get_code(), variable.f_globals, closure=closure)
        self._made[id(variable)] = function, variable
        for cell, source in zip(closure, variable.closure.items if closure else (), strict=True):
            contents = self._frame.output.side_effects.load_cell(source)
            cell.cell_contents = self.of(contents)
            self._add_root(cell, contents)
        for name, defaults in (
            ("__defaults__", variable.defaults),
            ("__kwdefaults__", variable.kwdefaults),
        ):
            if defaults is not None:
                setattr(function, name, self.of(defaults))
                self._add_root(self.of(defaults), defaults)
        return function

    def _add_root(self, root: object, variable: VariableTracker) -> None:
        self.roots.append(root)
        self.root_variables.append(variable)
