#!/usr/bin/env python3
"""Runs Jagged's tests and benchmark with nothing but Python and the CUDA driver.

  run.py                      all tests, then the benchmark
  run.py tests [OPTION...]    the execution tests, with unittest's options such as -k softmax
  run.py sanitize [OPTION...] the same under compute-sanitizer's memcheck and racecheck
  run.py pytest [OPTION...]   the Python package's tests, with pytest's options
  run.py bench [OPTION...]    the benchmark beside the peers, with its options
  run.py bench-ir [OPTION...] the benchmark of IR programs
  run.py exec COMMAND...      any command, with the tools on PATH and the package on PYTHONPATH

`pytest` and `bench` also need PyTorch. The execution tests run on the GPU, unless
JAGGED_TEST_TARGETS names other targets. Where compute-sanitizer is on PATH, plain `run.py`
ends with `sanitize`.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder)
        tests = [sys.executable, "-m", "unittest", "discover", "-s", f"{files}/test/Execution"]
        pytest = [sys.executable, "-m", "pytest", "-q", f"{files}/test/python"]
        bench = [sys.executable, f"{files}/benchmarks/bench.py"]
        bench_ir = [sys.executable, f"{files}/benchmarks/bench_ir.py"]
        tools = ("memcheck", "racecheck")
        sanitized = [["env", f"JAGGED_TEST_SANITIZER={tool}", *tests] for tool in tools]
        has_sanitizer = shutil.which("compute-sanitizer") is not None
        match arguments:
            case []:
                commands = [tests, pytest, [*bench_ir, "--target=cuda"], [*bench, "--target=cuda"]]
                commands += sanitized * has_sanitizer
            case ["sanitize", *options]:
                if not has_sanitizer:
                    sys.exit("error: expected the CUDA Toolkit's compute-sanitizer on PATH")
                commands = [command + options for command in sanitized]
            case ["tests", *options]:
                commands = [tests + options]
            case ["pytest", *options]:
                commands = [pytest + options]
            case ["bench", *options]:
                commands = [bench + options]
            case ["bench-ir", *options]:
                commands = [bench_ir + options]
            case ["exec", program, *options]:
                commands = [[program, *options]]
            case _:
                sys.exit(__doc__)

        with tarfile.open(Path(__file__).with_name("files.tar.xz")) as archive:
            archive.extractall(files)
        environment = {"JAGGED_TEST_TARGETS": "cuda", **os.environ}
        environment["PATH"] = os.pathsep.join([f"{files}/packages/jagged/bin", *os.get_exec_path()])
        environment["PYTHONPATH"] = str(files / "packages")
        failures = [subprocess.call(command, env=environment) != 0 for command in commands]
        return any(failures)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
