"""The rules of docs/architecture.md that the C++ sources and the pass reference keep."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# A file includes only its own layer and earlier ones.
LAYERS = ("Dialect", "Interpreter", "Transforms", "Conversion", "Compiler", "CudaSim", "CAPI")

pytestmark = pytest.mark.skipif(not (ROOT / "lib").exists(), reason="needs a checkout")


def list_includes():
    """Each file with its folder and that of a header it includes, such as `Transforms/Utils`."""
    for base in (ROOT / "lib", ROOT / "include/JaggedDialect"):
        for path in [*base.rglob("*.h"), *base.rglob("*.cpp")]:
            for folder in re.findall(r'#include "JaggedDialect/(.+)/', path.read_text()):
                yield path, path.parent.relative_to(base), Path(folder)


def test_no_layer_includes_a_later_one():
    includes = list(list_includes())
    upward = [
        (path, used)
        for path, own, used in includes
        if LAYERS.index(used.parts[0]) > LAYERS.index(own.parts[0])
    ]
    assert includes and upward == []


def test_folders_include_each_other_in_no_cycle():
    uses = {}
    for _, own, used in list_includes():
        uses.setdefault(own, set()).update({used} - {own})
    assert list(graphlib.TopologicalSorter(uses).static_order())


def test_the_runtime_includes_no_compiler():
    sources = [*ROOT.glob("runtime/**/*.h"), *ROOT.glob("runtime/**/*.cpp")]
    foreign = re.compile(r'#include ["<](mlir|llvm|JaggedDialect)')
    assert sources and [path for path in sources if foreign.search(path.read_text())] == []


@pytest.mark.parametrize("page", ["transforms.md", "conversions.md"])
def test_each_pass_states_what_it_takes_and_leaves(page):
    _, *passes = (ROOT / "docs/reference" / page).read_text().split("### `")
    silent = [x.split("`")[0] for x in passes if "**Takes**" not in x or "**Leaves**" not in x]
    assert passes and silent == []
