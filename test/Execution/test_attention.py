# RUN: %python %s
"""The GPU code of attention. Its values are tested in test_attention_gpu.py and from PyTorch."""

import unittest

from harness import ROOT, assemble, call, vjp

CAUSAL = (ROOT / "test" / "Execution" / "Inputs" / "attention.mlir").read_text(encoding="utf-8")
POOL = (ROOT / "examples" / "attention_pool.mlir").read_text(encoding="utf-8")


class AssemblyTest(unittest.TestCase):
    def test_pooling_splits_long_rows(self):
        self.assertRegex(
            call("jagged-run", "-", "--entry=pool", "--emit=ptx", stdin=POOL), r"\.entry \w+_merge"
        )

    def test_attention_does_not_spill(self):
        assemble(vjp(CAUSAL, "causal"), "causal_vjp")

    def test_pooling_does_not_spill(self):
        assemble(vjp(POOL.replace("f32", "bf16"), "pool"), "pool_vjp")


if __name__ == "__main__":
    unittest.main()
