# RUN: %python %s
"""Programs at each limit of docs/limits.md work, and those past it are refused."""

import unittest

import numpy as np
from harness import ExecutionTest, Refusal, call

IDENTITY = "func.func @f(%x: f32) -> f32 { return %x : f32 }"
QUICKLY = ["--optimize=false"]


def of_rank(rank):
    return f"""
    !V = tensor<?x{"1x" * (rank - 2)}2xf32>
    func.func @f(%x: !V, %o: tensor<?xi64>) -> !V {{
      %rows = jagged.partition %x by %o : !V, tensor<?xi64>
      %y = jagged.reduce sum %x over %rows : !V -> !V
      return %y : !V
    }}"""


def with_regions(depth, name="f", innermost="arith.addf %x, %x : f32"):
    body = f"%r{depth} = {innermost}"
    for level in reversed(range(depth)):
        body = f"""%r{level} = scf.if %c -> f32 {{
          {body}
          scf.yield %r{level + 1} : f32
        }} else {{ scf.yield %x : f32 }}"""
    return f"func.func @{name}(%c: i1, %x: f32) -> f32 {{ {body} return %r0 : f32 }}"


def with_calls(depth, times=1):
    text = IDENTITY.replace("@f", "private @f0")
    for level in range(1, depth + 1):
        calls = " ".join(
            f"%{i + 1} = call @f{level - 1}(%{i}) : (f32) -> f32" for i in range(times)
        )
        name = "@f" if level == depth else f"private @f{level}"
        text += f"\nfunc.func {name}(%0: f32) -> f32 {{ {calls} return %{times} : f32 }}"
    return text


def with_arguments(count):
    arguments = ", ".join(f"%{i}: f32" for i in range(count))
    return f"func.func @f({arguments}) -> f32 {{ return %{count - 1} : f32 }}"


def with_results(count):
    types = ", ".join(["f32"] * count)
    return f"func.func @f(%x: f32) -> ({types}) {{ return {', '.join(['%x'] * count)} : {types} }}"


def with_brackets(depth):
    attribute = "[" * (depth - 1) + "]" * (depth - 1)
    return f"""// {"(" * 300}
    func.func @f(%x: f32) -> f32 attributes {{a = "\\"{"[" * 300}", b = {attribute}}} {{
      return %x : f32
    }}"""


def with_attribute(attribute, aliases=""):
    return f"{aliases}\nfunc.func @f(%x: f32) -> f32 attributes {{a = {attribute}}} {{ return %x : f32 }}"


def with_aliases(depth, sigil, first, wrap):
    """The function's attribute dictionary is the outermost of the brackets."""
    names = [f"{sigil}a{level}" for level in range(depth)]
    values = [first, *map(wrap.format, names)]
    return with_attribute(names[-1], " ".join(map("{} = {}".format, names, values)))


def with_operators(count, term):
    expression = "-" * count + "i" if term == "-" else "i" + term * count
    return with_attribute(f"affine_map<(i)[n] -> ({expression}, {expression})>")


def concatenating(count):
    names, types = [f"%{i}" for i in range(count)], ["tensor<1xf32>"] * count
    return f"""
    func.func @f({", ".join(f"{name}: tensor<1xf32>" for name in names)}) -> tensor<{count}xf32> {{
      %y = tensor.concat dim(0) {", ".join(names)} : ({", ".join(types)}) -> tensor<{count}xf32>
      return %y : tensor<{count}xf32>
    }}"""


class LimitsTest(ExecutionTest):
    def assert_refused(self, ir, message):
        for command in (["jagged-run", "-"], ["jagged-opt", "--jagged-to-cpu=entry=f"]):
            with self.assertRaisesRegex(Refusal, f"error: .*expected at most {message}"):
                call(*command, stdin=ir)

    def test_rank(self):
        x = np.arange(4, dtype=np.float32).reshape(2, *[1] * 62, 2)
        for values in (x, x.tolist()):
            self.check(of_rank(64), [values, [0, 2]], [x.sum(0, keepdims=True)], flags=QUICKLY)
        self.assert_refused(of_rank(65), "64 axes in a tensor, but got 65")

    def test_a_literal_is_no_deeper_than_its_argument(self):
        with self.assertRaisesRegex(Refusal, "expected a literal of rank 0"):
            call("jagged-run", "-", f"--input={'[' * 100_000}", stdin=IDENTITY)

    def test_regions(self):
        self.check(with_regions(128), [True, 3], [6], flags=QUICKLY)
        self.assert_refused(with_regions(129), "128 nested regions, but got 129")
        caller = with_regions(64, innermost="func.call @g(%c, %x) : (i1, f32) -> f32")
        for ir in (caller + with_regions(65, "g"), with_regions(65, "g") + caller):
            self.assert_refused(ir, "128 nested regions, but got 129")

    def assert_read(self, ir):
        self.assertEqual(call("jagged-run", "-", "--input=3", stdin=ir), "f32 = 3\n")

    def test_aliases(self):
        for kind in (("#", "1", "[{}]"), ("!", "f32", "tuple<{}>")):
            self.assert_read(with_aliases(2048, *kind))
            for depth in (2049, 100_000):
                self.assert_refused(with_aliases(depth, *kind), "2048 nested brackets through")

    def test_the_locations_of_the_deepest_calls_are_read_back(self):
        ir = with_calls(256).replace("return %x", "%y = math.absf %x : f32 return %y")
        printed = call("jagged-opt", "--inline", "--mlir-print-debuginfo", stdin=ir)
        self.assertGreaterEqual(printed.count("callsite"), 256)
        self.assert_read(printed)

    def test_using_an_alias_makes_it_no_deeper(self):
        self.assert_read(with_attribute(f"[{', '.join(['#a'] * 5000)}]", "#a = [-1]"))

    def test_operators(self):
        for term in ("-", " + n", " * n", " mod n", " floordiv n", " ceildiv n"):
            self.assert_read(with_operators(1024, term))
            for count in (1025, 300_000):
                self.assert_refused(with_operators(count, term), "1024 operators in an expression")

    def test_brackets(self):
        self.assert_read(with_brackets(256))
        for depth in (257, 100_000):
            self.assert_refused(with_brackets(depth), "256 nested brackets, but line 2 has more")

    def test_calls(self):
        self.check(with_calls(256), [3], [3], flags=QUICKLY)
        self.assert_refused(with_calls(257), "256 nested calls, but got 257")

    def test_ops_after_inlining(self):
        self.assert_refused(with_calls(60, times=2), "1000000 ops in a function and its calls")

    def test_arguments_and_results(self):
        self.check(with_arguments(4096), range(4096), [4095], flags=QUICKLY)
        self.assert_refused(with_arguments(4097), "4096 arguments, but got 4097")
        self.assert_refused(with_results(4097), "4096 results, but got 4097")

    def test_the_parameters_of_a_gpu_kernel(self):
        with self.assertRaisesRegex(Refusal, "at most 4096 bytes of parameters for a GPU kernel"):
            call("jagged-run", "-", "--emit=llvm", "--target=cuda", stdin=concatenating(512))

    def test_memory(self):
        ir = """
        func.func @f(%n: index, %x: f32) -> tensor<?xf32> {
          %y = tensor.splat %x[%n] : tensor<?xf32>
          return %y : tensor<?xf32>
        }"""
        self.check_error(ir, [2**58, 0], "out of memory|could not provide")

    def test_names(self):
        self.check(IDENTITY.replace("@f", f"@{'f' * 1024}"), [3], [3], entry="f" * 1024)
        for name, message in [("f" * 1025, "at most 1024 bytes"), (r'"a\00b"', "no NUL byte")]:
            with self.assertRaisesRegex(Refusal, message):
                call("jagged-run", "-", stdin=IDENTITY.replace("@f", f"@{name}"))


if __name__ == "__main__":
    unittest.main()
