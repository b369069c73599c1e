"""Every block of code in the README and docs/ runs, or is part of a file that is tested.

| A block of | Is |
|---|---|
| python | run, in one namespace for its page |
| sh, console | run, in one folder for its page; console also shows what each command prints |
| text | a figure |
| anything else | an excerpt; in the generated references, ops that must verify |
"""

import os
import re
import shutil
import sys

import manual
import pytest
from manual import ROOT

if not (ROOT / "build/bin").exists():
    pytest.skip("needs a checkout and its build", allow_module_level=True)

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# The commands that these tests do not run, and why.
NOT_RUN = {
    r"make test(-\w+)?|\.ci/run": "runs tests itself",
    r"make( wheel| gpu-bundle)?": "`make test-release` starts with it",
    r"cmake (--preset default .*|--build build)": "is what `make` runs",
    r"make (lint|format)|scripts/lint.sh --all": "`make test-release` ends with the linters",
    r"make fuzz-inputs.*": "needs the instrumented build, and takes an hour",
    r"make bench": "its times mean nothing beside other tests",
    r"pip install .*": "test_wheel.py installs the wheel in fresh environments",
    r"(\w+=\w+ )?python3 gpu-bundle/run\.py( sanitize)?": "needs a GPU",
}
# A block with one of these is left to `make test-release`.
SLOW = re.compile(r"^make |hstu\.train|gpu-bundle/|examples/embed|bin/lit |benchmarks/")
INLINE_COMMAND = re.compile(r"make( .*)?|\.ci/run|(python3?|pip|\S+\.(py|sh)) .+")


def is_run(command):
    return not any(re.fullmatch(pattern, command) for pattern in NOT_RUN)


def get_commands(block):
    is_shell = block.language in ("sh", "console")
    return [step for step in manual.read_commands(block) if is_run(step[0])] if is_shell else []


def is_slow(block):
    return any(SLOW.search(command) for command, _ in get_commands(block))


def get_blocks(page):
    """The page's blocks, and one more for each command in its prose and tables."""
    shown = {command for block in manual.read_blocks(page) for command, _ in get_commands(block)}
    inline = set(filter(INLINE_COMMAND.fullmatch, manual.read_inline_code(page))) - shown
    return manual.read_blocks(page) + [manual.Block(page, 0, "sh", code) for code in sorted(inline)]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """What the pages assume: the tools, the package, and an installed copy in $PREFIX."""
    path = [f"{ROOT}/build/bin", f"{sys.prefix}/bin", *os.get_exec_path()]
    variables = os.environ | {
        "PATH": os.pathsep.join(path),
        "PYTHONPATH": f"{ROOT}/build/python",
        "PREFIX": str(tmp_path_factory.mktemp("prefix")),
        "JAGGED_TEST_TARGETS": "cuda-sim",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    variables.pop("JAGGED_OPTIMIZE")
    manual.run_command('cmake --install build --prefix "$PREFIX"', None, ROOT, variables)
    yield variables
    shutil.rmtree(variables["PREFIX"])


@pytest.fixture
def checkout(tmp_path):
    """Looks like the checkout, but takes the files that commands write."""
    for entry in ROOT.iterdir():
        if entry.name == "examples":
            shutil.copytree(entry, tmp_path / entry.name)
        else:
            (tmp_path / entry.name).symlink_to(entry)
    return tmp_path


def follow(blocks, checkout, environment):
    names = {"__name__": "manual_example"}
    for block in blocks:
        if block.language == "python":
            manual.run_python(block, names)
        elif block.language in ("sh", "console"):
            folder = checkout
            for command, shown in get_commands(block):
                if command.startswith("cd "):
                    folder /= command.removeprefix("cd ")
                else:
                    where = ROOT if command.startswith("make ") else folder
                    manual.run_command(command, shown, where, environment)
        elif block.language != "text":
            manual.check_excerpt(block)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, checkout, environment):
    follow([block for block in get_blocks(page) if not is_slow(block)], checkout, environment)


def list_slow_blocks():
    """Once each, as several pages may name one command."""
    blocks = (block for page in PAGES for block in get_blocks(page) if is_slow(block))
    return list({tuple(get_commands(block)): block for block in blocks}.values())


@pytest.mark.release
@pytest.mark.parametrize("block", list_slow_blocks(), ids=str)
def test_slow_commands(block, checkout, environment):
    follow([block], checkout, environment)


def test_the_ops_in_the_references_verify(environment):
    blocks = [b for page in ROOT.glob("docs/reference/*.md") for b in manual.read_blocks(page)]
    # The generator puts syntax and options in blocks without a language.
    assert {block.language for block in blocks} == {"", "mlir"}
    examples = [block for block in blocks if block.language]
    assert manual.verify_fragments(examples, environment) >= len(examples)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("", "jagged-opt --help\n"),
        ("c", "int main(void);\n"),
        ("mlir", "// examples/softmax.mlir\n%y = jagged.softmax %x over %columns\n"),
        ("sh", "jagged-opt examples/absent.mlir | cat\n"),
        ("console", "$ echo 1.5\n1.6\n"),
        ("python", "print(1)  # prints 2\n"),
    ],
)
def test_a_wrong_or_untested_block_fails(language, code, checkout, environment):
    with pytest.raises(AssertionError):
        follow([manual.Block(PAGES[0], 1, language, code)], checkout, environment)


def test_links_and_paths_lead_somewhere():
    paths = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https:)([^)#]+)", manual.read_prose(page))
    ]
    folders = "benchmarks|cmake|docs|examples|include|lib|python|runtime|scripts|test|tools"
    for page in PAGES:
        codes = manual.read_inline_code(page)
        paths += [ROOT / code for code in codes if re.fullmatch(rf"({folders})/[\w./-]+", code)]
    assert [path for path in paths if not path.exists()] == []
