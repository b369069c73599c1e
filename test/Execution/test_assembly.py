# RUN: %python %s
"""ptxas takes the kernels of every schedule, with no spill and no serialised wgmma."""

import re
import shutil
import unittest

import assembler
from harness import CHIPS, ROOT, assemble, call, transform, vjp

ALIASES, *FUNCTIONS = re.split(
    r"(?m)^(?=func\.func)", (ROOT / "benchmarks" / "workloads.mlir").read_text(encoding="utf-8")
)
WORKLOADS = {re.findall(r"@(\w+)", function)[0]: function for function in FUNCTIONS}

# Its gradient sorts the indices, scans their counts and sums the rows.
LOOKUP = """
func.func @f(%table: tensor<?x128x!T>, %ids: tensor<?xi64>) -> tensor<?x128x!T> {
  %found = jagged.gather %table[%ids] : tensor<?x128x!T>, tensor<?xi64> -> tensor<?x128x!T>
  return %found : tensor<?x128x!T>
}"""


def get_workload(entry, type="bf16", width=128):
    return transform(ALIASES.replace("x128", f"x{width}") + WORKLOADS[entry], T=type)


def emit_ptx(entry, chip):
    options = (f"--entry={entry}", "--emit=ptx", f"--chip={chip}")
    return call("jagged-run", "-", *options, stdin=get_workload(entry))


@unittest.skipUnless(shutil.which("ptxas"), "needs ptxas")
class AssemblyTest(unittest.TestCase):
    def test_workloads(self):
        for entry in WORKLOADS:
            with self.subTest(entry=entry):
                if entry in ("dense_mul", "softmax", "dense_bmm"):
                    assemble(vjp(get_workload(entry), entry), f"{entry}_vjp")
                else:
                    assemble(get_workload(entry), entry)

    def test_widths(self):
        for type, width in (("bf16", 1), ("bf16", 3), ("bf16", 100), ("f32", 3), ("f32", "?")):
            with self.subTest(type=type, width=width):
                assemble(vjp(get_workload("softmax", type, width), "softmax"), "softmax_vjp")
                for entry in ("from_padded", "row_sum"):
                    assemble(get_workload(entry, type, width), entry)

    def test_sort_scan_and_scatter(self):
        assemble(vjp(LOOKUP, T="bf16"), "f_vjp")

    def test_experts(self):
        assemble(
            vjp(get_workload("dense_bmm", width=2048), "dense_bmm"), "dense_bmm_vjp", ("sm_90a",)
        )

    def test_f32_products(self):
        assemble(get_workload("dense_bmm", "f32"), "dense_bmm", CHIPS[:1])
        assemble(get_workload("jagged_bmm", "f32"), "jagged_bmm", CHIPS[:1], "--allow-tf32")

    def test_later_chips(self):
        for entry in ("dense_bmm", "jagged_bmm", "self_attention"):
            assemble(get_workload(entry), entry, ("sm_100", "sm_120"))

    def test_slow_code_is_noticed(self):
        ptx = emit_ptx("softmax", "sm_80")
        with self.assertRaisesRegex(AssertionError, r"[1-9]\d* bytes spill"):
            assembler.check(re.sub(r"\.minnctapersm \d", ".minnctapersm 8", ptx), "sm_80")
        ptx = emit_ptx("dense_bmm", "sm_90a")
        with self.assertRaisesRegex(AssertionError, r"\(C75.*warpgroup"):
            assembler.check(ptx.replace("wgmma.wait_group", "// wgmma.wait_group"), "sm_90a")


if __name__ == "__main__":
    unittest.main()
