"""Reads the code in the README and docs/, and runs or checks one block of it."""

import contextlib
import io
import math
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
_NUMBER = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")
_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.M | re.S)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def read_blocks(page):
    text = page.read_text()
    blocks = [
        Block(page, text.count("\n", 0, found.start()) + 1, found[2], found[3])
        for found in _FENCE.finditer(text)
    ]
    assert len(re.findall("```|~~~", text)) == 2 * len(blocks), f"{page} has an odd fence"
    return blocks


def read_prose(page):
    return _FENCE.sub("", page.read_text())


def read_inline_code(page):
    return re.findall(r"`([^`]+)`", read_prose(page))


def read_commands(block):
    """Each command, and what the page shows that it prints: None in an `sh` block."""
    code = re.sub(r"\s*\\\n\s*", " ", block.code)
    if block.language == "console":
        assert code.startswith("$ "), f"{block} does not start with a command"
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", code, re.M)
    lines = re.sub(r"(^|\s+)#.*", "", code).splitlines()
    return [(command, None) for line in lines if line for command in line.split(" && ")]


def agree(printed, shown):
    """Compares text exactly, and floats but for their last digits. `...` stands for any text."""
    if "..." in shown:
        return re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed, re.S)
    left, right = _NUMBER.split(printed), _NUMBER.split(shown)
    return left[::2] == right[::2] and all(
        math.isclose(float(a), float(b), abs_tol=1e-5)
        for a, b in zip(left[1::2], right[1::2], strict=True)
    )


def run_command(command, shown, folder, environment):
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{command}\nfails with\n{done.stdout[-4000:]}"
    assert shown is None or agree(done.stdout, shown), f"{command}\nprints\n{done.stdout}"


def run_python(block, names):
    """A comment `# prints TEXT` says that a line of the block's output is that text."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile("\n" * block.line + block.code, block.page, "exec"), names)
    for shown in re.findall(r"# prints (.*)", block.code):
        assert shown in output.getvalue().splitlines(), f"{block} prints\n{output.getvalue()}"


def check_excerpt(block):
    """Its first line is a comment that names a file. A line of `...` leaves out part of that."""
    found = re.match(r"(?://|#) ((?:examples|include|lib|python|test)/\S+)\n", block.code)
    assert found, f"{block} must start with a comment that names the tested file that it is from"
    rest = "".join((ROOT / found[1]).read_text().split())
    for part in re.split(r"^ *\.\.\.\n", block.code[found.end() :], flags=re.M):
        _, is_there, rest = rest.partition("".join(part.split()))
        assert is_there, f"{block}: {found[1]} does not have\n{part}"


def verify_fragments(blocks, environment):
    """Verifies each op of MLIR alone, with its operands as the arguments of a function.

    They start with a type that no op takes, and the parser says which it expected.
    """
    ops = [
        op for block in blocks for op in re.findall(r"^[%a-z].*\n(?:[ }].*\n)*", block.code, re.M)
    ]
    types, functions = {}, []
    for number, op in enumerate(ops):
        op = re.sub(r"%\w+", rf"\g<0>.{number}", re.sub(r"^ *\.\.\.\n", "", op, flags=re.M))
        defined = "".join(re.findall(r"(?:%[\w.:]+(?:, )?)+ (?:=|in )", op))
        operands = set(re.findall(r"%[\w.]+", op)) - set(re.findall(r"%[\w.]+", defined))
        functions.append((sorted(operands), op))
    while True:
        text = "// -----\n".join(
            f"func.func @f({', '.join(f'{x}: ' + types.get(x, 'none') for x in operands)}) {{\n"
            f"{op}return\n}}\n"
            for operands, op in functions
        )
        command = ["jagged-opt", "--split-input-file"]
        done = subprocess.run(command, input=text, env=environment, capture_output=True, text=True)
        expected = dict(re.findall(r"value '(\S+)' expects .*: '(.+)' vs 'none'", done.stderr))
        if not expected:
            assert done.returncode == 0, done.stderr
            return len(ops)
        types |= expected
