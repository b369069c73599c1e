"""Has ptxas assemble kernels, each distinct one once.

With JAGGED_TEST_PTXAS, every execution test assembles its programs. The variable names a folder,
which all processes share, with an empty file for each kernel that has passed.
"""

import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

RECORDS = os.environ.get("JAGGED_TEST_PTXAS")
passed: set[str] = set()


@functools.cache
def get_version() -> str:
    return subprocess.check_output(["ptxas", "--version"], text=True)


def identify(name: str, code: str, chip: str) -> str:
    """The same for kernels that differ only in their names and their places in a module."""
    code = re.sub(r"\s*//.*|(?<=\$L__BB)\d+", "", code.replace(name, ""))
    return hashlib.sha256(f"{get_version()}{chip}{code}".encode()).hexdigest()


def has_passed(key: str) -> bool:
    return key in passed or bool(RECORDS and Path(RECORDS, key).exists())


def check_shared_registers(name: str, code: str, report: str) -> None:
    """`setmaxnreg` hangs a block that starts with fewer registers than its warpgroups ask for."""
    if counts := dict(re.findall(r"setmaxnreg\.(inc|dec)\S*\s+(\d+)", code)):
        groups = int(re.findall(r"\.maxntid (\d+)", code)[0]) // 128
        used = int(re.findall(rf"'{name}'.*?Used (\d+) registers", report, re.DOTALL)[0])
        wanted = (groups - 1) * int(counts["inc"]) + int(counts["dec"])
        assert wanted <= groups * used, f"{name} starts with only {used} registers"


def check(ptx: str, chip: str) -> None:
    """Fails on an error, a spill or a serialised wgmma."""
    kernels = re.findall(r"\.entry (\w+)(.*?)^}$", ptx, re.DOTALL | re.MULTILINE)
    assert len(kernels) == ptx.count(".entry "), "cannot tell the kernels apart"
    names = {identify(name, code, chip): name for name, code in kernels}
    new = {key: name for key, name in names.items() if not has_passed(key)}
    if not new:
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text(ptx)
        options = ["-v", f"--gpu-name={chip}", f"--entry={','.join(new.values())}"]
        command = ["ptxas", *options, "kernels.ptx"]
        done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
    is_slow = re.search(r"\b[1-9]\d* bytes spill|\(C75\d\d\)", done.stderr)
    assert not done.returncode and not is_slow, f"for {chip}:\n{done.stderr}"
    for name, code in kernels:
        if name in new.values():
            check_shared_registers(name, code, done.stderr)
    passed.update(new)
    if RECORDS:
        Path(RECORDS).mkdir(parents=True, exist_ok=True)
        for key in new:
            Path(RECORDS, key).touch()
