"""What docs/stability.md promises is still there. public_names.txt only ever gains lines.

To list today's names, run this file with `build/python` on PYTHONPATH.
"""

import inspect
import re
import subprocess
from pathlib import Path

import jagged
import jagged.torch
import pytest
import torch

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
# The other passes are steps of the pipelines.
PROMISED_CONVERSIONS = (
    "convert-jagged-to-linalg",
    "convert-linalg-to-cpu",
    "convert-linalg-to-gpu",
)


def run(*command):
    return subprocess.check_output(command, text=True)


def list_passes():
    steps = re.findall(r"^### `-(.*)`", (ROOT / "docs/reference/conversions.md").read_text(), re.M)
    internal = set(steps) - set(PROMISED_CONVERSIONS)
    text = run(BUILD / "bin/jagged-opt", "--help")
    for name, rest in re.findall(r"^ {6}--([\w-]+) .*\n((?:(?! {6}--) {4}.*\n)*)", text, re.M):
        if name.startswith(("jagged-", "convert-")) and name not in internal:
            yield f"pass {name}"
            yield from (
                f"pass {name} {option}" for option in re.findall(r" --([\w-]+)\S* +- ", rest)
            )


def list_flags():
    for tool in ("jagged-compile", "jagged-run"):
        text = run(BUILD / "bin" / tool, "--help")
        for flag, values in re.findall(r"^  (--?[\w-]+).*\n((?: {4}=.*\n)*)", text, re.M):
            yield f"flag {tool} {flag}"
            yield from (f"flag {tool} {flag}{x}" for x in re.findall(r"^ +(=\S+)", values, re.M))


def list_c_functions():
    for library in (["-D", "lib/libjagged_runtime.so"], ["lib/CAPI/libJaggedCAPI.a"]):
        symbols = run("nm", *library[:-1], BUILD / library[-1])
        yield from (f"c {name}" for name in re.findall(r" T ((?:jagged_|mlir)\w+)", symbols))


def list_headers():
    return (f"header {name}" for name in (ROOT / "cmake/PublicHeaders.txt").read_text().split())


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value):
        yield f"python {name}"
        special = ("__call__", "__getitem__", "__init__", "__iter__", "__len__")
        for member in vars(value):
            if not member.startswith("_") or member in special:
                yield from describe(f"{name}.{member}", getattr(value, member))
    elif callable(value):
        parameters = inspect.signature(value).parameters.values()
        yield f"python {name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}"
    else:
        yield f"python {name}"


def list_names():
    python = [*describe("jagged", jagged), *describe("jagged.torch", jagged.torch)]
    # Files from `torch.export` hold calls of it.
    python.append(f"torch {torch.ops.jagged.run.default._schema}")
    return sorted({*list_passes(), *list_flags(), *list_c_functions(), *list_headers(), *python})


@pytest.mark.skipif(not BUILD.exists(), reason="needs a checkout")
def test_no_promised_name_is_gone():
    promised = Path(__file__).with_name("public_names.txt").read_text().splitlines()
    assert promised and sorted(set(promised) - set(list_names())) == []


if __name__ == "__main__":
    print(*list_names(), sep="\n")
