"""Runs lit's tests, the unit tests and the Python tests, and ends with a line that counts them."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
LIT = "/usr/lib/llvm-22/bin/lit"


def count_lit(report: Path) -> Counter[str]:
    codes = (test["code"] for test in json.loads(report.read_text())["tests"])
    skipped = ("SKIPPED", "UNSUPPORTED")
    return Counter("passed" if c == "PASS" else "failed" for c in codes if c not in skipped)


def count_pytest(report: Path) -> Counter[str]:
    tests = ({child.tag for child in test} for test in ElementTree.parse(report).iter("testcase"))
    failed = {"failure", "error"}
    return Counter("failed" if t & failed else "passed" for t in tests if "skipped" not in t)


def preload_sanitizers() -> dict[str, str]:
    """The variables with which Python can load an instrumented extension."""
    command = ["clang-22", "-print-file-name=libclang_rt.asan-x86_64.so"]
    runtime = subprocess.check_output(command, text=True).strip()
    return {
        # ASan looks for `__cxa_throw` at the start.
        "LD_PRELOAD": f"{runtime} libstdc++.so.6",
        # Python and PyTorch leave their memory to the end of the process.
        "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + " detect_leaks=0",
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sanitizers", action="store_true", help="test build-sanitizers/")
    sanitizers = parser.parse_args().sanitizers
    build = ROOT / ("build-sanitizers" if sanitizers else "build")
    environment = os.environ | {"PYTHONPATH": f"{build}/python"}
    environment["PATH"] = os.pathsep.join([f"{build}/bin", *os.get_exec_path()])
    with tempfile.TemporaryDirectory() as folder:
        lit_report, pytest_report = Path(folder, "lit.json"), Path(folder, "pytest.xml")
        lit = [LIT, "-sv", "-o", f"{lit_report}", f"{build}/test", f"{build}/test/unit"]
        pytest = ["-m", "pytest", "-q", f"--junit-xml={pytest_report}"]
        if sanitizers:
            # These link the libraries into plain programs, or look at build/.
            lit += ["--filter-out=Install/|jagged-plugin"]
            pytest += ["-k", "not test_docs and not test_public_names"]
            pytest += ["-o", "pythonpath=build-sanitizers/python examples"]
            environment |= preload_sanitizers()
        # pytest is one process, so it runs beside lit. Its output waits for lit's to end.
        with Path(folder, "pytest.log").open("w+") as log:
            python_tests = subprocess.Popen(
                [sys.executable, *pytest], cwd=ROOT, env=environment, stdout=log
            )
            statuses = [subprocess.call([sys.executable, *lit], cwd=ROOT), python_tests.wait()]
            log.seek(0)
            print(log.read(), end="")
        if not (lit_report.exists() and pytest_report.exists()):
            return 1
        counts = count_lit(lit_report) + count_pytest(pytest_report)
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return any(statuses)


if __name__ == "__main__":
    sys.exit(main())
