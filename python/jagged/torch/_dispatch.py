"""Makes any program a PyTorch op.

`jagged::run` takes the serialised program, so a graph that holds it needs nothing else. Like a
built-in op, it has a kernel for each layer of the dispatcher. Each handles one level of one
transform, by calling the op again with a derived program, so transforms nest in any order.
`run` skips the dispatcher where that would do nothing.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction
from torch.nn import Parameter

from jagged._errors import CheckError
from jagged._program import Program, Split, ValueType
from jagged.torch._binding import bind_to_tensors
from jagged.torch._modes import inline_only
from jagged.torch._names import reword
from jagged.torch._shapes import fake_results

_Results = tuple[Tensor, ...]
_Executor = Callable[[Program, Sequence[Any]], _Results]


@inline_only
def run(program: Program, *arguments: Any, names: str = "") -> _Results:
    """Calls a program on tensors and numbers, under whatever modes and transforms are active.

    `names`, from `join_names`, are for the errors of a graph that this call is traced into.
    """
    results = _run_if_plain(program, arguments)
    return _call_op(program, arguments, names) if results is None else results


def _run_if_plain(program: Program, arguments: Sequence[Any]) -> _Results | None:
    """None if a mode, a transform or a special kind of tensor needs the dispatcher."""
    if _active_keys().raw_repr() != _DEFAULT_KEYS:
        return None
    requires_grad = False
    for argument in arguments:
        if type(argument) is Parameter:  # Reading the keys takes a microsecond.
            is_special = argument.is_meta or argument.is_neg()
        elif isinstance(argument, Tensor):
            is_special = bool(_keys_of(argument).raw_repr() & _SPECIAL_KEYS)
        else:
            continue
        if is_special:
            return None
        requires_grad = requires_grad or argument.requires_grad
    if (requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        return _differentiate(program, arguments, _execute)
    return _execute(program, arguments)


_keys_of = torch._C._dispatch_keys
_active_keys = torch._C._dispatch_tls_local_include_set


def _bits(*names: str) -> int:
    keys = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return functools.reduce(lambda a, b: a | b, keys).raw_repr()


_DEFAULT_KEYS = _bits("BackendSelect", "ADInplaceOrView")
_SPECIAL_KEYS = ~_bits(
    "CPU", "CUDA", "ADInplaceOrView", "AutogradCPU", "AutocastCPU", "AutocastCUDA"
)


def _execute(program: Program, arguments: Sequence[Any]) -> _Results:
    for argument in arguments:
        if isinstance(argument, Tensor):
            if argument.is_cpu:
                return _load(program, "cpu", False)(*arguments)
            allow_tf32 = torch.backends.cuda.matmul.fp32_precision == "tf32"
            return _load(program, argument.device, allow_tf32)(*arguments)
    raise TypeError("a program needs a tensor argument, which gives its device")


@functools.cache
def _load(
    program: Program, device: torch.device | str, allow_tf32: bool
) -> Callable[..., _Results]:
    return program.load(str(device), allow_tf32, bind_to_tensors)


# Derivatives


class _Recipe(NamedTuple):
    """How to differentiate a program in reverse with respect to some arguments, maybe none."""

    forward: Program
    split: Split | None
    wrt: tuple[int, ...]
    # The positions of the program's own float results, which come before any residual.
    outputs: tuple[int, ...]
    # The tensors to save, by position among the arguments followed by the results of `forward`.
    saved: tuple[int, ...] = ()


@functools.cache
def _recipe(program: Program, wrt: tuple[int, ...]) -> _Recipe:
    outputs = _float_results(program)
    if not wrt or not outputs:
        return _Recipe(program, None, (), outputs)
    split = program.split_vjp(wrt)
    saved = set(split.residuals)
    if _float_results(split.forward) != outputs:
        # A second derivative goes from the computed residuals back to the arguments.
        saved.update(range(len(program.arguments)))
    saved -= {i for i, argument in enumerate(program.arguments) if argument.shape is None}
    return _Recipe(split.forward, split, wrt, outputs, tuple(sorted(saved)))


def _differentiate(program: Program, arguments: Sequence[Any], execute: _Executor) -> _Results:
    """Executes a program, and records it for the current level of autograd if that is needed."""
    wrt: tuple[int, ...] = ()
    if torch.is_grad_enabled():
        wrt = tuple([i for i, a in enumerate(arguments) if getattr(a, "requires_grad", False)])
    recipe = _recipe(program, wrt)
    if not recipe.outputs or not (wrt or any(map(_has_tangent, arguments))):
        return execute(program, arguments)
    results: _Results = _Derivatives.apply(recipe, execute, *arguments)  # type: ignore[attr-defined]
    return results[: len(program.results)]


def _has_tangent(argument: Any) -> bool:
    return (
        isinstance(argument, Tensor)
        and argument.is_floating_point()
        and argument.layout is torch.strided
        and forward_ad.unpack_dual(argument, level=0).tangent is not None
    )


@functools.cache
def _float_results(program: Program) -> tuple[int, ...]:
    return tuple(i for i, result in enumerate(program.results) if result.is_float)


class _Derivatives(_SingleLevelFunction):
    """One level of autograd. Residuals are results, so that they too have derivatives."""

    @staticmethod
    def forward(ctx: Any, recipe: _Recipe, execute: _Executor, *arguments: Any) -> _Results:
        results = execute(recipe.forward, arguments)
        values = (*arguments, *results)
        ctx.set_materialize_grads(False)
        ctx.save_for_forward(*[a if isinstance(a, Tensor) else None for a in arguments])
        ctx.save_for_backward(*[values[i] for i in recipe.saved])
        ctx.recipe = recipe
        ctx.numbers = [None if isinstance(a, Tensor) else a for a in arguments]
        ctx.types = {i: (results[i].shape, results[i].dtype) for i in recipe.outputs}
        return results

    @staticmethod
    @inline_only
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        recipe: _Recipe = ctx.recipe
        assert recipe.split
        values = dict(enumerate(ctx.numbers))
        values.update(zip(recipe.saved, ctx.saved_tensors, strict=True))
        positions = range(len(ctx.numbers))
        given = {i: c for i in _float_results(recipe.forward) if (c := cotangents[i]) is not None}

        if not given:
            return None, None, *[None for _ in positions]
        if max(given) > recipe.outputs[-1]:
            vjp = _drop_primals(recipe.forward.vjp(recipe.wrt, tuple(given)), recipe.forward)
            found = run(vjp, *[values[i] for i in positions], *given.values())
        else:
            some = next(iter(given.values()))
            filled = [
                given[i] if i in given else some.new_zeros(shape, dtype=dtype)
                for i, (shape, dtype) in ctx.types.items()
            ]
            residuals = [values[i] for i in recipe.split.residuals]
            found = run(recipe.split.backward, *residuals, *filled)
        return None, None, *map(dict(zip(recipe.wrt, found, strict=True)).get, positions)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        program: Program = ctx.recipe.forward
        given = {i: tangent for i, tangent in enumerate(tangents[2:]) if tangent is not None}
        # PyTorch has turned forward mode off, but outer levels of it must see this call.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [
                number if tensor is None else forward_ad.unpack_dual(tensor, level=0).primal
                for tensor, number in zip(ctx.saved_tensors, ctx.numbers, strict=True)
            ]
            jvp = _drop_primals(program.jvp(tuple(given)), program)
            found = iter(run(jvp, *primals, *given.values()))
        return tuple(next(found) if result.is_float else None for result in program.results)


def _drop_primals(derived: Program, primal: Program) -> Program:
    return derived.keep(tuple(range(len(primal.results), len(derived.results))))


# The op and its kernels

_library = torch.library.Library("jagged", "DEF")
_library.define(
    "run(str program, Tensor[] tensors, SymInt[] ints, float[] floats, str names) -> Tensor[]",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_contiguous_strides),
)


# A residual that only carries a size. Inductor's backward cannot read one from an empty tensor, so
# the op takes the size itself, and returns a vector of that length.
_SIZE = ValueType("i1", (None, 0))


@functools.cache
def _argument_kinds(program: Program) -> tuple[int, ...]:
    """Which of the op's three lists holds each argument."""
    return tuple(
        1 if a == _SIZE else 0 if a.shape is not None else 2 if a.is_float else 1
        for a in program.arguments
    )


def _call_op(program: Program, arguments: Sequence[Any], names: str) -> _Results:
    lists: tuple[list[Any], ...] = ([], [], [])
    for kind, argument in zip(_argument_kinds(program), arguments, strict=True):
        if kind and isinstance(argument, Tensor):
            argument = argument.shape[0] if argument.dim() else argument.item()
        lists[kind].append(argument)
    results = torch.ops.jagged.run.default(program.serialize(), *lists, names)
    return tuple(
        result.new_empty(result.shape[0], 0) if kind == _SIZE else result
        for kind, result in zip(program.results, results, strict=True)
    )


def _unpack(text: str, *lists: Sequence[Any]) -> tuple[Program, list[Any]]:
    program = Program.deserialize(text)
    sources = [iter(values) for values in lists]
    arguments = [next(sources[kind]) for kind in _argument_kinds(program)]
    return program, [
        lists[0][0].new_empty(argument, 0, dtype=torch.bool) if kind == _SIZE else argument
        for kind, argument in zip(program.arguments, arguments, strict=True)
    ]


def _pack(program: Program, results: Sequence[Tensor]) -> list[Tensor]:
    return [
        result.new_zeros(result.shape[-2]) if kind == _SIZE else result
        for kind, result in zip(program.results, results, strict=True)
    ]


def _kernel(
    execute: Callable[[Program, Sequence[Any], str], _Results],
) -> Callable[..., list[Tensor]]:
    def kernel(*operands: Any) -> list[Tensor]:
        program, arguments = _unpack(*operands[:-1])
        names = operands[-1]
        try:
            return _pack(program, execute(program, arguments, names))
        except (CheckError, TypeError) as error:
            if names:
                reword(error, names)
            raise

    return kernel


@_kernel
def _compute_kernel(program: Program, arguments: Sequence[Any], _: str) -> _Results:
    return _execute(program, arguments)


@_kernel
def _fake_kernel(program: Program, arguments: Sequence[Any], _: str) -> _Results:
    return tuple(fake_results(program, arguments))


@_kernel
def _autograd_kernel(program: Program, arguments: Sequence[Any], names: str) -> _Results:
    if (results := _run_if_plain(program, arguments)) is not None:
        return results
    # A Function turns both modes off, but outer levels of torch.func need them as they were.
    reverse, forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def redispatch(program: Program, arguments: Sequence[Any]) -> _Results:
        with (
            torch.set_grad_enabled(reverse),
            forward_ad._set_fwd_grad_enabled(forward),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return _call_op(program, arguments, names)

    with enable_single_level_autograd_function():
        return _differentiate(program, arguments, redispatch)


def _vmap_kernel(
    _: Any, in_dims: Sequence[Any], *operands: Any
) -> tuple[list[Tensor], list[int | None]]:
    program, arguments = _unpack(*operands[:-1])
    axes = iter(in_dims[1])
    mapped, out_axes = program.vmap(
        tuple(None if kind else next(axes) for kind in _argument_kinds(program))
    )
    return _pack(program, _call_op(mapped, arguments, operands[-1])), [
        None if kind == _SIZE else axis
        for kind, axis in zip(program.results, out_axes, strict=True)
    ]


_library.impl("run", _compute_kernel, "CompositeExplicitAutograd")
_library.impl("run", _autograd_kernel, "Autograd")
torch.library.register_fake("jagged::run", _fake_kernel, lib=_library)
torch.library.register_vmap("jagged::run", _vmap_kernel, lib=_library)
