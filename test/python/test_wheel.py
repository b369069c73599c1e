"""The wheel of `make wheel`, installed in fresh environments outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.release

ROOT = Path(__file__).resolve().parents[2]
NEWER_TORCH = "torch==2.16.0"


def find_newest_python():
    """Among pyenv's versions and those on PATH, if it is newer than this one."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for minor in range(20, sys.version_info.minor, -1):
        folders = [*map(str, pyenv.glob(f"versions/3.{minor}.*/bin")), *os.get_exec_path()]
        if python := shutil.which(f"python3.{minor}", path=os.pathsep.join(folders)):
            return python
    pytest.skip("needs a newer Python")


class Environment:
    def __init__(self, python, folder, *packages):
        self.folder = folder
        subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
        (wheel,) = (ROOT / "dist").glob("jagged_mlir-*-cp311-abi3-*.whl")
        self.run("python", "-m", "pip", "install", "--quiet", "--no-compile", wheel, *packages)
        self.package = Path(self.run("python", "-c", "import jagged; print(*jagged.__path__)"))

    def run(self, *command):
        variables = {**os.environ, "PATH": f"{self.folder}/venv/bin:/usr/bin:/bin"}
        variables.pop("PYTHONPATH", None)
        done = subprocess.run(
            command, cwd=self.folder, env=variables, input="", capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


@pytest.fixture(
    scope="module", params=[lambda: sys.executable, find_newest_python], ids=["this", "newest"]
)
def bare(request, tmp_path_factory):
    return Environment(request.param(), tmp_path_factory.mktemp("with space"))


def test_the_documented_example_runs_without_pytorch(bare):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S)[1]
    assert bare.run("python", "-c", example) == "[0.5 0.5 1. ]"
    assert (bare.package / "py.typed").exists() and (bare.package / "_native.pyi").exists()


def test_it_holds_the_licences_that_its_notice_lists(bare):
    (notice,) = bare.package.parent.glob("jagged_mlir-*.dist-info/licenses/NOTICE")
    texts = " ".join(file.read_text() for file in bare.package.glob("share/doc/Jagged/*.txt"))
    for name in ("LLVM Exceptions", "Wenzel Jakob", "Mark Adler", "Yann Collet", "TERMS AND COND"):
        assert name.lower() in texts.lower()
    assert "libdevice" in notice.read_text()


def test_it_needs_only_the_systems_libraries(bare):
    binaries = [bare.package / "_native.abi3.so", *bare.package.glob("bin/*")]
    needed = set(re.findall(r"lib(\S+?)\.so\S* =>", bare.run("ldd", *binaries)))
    assert needed <= {"c", "m", "gcc_s", "stdc++", "jagged_compiler"}


def test_tools(bare):
    softmax = ROOT / "examples/softmax.mlir"
    assert "@f_vjp" in bare.run("jagged-opt", softmax, "--jagged-vjp=func=f")
    inputs = ["--input=[0, 0, 5]", "--input=[0, 2, 2, 3]"]
    for target in ("--target=cpu", "--target=cuda-sim"):
        assert bare.run("jagged-run", softmax, target, *inputs) == "3xf32 = [0.5, 0.5, 1]"
    assert ".entry" in bare.run("jagged-run", softmax, "--emit=ptx")
    assert "--lit-test" in bare.run("jagged-lsp-server", "--help")


def test_a_compiled_library_loads_with_the_wheels_runtime(bare):
    bare.run(
        "jagged-compile",
        ROOT / "examples/softmax.mlir",
        "--entry=f",
        "--target=cpu",
        "-o",
        "libf.so",
    )
    (header,) = bare.folder.glob("*.h")
    (bare.folder / "main.c").write_text(f"""
    #include "{header.name}"
    int main(void) {{
      jagged_device_t *cpu;
      jagged_function_t *f;
      return jagged_device_create_cpu(&cpu) || jagged_function_load(cpu, &jagged_entry_f, &f);
    }}""")
    lib = bare.package / "lib"
    runtime = [f"-I{bare.package}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-ljagged_runtime"]
    bare.run("cc", "main.c", "libf.so", "-Wl,-rpath,$ORIGIN", *runtime)
    bare.run("./a.out")


def test_the_python_tests_pass_with_a_newer_pytorch(tmp_path):
    pinned = (ROOT / "scripts/requirements-torch.txt").read_text()
    others = re.findall(r"^(?!torch==)\w\S+", pinned, re.M)
    newer = Environment(sys.executable, tmp_path, NEWER_TORCH, "pytest", *others)
    without_build = "--override-ini=pythonpath=examples"
    newer.run("python", "-m", "pytest", "-q", without_build, ROOT / "test/python")
    shutil.rmtree(tmp_path)
