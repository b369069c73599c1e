# ruff: noqa: F821  (lit provides `config`)
import os
import shlex
from pathlib import Path

import lit.formats

build = Path(config.jagged_build_dir)
source = Path(__file__).parents[1]

config.name = "Jagged"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "support", "unit"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(build / "test")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, str(Path(config.ptxas).parent), os.environ["PATH"]]
)
config.substitutions.append(("%python", config.python))
config.substitutions.append(("%build", shlex.quote(str(build))))
config.substitutions.append(("%ptxas", shlex.quote(config.ptxas)))
config.substitutions.append(("%cmake", shlex.quote(config.cmake)))
config.substitutions.append(("%cxx", shlex.quote(config.cxx)))
config.substitutions.append(("%cc", shlex.quote(config.cc)))
config.substitutions.append(("%source", shlex.quote(str(source))))
config.substitutions.append(("%mlir_dir", shlex.quote(config.mlir_dir)))
if "avx512f" not in Path("/proc/cpuinfo").read_text():
    config.available_features.add("no-avx512")
for name in (
    "JAGGED_TEST_TARGETS",
    "JAGGED_TEST_PTXAS",
    "JAGGED_SIM_SEED",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
):
    if name in os.environ:
        config.environment[name] = os.environ[name]
# Appended to a C compiler's command, to build against the shared runtime.
runtime = [f"-I{source}/runtime/include", f"-L{build}/lib", f"-Wl,-rpath,{build}/lib"]
config.substitutions.append(("%runtime", shlex.join([*runtime, "-ljagged_runtime"])))
