"""Runs the body of a `map_rows` once, on tensors without data."""

import contextvars
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch._dispatch.python import enable_python_dispatcher

from . import sizes, slots, sparse
from .dispatch import OpTracer
from .errors import CALLER, refusal, users_line
from .functions import CallTracer
from .graph import CURRENT, SEED, Argument, Graph
from .module import ModuleBuilder
from .sizes import Size
from .tensors import RowTensor


class Operand(NamedTuple):
    """All rows' values over a partition, a `[B, ...]` tensor, or else a shared tensor."""

    tensor: torch.Tensor
    partition: int | None = None
    per_row: bool = False


class _Lookup(NamedTuple):
    """The places of its tensors among the arguments."""

    table: int
    ids: int
    offsets: int | None
    padding_idx: int


@dataclass(frozen=True)
class Traced:
    """The function `@main` of `text`, which gives the body's results and then any new offsets.

    It holds for the dense sizes and Python values that it was traced with. Other values often give
    the same text, with other `numbers`.
    """

    text: str
    # The tensors from outside that the body read.
    captured: tuple[torch.Tensor, ...]
    # For each result of the body: None if it is dense, or else an operand's partition or a new one.
    partitions: tuple[int | None, ...]
    # The number of new partitions whose total only the data knows.
    num_totals: int
    numbers: tuple[int | float, ...]
    uses_seed: bool
    _lookups: tuple[_Lookup, ...]
    # What to pass for the tensor at a place.
    _adapters: tuple[tuple[int, Callable[[torch.Tensor], torch.Tensor]], ...]
    _history: slots.History

    def arguments(
        self,
        operands: Sequence[torch.Tensor],
        offsets: Sequence[torch.Tensor],
        captured: Sequence[torch.Tensor],
        totals: Sequence[int] = (),
    ) -> list[torch.Tensor | int | float]:
        """The arguments of `@main` for one call."""
        tensors = [*operands, *offsets, *captured]
        for table, ids, partition, padding_idx in self._lookups:
            bounds = None if partition is None else offsets[partition]
            tensors.append(sparse.look_up(tensors[table], tensors[ids], bounds, padding_idx))
        for place, adapt in self._adapters:
            tensors[place] = adapt(tensors[place])
        if self.uses_seed:
            tensors.append(torch.randint(1 << 62, (), device=offsets[0].device))
        return [*tensors, *self.numbers, *totals]


def trace(
    fn: Callable[..., Sequence[torch.Tensor]],
    operands: Sequence[Operand],
    offset_dtypes: Sequence[torch.dtype],
    *,
    with_totals: bool = False,
    previous: Traced | None = None,
) -> Traced:
    """Traces `fn` of one row of each operand. Sizes that differ from `previous` become dynamic."""
    graph = Graph(next(o.tensor.device for o in operands if o.partition is not None))
    for tensor, partition, per_row in operands:
        shape: list[Size] = list(map(int, tensor.shape[per_row or partition is not None :]))
        if partition is not None:
            shape.insert(0, sizes.length(partition))
        graph.add_argument(tensor.dtype, shape, partition, per_row)
    own = list(graph.arguments.values())

    device = graph.device.type
    casts = device != "meta" and torch.is_autocast_enabled(device)
    autocast_dtype = torch.get_autocast_dtype(device) if casts else None
    has_transform = torch._C._are_functorch_transforms_active()
    caller = users_line()

    def run() -> Traced:
        CURRENT.set(graph)
        CALLER.set(caller)
        _set_up_thread(device, autocast_dtype)
        ops = OpTracer()
        rows = list(map(RowTensor.of_argument, own))
        # The Python dispatcher has expansions, such as that of `matmul`, for symbolic sizes.
        with enable_python_dispatcher(), ops, CallTracer(ops, has_transform):
            results = fn(*rows)
        if not results:
            raise refusal("the body of a map_rows must return a tensor")
        builder = ModuleBuilder(graph, offset_dtypes, with_totals)
        for result in map(ops.adopt, results):
            builder.add_result(result.contents.read(), result.line)
        history = previous._history if previous else {}
        return _describe(graph, builder, own, len(offset_dtypes), ops.captured, history)

    # PyTorch keeps its modes and transforms for each thread, so a new one starts with none.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, run).result()


def _set_up_thread(device: str, autocast_dtype: torch.dtype | None) -> None:
    if autocast_dtype:
        torch.set_autocast_enabled(device, True)
        torch.set_autocast_dtype(device, autocast_dtype)
    torch.set_autocast_cache_enabled(False)
    # A backward inside the body must stay in this thread, and cannot rebuild views from strides.
    torch.autograd.set_multithreading_enabled(False)
    torch.autograd.grad_mode._force_original_view_tracking(True)


def _describe(
    graph: Graph,
    builder: ModuleBuilder,
    operands: Sequence[Argument],
    num_partitions: int,
    captured: Sequence[tuple[torch.Tensor, Argument]],
    history: slots.History,
) -> Traced:
    order = [
        *operands,
        *(a for _, a in captured),
        *(lookup.entries for lookup in graph.sparse_lookups),
    ]
    places = {a: i + num_partitions * (i >= len(operands)) for i, a in enumerate(order)}
    module = builder.build(order, len(operands), history)

    adapters: list[tuple[int, Callable[[torch.Tensor], torch.Tensor]]] = []
    for argument, place in places.items():
        if argument in graph.sparse_tables:
            adapters.append((place, sparse.SparseGradient.apply))
        elif argument.dtype is torch.uint8:
            adapters.append((place, partial(torch.Tensor.view, dtype=torch.int8)))
        elif argument.is_shared and module.used.isdisjoint((argument.name, argument.table_name)):
            # As in a loop, it gets no gradient rather than one of zeros.
            adapters.append((place, torch.detach))
    return Traced(
        module.text,
        tuple(tensor for tensor, _ in captured),
        tuple(module.partitions),
        module.num_totals,
        tuple(module.numbers),
        SEED in module.used,
        tuple(
            _Lookup(places[table], places[ids], ids.partition, pad)
            for _, table, ids, pad in graph.sparse_lookups
        ),
        tuple(adapters),
        history,
    )
