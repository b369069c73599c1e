# RUN: %python %s
"""The GPU's memory-bound schedules, at each kind of width and of row."""

import unittest

import numpy as np
from harness import ExecutionTest, Rows, random, vjp

SOFTMAX = """
!X = tensor<?x$Dx!T>
func.func @f(%x: !X, %o: tensor<?x!I>, %cap: index) -> !X {
  %rows = jagged.partition %x by %o : !X, tensor<?x!I>
  %y = jagged.softmax %x over %rows cap %cap : !X -> !X
  return %y : !X
}"""

COPIES_AND_SUMS = """
!X = tensor<?x$Dx!T>
!P = tensor<?x?x$Dx!T>
func.func @f(%x: !X, %p: !P, %o: tensor<?x!I>, %cap: index) -> (!P, !X, !X) {
  %rows = jagged.partition %x by %o : !X, tensor<?x!I>
  %padded = jagged.to_padded %x over %rows cap %cap : !X -> !P
  %packed = jagged.from_padded %p over %rows : !P -> !X
  %sums = jagged.reduce sum %x over %rows : !X -> !X
  return %padded, %packed, %sums : !P, !X, !X
}"""

# No floor under the maximum, and a minimum, which has to wait for that of the whole row.
STATISTICS = """
!X = tensor<?x4xf32>
func.func @f(%x: !X, %o: tensor<?x!I>) -> (!X, !X) {
  %rows = jagged.partition %x by %o : !X, tensor<?x!I>
  %peaks = jagged.reduce max %x over %rows : !X -> !X
  %spread = jagged.broadcast %peaks over %rows : !X -> !X
  %shifted = arith.subf %x, %spread : !X
  %powers = math.exp %shifted : !X
  %sums = jagged.reduce sum %powers over %rows : !X -> !X
  %minima = jagged.reduce min %powers over %rows : !X -> !X
  return %sums, %minima : !X, !X
}"""

# Around what a warp takes, what a block keeps in one, two and four parts, and a row that is cut.
LONG = [32, 33, 0, 64, 65, 256, 3, 257, 512, 513, 1024, 1025]
# Parts of warps take most of these rows, and whole warps or a block the others.
SHORT = [4, 5, 0, 8, 9, 32, 70, 1, 17, 2, *[0] * 40, 33, 64, 3]


class WidthsTest(ExecutionTest):
    def check_softmax(self, lengths, width, cap, *, declared=None, type="f32"):
        rows = Rows(lengths, before=1, after=2)
        ir = vjp(SOFTMAX.replace("$D", declared or str(width)), T=type)
        x, cotangent = rows.random(width, type=type), rows.random(width, type=type)
        self.check(ir, [x, rows.offsets, cap, cotangent], entry="f_vjp", T=type)

    def check_copies_and_sums(self, lengths, width, cap, *, declared=None, type="f32"):
        rows = Rows(lengths, before=3, after=2)
        ir = COPIES_AND_SUMS.replace("$D", declared or str(width))
        x, padded = rows.random(width, type=type), random((rows.count, cap, width), type)
        self.check(ir, [x, padded, rows.offsets, cap], T=type)

    def test_rows_around_what_fits_on_chip(self):
        self.check_softmax(LONG, 36, cap=10**6)
        self.check_softmax(LONG, 64, cap=200, type="bf16")
        self.check_softmax(SHORT, 100, cap=10**6, type="bf16")

    def test_narrow_tokens(self):
        self.check_softmax([*LONG, 4097], 3, cap=3000, type="bf16")
        self.check_copies_and_sums([*SHORT, 1024, 1025, 16385], 1, cap=45, type="bf16")
        self.check_copies_and_sums(LONG, 3, cap=70)

    def test_mostly_empty_rows(self):
        lengths = np.zeros(700, int)
        lengths[[0, 1, 31, 32, 255, 256, 300, 699]] = [65, 64, 2048, 90, 2049, 1, 513, 512]
        self.check_softmax(lengths, 1, cap=600)

    def test_dynamic_widths(self):
        self.check_softmax(SHORT, 40, cap=20, declared="?")
        self.check_softmax(LONG, 3, cap=600, declared="?")
        for width in (1, 37):
            self.check_copies_and_sums(SHORT, width, cap=11, declared="?", type="f16")

    def test_pieces_that_differ_in_their_maxima(self):
        rows = Rows([3 * 4096 + 1])
        x = rows.random(4)
        x[:, 0] += np.linspace(-500, 60, rows.extent)
        x[:9000, 1] = x[:, 2] = -np.inf
        x[:, 1] -= 1000
        x[:9000, 3], x[5, 3] = -np.inf, np.nan
        for cap in (0, 5000, 10**6):
            self.check(SOFTMAX.replace("$D", "4"), [x, rows.offsets, cap], tolerance=1e-4)
        self.check(STATISTICS, [x, rows.offsets], tolerance=1e-4)


if __name__ == "__main__":
    unittest.main()
