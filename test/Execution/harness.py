"""Runs IR on every target, with `jagged-opt` and `jagged-run` found on PATH.

Test IR writes `!I` for the type of offsets and `!T` for that of values:

    class SumTest(ExecutionTest):
        def test_sum(self):
            for rows in layouts([2, 0, 1]):
                x = rows.pack([[1, 2], [], [4]])
                self.check(SUM, [x, rows.offsets], [[3, 0, 4]], I=rows.type)

JAGGED_TEST_TARGETS, such as "interp,cpu", overrides the list of targets. To
locate a fault it also takes "decomposed" and "fused", the interpreter after those
passes, and "cpu-unfused" or "cuda-sim-unfused". "cpu-128" and "cpu-512" run the
schedules for SSE and AVX-512 on any CPU.

JAGGED_TEST_PTXAS has ptxas assemble each program that runs on a GPU target: see assembler.py.
JAGGED_TEST_SANITIZER, such as "memcheck", runs the GPU under that tool of compute-sanitizer.
"""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
import unittest
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import assembler
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]

ROOT = Path(__file__).resolve().parents[2]
CHIPS = ("sm_80", "sm_90a")
CODE_FLAGS = ("--allow-tf32", "--fuse=false")
FLOATS = ("f16", "bf16", "f32", "f64")
INTEGERS = ("i8", "i16", "i32", "i64")
# NumPy has no bf16, so those values travel as f32.
DTYPES = {
    "i1": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "float32",
    "f32": "float32",
    "f64": "float64",
}
# Two units in the last place for 16 bits; for more, room for long sums.
TOLERANCES = {"f16": 2**-9, "bf16": 2**-6, "f32": 2e-5, "f64": 1e-12}

generator = np.random.default_rng(0)


def has_gpu() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1").cuInit(0) == 0)
    except OSError:
        return False


def find_chips(target: str) -> tuple[str, ...]:
    """The chips whose code `target` runs: both on the simulator and on Hopper."""
    major = ctypes.c_int(9)
    if target == "cuda" and has_gpu():
        compute_capability_major = 75
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuDeviceGetAttribute(ctypes.byref(major), compute_capability_major, 0)
    return CHIPS if major.value == 9 else CHIPS[:1]


def find_targets() -> list[str]:
    if chosen := os.environ.get("JAGGED_TEST_TARGETS"):
        return chosen.split(",")
    return ["interp", "cpu", "cuda-sim"] + ["cuda"] * has_gpu()


TARGETS = find_targets()
UNFUSED_TARGETS = [f"{name}-unfused" for name in TARGETS if name in ("cpu", "cuda", "cuda-sim")]


class Refusal(Exception):
    """A tool printed an error and exited with 1. A crash is not a refusal."""


def call(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode == 1 and "error" in done.stderr:
        raise Refusal(done.stderr)
    if done.returncode != 0:
        raise AssertionError(
            f"{command[0]} ended with {done.returncode}:\n{done.stderr}{done.stdout}"
        )
    return done.stdout


def specialize(ir: str, **aliases: str) -> str:
    """Defines type aliases. `!I` is i64 and `!T` f32, unless `ir` says otherwise."""
    for name, value in ({"I": "i64", "T": "f32"} | aliases).items():
        definition = re.compile(rf"^!{name} = .*$", re.MULTILINE)
        if not definition.search(ir):
            ir = f"!{name} = {value}\n{ir}"
        elif name in aliases:
            ir = definition.sub(f"!{name} = {value}", ir)
    return ir


@functools.cache
def transform(ir: str, *passes: str, **aliases: str) -> str:
    """Gives `ir` after `jagged-opt` has run `passes`."""
    return call("jagged-opt", *passes, stdin=specialize(ir, **aliases))


@functools.cache
def count_results(ir: str, entry: str) -> int:
    name = re.escape(entry)
    match = re.search(
        rf"func\.func (?:private )?@{name}\(.*?\)(?: -> (.*))? {{$", transform(ir), re.M
    )
    assert match, f"no function @{entry}"
    return match[1].count(",") + 1 if match[1] else 0


@functools.cache
def assemble(ir: str, entry: str, chips: Sequence[str] = CHIPS, *flags: str) -> None:
    """Has ptxas assemble the kernels, and fails on a spill or a serialised wgmma."""
    ptx = ""
    for chip in chips:
        # Only kernels on the tensor cores differ between chips.
        if not ptx or "mma.sync" in ptx:
            options = (f"--entry={entry}", "--emit=ptx", f"--chip={chip}", *flags)
            ptx = call("jagged-run", "-", *options, stdin=ir)
        assembler.check(ptx, chip)


def vjp(ir: str, entry: str = "f", **aliases: str) -> str:
    """Adds `@<entry>_vjp`, with gradients for all float arguments."""
    return transform(ir, f"--jagged-vjp=func={entry}", **aliases)


def get_runner(target: str) -> list[str]:
    tool = os.environ.get("JAGGED_TEST_SANITIZER")
    if target != "cuda" or not tool:
        return ["jagged-run", "--check-memory"]
    # Guard bytes would hide a small overrun, and a refused input never reaches the GPU.
    options = ["--tool", tool, "--error-exitcode", "99", "--require-cuda-init", "no"]
    return ["compute-sanitizer", *options, "--report-api-errors", "no", "jagged-run"]


def run(
    ir: str,
    arguments: Sequence[ArrayLike],
    *,
    entry: str = "f",
    target: str = "interp",
    flags: Sequence[str] = (),
    **aliases: str,
) -> list[Array]:
    """Calls `@entry` with fresh memory poisoned and guarded.

    Arrays are passed as files, and lists and numbers as literals.
    """
    ir = specialize(ir, **aliases)
    if target == "decomposed":
        ir, target = transform(ir, "--jagged-decompose"), "interp"
    elif target == "fused":
        passes = ("--jagged-insert-checks", "--jagged-decompose", "--jagged-fuse")
        ir, target = transform(ir, *passes), "interp"
    elif target in ("cpu-128", "cpu-512"):
        target, flags = "cpu", [*flags, f"--vector-bits={target.removeprefix('cpu-')}"]
    elif target.endswith("-unfused"):
        target, flags = target.removesuffix("-unfused"), [*flags, "--fuse=false"]
    with tempfile.TemporaryDirectory() as folder:
        command = [f"--entry={entry}", f"--target={target}", *flags]
        for number, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                np.save(path := Path(folder, f"input{number}.npy"), argument)
                command.append(f"--input={path}")
            else:
                command.append(f"--input={argument!s}")
        outputs = [Path(folder, f"output{n}.npy") for n in range(count_results(ir, entry))]
        command += [f"--output={path}" for path in outputs]
        call(*get_runner(target), "-", *command, stdin=ir)
        if target.startswith("cuda") and assembler.RECORDS:
            assemble(ir, entry, CHIPS, *(flag for flag in flags if flag in CODE_FLAGS))
        return [np.load(path) for path in outputs]


def random(shape: Sequence[int], type: str = "f32") -> Array:
    """Values that `type` holds exactly. Integers span their whole range."""
    dtype = np.dtype(DTYPES[type])
    if type == "i1":
        return np.asarray(generator.random(shape) < 0.5)
    if type in INTEGERS:
        return np.asarray(
            generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        )
    values = np.asarray(generator.standard_normal(shape), dtype)
    if type == "bf16":
        values.view(np.uint32)[...] &= 0xFFFF0000
    return values


class Rows:
    """A partition with `before` slots of slack ahead of its rows and `after` behind."""

    def __init__(self, lengths: ArrayLike, type: str = "i64", before: int = 0, after: int = 0):
        self.type = type
        self.lengths = np.asarray(lengths, DTYPES[type])
        self.offsets = np.cumsum([before, *self.lengths], dtype=DTYPES[type])
        self.count = len(self.lengths)
        self.extent = int(self.offsets[-1]) + after
        self.live = slice(before, int(self.offsets[-1]))

    def fill_slack(self, values: Array) -> Array:
        """Puts what no result may show in the slack of `values`."""
        poison = np.nan if values.dtype.kind == "f" else 99
        values[: self.live.start] = values[self.live.stop :] = poison
        return values

    def random(self, *dense: int, type: str = "f32") -> Array:
        """An input over these rows."""
        return self.fill_slack(random((self.extent, *dense), type))

    def pack(self, rows: Sequence[ArrayLike], *dense: int, type: str = "f32") -> Array:
        """An input that holds `rows`."""
        return self.fill_slack(self.join(rows, *dense, type=type))

    def join(self, rows: Sequence[ArrayLike], *dense: int, type: str = "f64") -> Array:
        """A result that holds `rows`, with 0 in slack and after a row that is short."""
        values = np.zeros((self.extent, *dense), DTYPES[type])
        for start, row in zip(self.offsets[:-1], map(np.asarray, rows), strict=True):
            values[start : start + len(row)] = row.reshape(len(row), *dense)
        return values

    def split(self, values: Array, cap: int | None = None) -> list[Array]:
        """The rows of `values` up to `cap`, with floats widened to f64."""
        wide = values.astype(np.float64) if values.dtype.kind == "f" else values
        return [
            wide[start:end][:cap]
            for start, end in zip(self.offsets, self.offsets[1:], strict=False)
        ]


def layouts(lengths: ArrayLike) -> Iterator[Rows]:
    """Tight i64 offsets, then i32 offsets with slack at both ends."""
    yield Rows(lengths)
    yield Rows(lengths, "i32", before=3, after=2)


def assert_close(actual: Array, expected: ArrayLike, tolerance: float, name: str = "") -> None:
    """Allows `tolerance` times an element's size plus the typical element's."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, f"{name} has shape {actual.shape}, not {expected.shape}"
    if actual.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    finite = np.abs(expected[np.isfinite(expected)], dtype=np.float64)
    typical = finite.mean() if finite.size else 0.0
    np.testing.assert_allclose(
        actual.astype(np.float64), expected, tolerance, tolerance * typical, err_msg=name
    )


class ExecutionTest(unittest.TestCase):
    targets = tuple(TARGETS)

    def check(
        self,
        ir: str,
        arguments: Sequence[ArrayLike],
        expected: Sequence[ArrayLike] | None = None,
        *,
        entry: str = "f",
        tolerance: float | None = None,
        flags: Sequence[str] = (),
        unfused: bool = False,
        **aliases: str,
    ) -> None:
        """Compares every target with `expected`, by default the interpreter's results.

        The default tolerance is that of `!T`. With `unfused`, each compiled
        target also runs without fusion.
        """
        targets = [*self.targets, *UNFUSED_TARGETS * unfused]
        ir = specialize(ir, **aliases)
        if tolerance is None:
            tolerance = TOLERANCES.get(aliases.get("T", "f32"), 0)
        if expected is None:
            expected = run(ir, arguments, entry=entry)
            targets = [target for target in targets if target != "interp"]
        for target in targets:
            with self.subTest(target=target, entry=entry, **aliases):
                results = run(ir, arguments, entry=entry, target=target, flags=flags)
                for number, (result, wanted) in enumerate(zip(results, expected, strict=True)):
                    assert_close(result, wanted, tolerance, f"result {number}")

    def check_error(
        self,
        ir: str,
        arguments: Sequence[ArrayLike],
        *patterns: str,
        entry: str = "f",
        **aliases: str,
    ) -> None:
        """Expects every target to give one error that matches all `patterns`."""
        ir = specialize(ir, **aliases)
        for target in self.targets:
            with self.subTest(target=target, entry=entry, patterns=patterns, **aliases):
                with self.assertRaises(Refusal) as caught:
                    run(ir, arguments, entry=entry, target=target)
                printed = str(caught.exception)
                messages = re.findall(r"error: (.*)", printed)
                self.assertEqual(len(messages), 1, printed)
                for pattern in patterns:
                    self.assertRegex(messages[0], pattern)
