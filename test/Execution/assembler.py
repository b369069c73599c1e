"""Has ptxas assemble kernels, each distinct one once.

JAGGED_TEST_PTXAS names a folder, which all tests share, with an empty file for each kernel that
has passed. lit sets it; an empty value leaves out all but the tests that ask for ptxas themselves.
"""

import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

RECORDS = os.environ.get("JAGGED_TEST_PTXAS")


@functools.cache
def get_version() -> str:
    return subprocess.check_output(["ptxas", "--version"], text=True)


def identify(name: str, code: str, chip: str) -> str:
    """The same for kernels that differ only in their names and their places in a module."""
    code = re.sub(r"\s*//.*|(?<=\$L__BB)\d+", "", code.replace(name, ""))
    return hashlib.sha256(f"{get_version()}{chip}{code}".encode()).hexdigest()


def check(ptx: str, chip: str) -> None:
    """Fails on an error, a spill or a serialised wgmma."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(RECORDS or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        kernels = re.findall(r"\.entry (\w+)(.*?)^}$", ptx, re.DOTALL | re.MULTILINE)
        assert len(kernels) == ptx.count(".entry "), "cannot tell the kernels apart"
        records = {folder / identify(name, code, chip): name for name, code in kernels}
        names = [name for record, name in records.items() if not record.exists()]
        if not names:
            return
        (source := Path(scratch, "kernels.ptx")).write_text(ptx)
        command = ["ptxas", "-v", f"--gpu-name={chip}", f"--entry={','.join(names)}", str(source)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=scratch)
        is_slow = re.search(r"\b[1-9]\d* bytes spill|\(C75\d\d\)", done.stderr)
        assert not done.returncode and not is_slow, f"for {chip}:\n{done.stderr}"
        for record in records:
            record.touch()
