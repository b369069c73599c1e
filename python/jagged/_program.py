"""A function of MLIR: its signature, transforms, shapes and compiled code. Needs no PyTorch."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jagged import _native
from jagged._cache import cached, compiler_lock
from jagged._devices import Device, Function, Options
from jagged._errors import CompileError
from jagged._shapes import ShapeFunction, SizeOps

# Of serialised programs, which `torch.export` saves.
_FORMAT = 1
_compilations = 0


def compilations() -> int:
    """How many programs this process has compiled, not counting those from the disk cache."""
    return _compilations


class ValueType(NamedTuple):
    # As MLIR spells it, such as "bf16" or "index".
    dtype: str
    # None for a scalar. A dynamic size is None.
    shape: tuple[int | None, ...] | None

    @property
    def is_float(self) -> bool:
        return self.dtype in ("f16", "bf16", "f32", "f64")

    @staticmethod
    def parse(text: str) -> "ValueType":
        if match := re.fullmatch(r"tensor<((?:(?:\d+|\?)x)*)(\w+)>", text):
            sizes = match[1].split("x")[:-1]
            return ValueType(match[2], tuple(None if s == "?" else int(s) for s in sizes))
        if text.isalnum():
            return ValueType(text, None)
        raise CompileError(f"expected a function of ranked tensors and scalars, but it has {text}")


class Split(NamedTuple):
    # Gives the program's results, and then the residuals that it has to compute.
    forward: "Program"
    # Takes all residuals, and then the cotangents.
    backward: "Program"
    # The position of each residual among the arguments followed by the results of `forward`.
    residuals: tuple[int, ...]


def _join(items: Sequence[int | None]) -> str:
    if not items:
        raise ValueError("expected at least one position")
    return ",".join("none" if item is None else f"{item:d}" for item in items)


def _isolate(entry: str) -> str:
    return f"symbol-privatize{{exclude={entry}}},symbol-dce"


Binder = Callable[["Program", Device, bytes], Function]


def _bind_to_arrays(program: "Program", place: Device, code: bytes) -> Function:
    return place.load(code, program.entry)


_interned: dict[tuple[str, str], "Program"] = {}


class Program:
    """The function `entry` of a module.

    Equal programs are one object. It lives as long as the process, with all that is derived from
    it, since a CUDA graph may replay its kernels at any time.
    """

    text: str
    entry: str

    def __new__(cls, text: str, entry: str = "main") -> "Program":
        if program := _interned.get((text, entry)):
            return program
        program = super().__new__(cls)
        vars(program).update(text=text, entry=entry)
        return _interned.setdefault((text, entry), program)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Program is immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.text, self.entry)

    def __repr__(self) -> str:
        return f"<Program @{self.entry}>"

    @functools.cache
    def serialize(self) -> str:
        return f"// jagged program {_FORMAT}: {json.dumps(self.entry)}\n{self.text}"

    @staticmethod
    @functools.cache
    def deserialize(serialized: str) -> "Program":
        header, _, text = serialized.partition("\n")
        if not (match := re.fullmatch(r"// jagged program (\d+): (.*)", header)):
            raise ValueError(f"expected a serialised program, but got {header[:40]!r}")
        if int(match[1]) > _FORMAT:
            raise ValueError(
                f"the program was saved in format version {match[1]}, but this build reads up to "
                f"version {_FORMAT}; use a newer Jagged"
            )
        return Program(text, json.loads(match[2]))

    def _derive(self, step: object, compute: Callable[[_native.Module], Any]) -> Any:
        """What `compute` gives for a fresh copy of the module, as JSON. `step` identifies it."""

        def produce() -> bytes:
            return json.dumps(compute(_native.Module(self.text))).encode()

        return json.loads(cached([self.text, self.entry, step], produce))

    @property
    def _option(self) -> str:
        """The entry's name, for use among a pass's options."""
        if not re.fullmatch(r"[\w.$]+", self.entry):
            raise ValueError(f"expected a function named by letters and digits: {self.entry!r}")
        return self.entry

    # Python 3.11's `cached_property` has a lock, which can deadlock with the compiler's.
    @property
    @functools.cache
    def _signature(self) -> list[tuple[ValueType, ...]]:
        signature = self._derive("signature", lambda module: module.signature(self.entry))
        return [tuple(map(ValueType.parse, types)) for types in signature]

    @property
    def arguments(self) -> tuple[ValueType, ...]:
        return self._signature[0]

    @property
    def results(self) -> tuple[ValueType, ...]:
        return self._signature[1]

    def _transform(self, name: str, options: str) -> "Program":
        entry = f"{self._option}_{name}"
        passes = f"{_isolate(self.entry)},jagged-{name}{{func={self.entry} {options}}}"

        def transform(module: _native.Module) -> str:
            module.run(f"{passes},{_isolate(entry)}")
            return module.print(locations=True)

        return Program(self._derive(passes, transform), entry)

    @functools.cache
    def keep(self, results: tuple[int, ...]) -> "Program":
        """The program with only the results at these positions."""
        if results == tuple(range(len(self.results))):
            return self

        def keep(module: _native.Module) -> str:
            module.keep_results(self.entry, results)
            module.run("cse")
            return module.print(locations=True)

        return Program(self._derive(["keep", results], keep), self.entry)

    @functools.cache
    def jvp(self, wrt: tuple[int, ...]) -> "Program":
        """(arguments..., tangents of `wrt`...) -> (results..., tangents of float results...)"""
        return self._transform("jvp", f"wrt={_join(wrt)}")

    @staticmethod
    def _vjp_options(wrt: tuple[int, ...], outputs: tuple[int, ...] | None) -> str:
        return f"wrt={_join(wrt)}" + ("" if outputs is None else f" outputs={_join(outputs)}")

    @functools.cache
    def vjp(self, wrt: tuple[int, ...], outputs: tuple[int, ...] | None = None) -> "Program":
        """(arguments..., cotangents of `outputs`...) -> (results..., gradients of `wrt`...)

        `outputs` are positions of results, by default those of all float ones.
        """
        return self._transform("vjp", self._vjp_options(wrt, outputs))

    @functools.cache
    def split_vjp(self, wrt: tuple[int, ...], outputs: tuple[int, ...] | None = None) -> Split:
        """`vjp` as two programs. No argument or result is copied to become a residual."""
        options = self._vjp_options(wrt, outputs)
        passes = f"{_isolate(self._option)},jagged-vjp{{func={self.entry} split {options}}}"
        forward, backward = f"{self.entry}_forward", f"{self.entry}_backward"

        def split(module: _native.Module) -> tuple[str, str, list[int]]:
            module.run(passes)
            other = _native.Module(module.print(locations=True))
            other.run(_isolate(backward))
            num_arguments, _, ops = module.dataflow(forward)
            returned = ops[-1][1]
            kept = list(range(len(self.results)))
            available = [*range(num_arguments), *returned[: len(kept)]]
            for position in range(len(kept), len(returned)):
                if returned[position] not in available:
                    kept.append(position)
                    available.append(returned[position])
            module.keep_results(forward, kept)
            module.run(_isolate(forward))
            residuals = [available.index(value) for value in returned[len(self.results) :]]
            return module.print(locations=True), other.print(locations=True), residuals

        forward_text, backward_text, residuals = self._derive(passes, split)
        return Split(
            Program(forward_text, forward), Program(backward_text, backward), tuple(residuals)
        )

    @functools.cache
    def vmap(self, in_axes: tuple[int | None, ...]) -> tuple["Program", tuple[int | None, ...]]:
        """The mapped program, and each result's axis: 0, or None if all slices share the result."""
        out_axes = ",".join("auto" for _ in self.results)
        mapped = self._transform("vmap", f"in-axes={_join(in_axes)} out-axes={out_axes}")
        pairs = zip(mapped.results, self.results, strict=True)
        return mapped, tuple(None if stack == one else 0 for stack, one in pairs)

    @property
    @functools.cache
    def _shape_function(self) -> ShapeFunction:
        def derive(module: _native.Module) -> object:
            module.run(f"{_isolate(self._option)},jagged-shape-functions{{func={self.entry}}}")
            return module.dataflow(f"{self.entry}_shape")

        return ShapeFunction(*self._derive("shapes", derive))

    def result_shapes(
        self, arguments: Sequence[Any], ops: SizeOps | None = None
    ) -> list[tuple[Any, ...]]:
        """Takes each tensor's shape or each scalar. A size that only the data knows is None."""
        if len(arguments) != len(self.arguments):
            raise TypeError(
                f"expected {len(self.arguments)} arguments for @{self.entry}, "
                f"but got {len(arguments)}"
            )
        integers: list[Any] = []
        for position, (kind, argument) in enumerate(zip(self.arguments, arguments, strict=True)):
            if kind.shape is None:
                integers += [] if kind.is_float else [argument]
            elif len(argument) == len(kind.shape):
                integers += argument
            else:
                raise TypeError(
                    f"expected argument {position} of @{self.entry} to have rank "
                    f"{len(kind.shape)}, but got {len(argument)}"
                )
        ranks = [len(result.shape or ()) for result in self.results]

        def message() -> str:
            general = f"the arguments of @{self.entry} have sizes that disagree: {arguments}"
            try:
                plain = [int(integer) for integer in integers]
            except (RuntimeError, TypeError):  # A symbol that stands for no known value.
                return general
            with compiler_lock:
                module = _native.Module(self.text)
                return module.find_shape_error(self.entry, plain, sum(ranks)) or general

        sizes = iter(self._shape_function(integers, ops or SizeOps(), message))
        return [tuple(itertools.islice(sizes, rank)) for rank in ranks]

    def explain(self, device: str = "cpu") -> str:
        """The IR, and the kernels that it compiles to with their schedules."""
        with compiler_lock:
            module = _native.Module(self.text)
            target = "cpu" if device == "cpu" else "cuda"
            kernels = module.run(f"jagged-explain{{entry={self._option} target={target}}}")
            return f"{module.print(locations=False)}\nKernels on {device}:\n{kernels}\n"

    def load(
        self, device: str = "cpu", allow_tf32: bool = False, bind: Binder = _bind_to_arrays
    ) -> Function:
        """Compiles the program, and gives the function that `bind` makes of its code."""
        place = Device.named(device)
        with compiler_lock:
            return self._load(place, place.options(allow_tf32), bind)

    @functools.cache
    def _compile(self, options: Options) -> bytes:
        def produce() -> bytes:
            global _compilations
            code = _native.Module(self.text).emit_object(self.entry, *options)
            _compilations += 1
            return code

        return cached([self.text, self.entry, repr(options)], produce)

    @functools.cache
    def _load(self, place: Device, options: Options, bind: Binder) -> Function:
        return bind(self, place, self._compile(options))
