"""Runs the fuzzers of inputs and passes on seeds from the tests: see docs/development.md."""

import argparse
import ast
import io
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from generator import generate

ROOT = Path(__file__).resolve().parents[2]
ALIASES = {"!I": "i64", "!T": "f32"}
GO_ON_AFTER_FAILURES = ["-fork=1", "-ignore_crashes=1", "-ignore_ooms=1", "-ignore_timeouts=1"]


def find_programs():
    """The cases of the lit tests, the IR in the Python tests, and a few random programs."""
    for path in sorted([*ROOT.glob("test/**/*.mlir"), *ROOT.glob("examples/**/*.mlir")]):
        for case in path.read_text().split("// -----"):
            yield re.sub(r"^\s*//.*\n", "", case, flags=re.MULTILINE)
    for path in sorted(ROOT.glob("test/Execution/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and "func.func @" in str(node.value):
                yield node.value
    for seed in range(30):
        yield generate(seed).text


def ir():
    for text in find_programs():
        missing = [name for name in ALIASES if name in text and f"{name} = " not in text]
        yield ("".join(f"{name} = {ALIASES[name]}\n" for name in missing) + text).encode()


def npy():
    types = ("?", "i1", ">i2", "u4", "i8", "u8", "f2", "f4", ">f8", "g", "c8", "i4,f4")
    for type, shape, version in itertools.product(types, [(), (0,), (2, 3)], [(1, 0), (3, 0)]):
        file = io.BytesIO()
        np.lib.format.write_array(file, np.ones(shape, type).T, version)
        yield file.getvalue()


def literal():
    for path in sorted(ROOT.glob("test/Tools/jagged-run/*.mlir")):
        for match in re.finditer(r"--input=(?:'([^']*)'|(\S+))", path.read_text()):
            text = match[1] or match[2] or ""
            rank = len(text) - len(text.lstrip("["))
            # The target reads the element type, the rank and the sizes from the end.
            for element in (0, 3, 7):
                yield text.encode() + bytes([0] * rank + [rank, element])


def descriptor():
    for text in (b"avx2,fma", b"sm_80", b"sm_90a", b"sm_100f"):
        yield (text + b"\\ ") * 5 + bytes([1] * 24)


def write_seeds(folder, *kinds):
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("seed-*"):
        old.unlink()
    for number, contents in enumerate(itertools.chain(*(kind() for kind in kinds))):
        (folder / f"seed-{number:04}").write_bytes(contents)


def fuzz_passes(options):
    folder = ROOT / "build/fuzz"
    write_seeds(folder / "seeds", ir)
    flags = [f"--mutants={options.mutants}", f"--first={options.first}", f"--failures={folder}"]
    return subprocess.call(["jagged-fuzz-passes", *flags, *sorted(folder.glob("seeds/*"))])


def is_crash_of_upstream(report):
    """Whether MLIR crashed while it read the input, and not in a parser or verifier of ours."""
    trace = report.partition("ERROR: ")[2]
    frames, found, _ = trace.partition("mlir::jagged::parseUnprotected")
    # The parsers of the ops around the one that crashed are on the stack too.
    return bool(found) and "mlir::jagged" not in frames.partition("Op::parse(")[0]


def count_own_failures(fuzzer, inputs):
    """`parseModule` turns upstream's crashes into errors, so those inputs are deleted."""
    count = 0
    for path in sorted(inputs):
        done = subprocess.run([fuzzer, "-timeout=20", path], capture_output=True, check=False)
        report = done.stderr.decode(errors="replace")
        if done.returncode == 0 or ("-crash-" in path.name and is_crash_of_upstream(report)):
            path.unlink()
        else:
            print(report)
            count += 1
    return count


def fuzz_input(name, options):
    """What libFuzzer adds to the corpus stays there for the next run."""
    build = ROOT / "build-sanitizers"
    corpus = build / "fuzz" / name
    write_seeds(corpus, *SEEDS[name])
    command = [build / "bin" / f"jagged-fuzz-{name}"]
    if name == "cache":
        command = [sys.executable, Path(__file__).parent / "targets/cache.py"]
    command += [corpus, f"-max_total_time={options.seconds}", f"-artifact_prefix={corpus}-"]
    command += ["-max_len=4096", "-timeout=20", "-print_final_stats=1", "-verbosity=0"]
    print(f"fuzzing {name}", flush=True)
    if name == "ir":
        status = subprocess.call([*command, *GO_ON_AFTER_FAILURES])
        failures = list(corpus.parent.glob("ir-*"))
        return count_own_failures(command[0], failures) if failures else status
    functions = ROOT / "examples/fbgemm_ops.mlir"
    return subprocess.call(command, env=os.environ | {"JAGGED_FUZZ_FUNCTIONS": str(functions)})


SEEDS = {
    "arguments": [],
    "cache": [],
    "descriptor": [descriptor],
    "ir": [ir],
    "literal": [literal],
    "npy": [npy],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="+", choices=[*SEEDS, "passes"])
    parser.add_argument("--seconds", type=int, default=600, help="for each kind of input")
    parser.add_argument("--mutants", type=int, default=1000, help="how many, for the passes")
    parser.add_argument("--first", type=int, default=0, help="the first mutant")
    options = parser.parse_args()
    statuses = [
        fuzz_passes(options) if name == "passes" else fuzz_input(name, options)
        for name in options.targets
    ]
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
