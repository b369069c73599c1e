# RUN: %python %s
"""The CPU's schedules for each size of vector, with widths that do not fill the last one."""

import unittest

import numpy as np
from harness import ROOT, ExecutionTest, Rows, random, vjp

ROW_OPS = """
!X = tensor<?x?xf32>
func.func @f(%x: !X, %o: tensor<?xi64>) -> (!X, !X) {
  %rows = jagged.partition %x by %o : !X, tensor<?xi64>
  %y = jagged.softmax %x over %rows : !X -> !X
  %s = jagged.reduce sum %x over %rows : !X -> !X
  return %y, %s : !X, !X
}"""

PRODUCTS = """
!X = tensor<?x?xf32>
!W = tensor<?x?x?xf32>
func.func @f(%x: !X, %w: !W, %o: tensor<?xi64>) -> (!X, !W) {
  %rows = jagged.partition %x by %o : !X, tensor<?xi64>
  %y = jagged.dense_bmm %x, %w over %rows : !X, !W -> !X
  %z = jagged.jagged_bmm %x, %y over %rows : !X, !X -> !W
  return %y, %z : !X, !W
}"""

NARROW_SELECT = """
!X = tensor<?x3xf32>
func.func @f(%x: !X, %o: tensor<?xi64>, %picks: tensor<?xi64>) -> !X {
  %rows = jagged.partition %x by %o : !X, tensor<?xi64>
  %y, %picked = jagged.index_select %x over %rows at %picks : !X, tensor<?xi64> -> !X
  return %y : !X
}"""


class CpuVectorsTest(ExecutionTest):
    targets = ("cpu-128", "cpu", "cpu-512")

    def test_a_column_that_two_vectors_cover_counts_once(self):
        rows = Rows([17, 0, 3], before=1, after=1)
        self.check(ROW_OPS, [rows.random(77), rows.offsets])

    def test_a_last_group_of_few_columns_in_a_row_that_is_cut(self):
        rows = Rows([2, 530], before=1, after=1)
        self.check(ROW_OPS, [rows.random(1024 + 13), rows.offsets])

    def test_products(self):
        rows = Rows([200, 0, 7], before=1, after=1)
        self.check(PRODUCTS, [rows.random(139), random((3, 139, 149)), rows.offsets])

    def test_narrow_rows(self):
        rows = Rows([0, 3, 9, 21, 67, 300], before=1, after=1)
        self.check(NARROW_SELECT, [rows.random(3), rows.offsets, np.array([5, 3, 0, 4, 1, 2, 5])])

    def test_attention(self):
        ir = (ROOT / "examples" / "attention_pool.mlir").read_text(encoding="utf-8")
        rows = Rows([20, 0, 101], before=1, after=1)
        arguments = [rows.random(128), rows.offsets, random((3, 128, 32)) / 12]
        self.check(vjp(ir, "pool"), [*arguments, random((3, 32, 128))], entry="pool_vjp")

    def test_attention_with_small_heads_and_a_mask(self):
        ir = (ROOT / "test" / "Execution" / "Inputs" / "attention.mlir").read_text(encoding="utf-8")
        ir = (
            ir.replace("x128x", "x26x")
            .replace("xbf16", "xf32")
            .replace("arith.truncf", "tensor.cast")
        )
        rows = Rows([110, 0, 13], before=1, after=1)
        self.check(ir, [*(rows.random(2, 26) for _ in range(3)), rows.offsets], entry="causal")


if __name__ == "__main__":
    unittest.main()
