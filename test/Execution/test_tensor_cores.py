# RUN: %python %s
"""Products on the tensor cores, by mma.sync and by wgmma, on the simulator and on a GPU."""

import os
import tempfile
import unittest
from unittest import mock

import numpy as np
import reference
from harness import (
    TARGETS,
    TOLERANCES,
    ExecutionTest,
    Rows,
    assert_close,
    find_chips,
    random,
    run,
    specialize,
    transform,
    vjp,
)

# Around every tile size, and a row that is summed in two pieces.
EDGES = [1, 0, 63, 64, 65, 3, 129, 0, 17, 2100]
SHORT = [5, 0, 130, 70]

PRODUCTS = """
!X = tensor<?x$Kx!T>
!Y = tensor<?x$Nx!T>
!W = tensor<?x$Wx!T>
func.func @f(%x: !X, %y: !Y, %w: !W, %o: tensor<?x!I>, %cap: index) -> (!Y, !X, !W) {
  %rows = jagged.partition %x by %o : !X, tensor<?x!I>
  %z = jagged.dense_bmm %x, %w over %rows cap %cap : !X, !W -> !Y
  %t = jagged.dense_bmm %y, transposed %w over %rows cap %cap : !Y, !W -> !X
  %c = jagged.jagged_bmm %x, %y over %rows cap %cap : !X, !Y -> !W
  return %z, %t, %c : !Y, !X, !W
}"""

# A flat linear layer on a slice of columns, with a bias and an activation.
LAYER = """
!X = tensor<?x72x!T>
!Y = tensor<?x24x!T>
func.func @f(%wide: tensor<?x96x!T>, %w: tensor<24x72x!T>, %bias: tensor<24x!T>) -> !Y {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %wide, %c0 : tensor<?x96x!T>
  %x = tensor.extract_slice %wide[0, 8] [%n, 72] [1, 1] : tensor<?x96x!T> to !X
  %empty = tensor.empty(%n) : !Y
  %start = linalg.broadcast ins(%bias : tensor<24x!T>) outs(%empty : !Y) dimensions = [0]
  %sums = linalg.contract
      indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>,
                       affine_map<(i, j, k) -> (i, j)>]
      ins(%x, %w : !X, tensor<24x72x!T>) outs(%start : !Y) -> !Y
  %y = math.absf %sums : !Y
  return %y : !Y
}"""

COMPUTED = """
!X = tensor<?x40x!T>
!W = tensor<?x40x40x!T>
func.func @f(%x: !X, %w: !W, %o: tensor<?x!I>) -> (!X, !W) {
  %rows = jagged.partition %x by %o : !X, tensor<?x!I>
  %size = math.absf %x : !X
  %minus = arith.negf %x : !X
  %z = jagged.dense_bmm %size, %w over %rows : !X, !W -> !X
  %c = jagged.jagged_bmm %x, %minus over %rows : !X, !X -> !W
  return %z, %c : !X, !W
}"""

# Both factors are stored with their axes swapped.
TRANSPOSED = """
func.func @f(%x: tensor<72x136x!T>, %w: tensor<24x72x!T>, %bias: tensor<136x24x!T>)
    -> tensor<136x24x!T> {
  %y = linalg.contract
      indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (j, k)>,
                       affine_map<(i, j, k) -> (i, j)>]
      ins(%x, %w : tensor<72x136x!T>, tensor<24x72x!T>) outs(%bias : tensor<136x24x!T>)
      -> tensor<136x24x!T>
  return %y : tensor<136x24x!T>
}"""

# Experts with an activation that reads its product twice.
EXPERTS = """
!X = tensor<?x40x!T>
!W = tensor<?x40x40x!T>
func.func @f(%x: !X, %w: !W, %o: tensor<?x!I>, %cap: index) -> !X {
  %rows = jagged.partition %x by %o : !X, tensor<?x!I>
  %hidden = jagged.dense_bmm %x, %w over %rows cap %cap : !X, !W -> !X
  %gate = math.cos %hidden : !X
  %active = arith.addf %hidden, %gate : !X
  %y = jagged.dense_bmm %active, %w over %rows : !X, !W -> !X
  return %y : !X
}"""


def get_products(k, n, heads=""):
    sizes = {"$K": f"{heads}{k}", "$N": f"{heads}{n}", "$W": f"{heads}{k}x{n}"}
    ir = PRODUCTS
    for name, text in sizes.items():
        ir = ir.replace(name, text)
    return ir


def lower(ir, options, **aliases):
    """The launches, which say what a test has run."""
    passes = ("--jagged-insert-checks", "--jagged-decompose", "--jagged-fuse")
    launches = ("--convert-jagged-to-linalg", f"--convert-linalg-to-gpu={options}")
    return transform(ir, *passes, *launches, **aliases)


class TensorCoresTest(ExecutionTest):
    def check_chips(self, ir, arguments, expected=None, *, wgmma, entry="f", **aliases):
        """With `wgmma`, sm_90a has kernels of its own."""
        expected = expected or run(ir, arguments, entry=entry, **aliases)
        self.assertIn("jagged_tile.mma", lower(ir, "chip=sm_80", **aliases))
        self.assertEqual("warpgroup_mma" in lower(ir, "chip=sm_90a", **aliases), wgmma)
        for target in (target for target in TARGETS if target.startswith("cuda")):
            for chip in find_chips(target)[: 1 + wgmma]:
                with self.subTest(target=target, chip=chip):
                    flags = [f"--chip={chip}"]
                    results = run(ir, arguments, entry=entry, target=target, flags=flags, **aliases)
                    for result, wanted in zip(results, expected, strict=True):
                        assert_close(result, wanted, TOLERANCES[aliases["T"]])

    def check_products(self, rows, k, n, type, *, wgmma, heads=(), cap=10**6, ir=None):
        x, y = rows.random(*heads, k, type=type), rows.random(*heads, n, type=type)
        w = random((rows.count, *heads, k, n), type)
        # No other row may show this one.
        for values in (x, y):
            values[rows.offsets[-3] : rows.offsets[-2]] = np.nan
        expected = [
            reference.dense_bmm(x, w, rows, cap),
            reference.dense_bmm(y, w.swapaxes(-1, -2), rows, cap),
            reference.jagged_bmm(x, y, rows, cap),
        ]
        ir = ir or get_products(k, n, "".join(f"{size}x" for size in heads))
        arguments = [x, y, w, rows.offsets, cap]
        self.check_chips(ir, arguments, expected, wgmma=wgmma, I=rows.type, T=type)

    def test_lengths_around_the_tiles(self):
        self.check_products(Rows(EDGES, "i32", before=3, after=2), 72, 40, "bf16", wgmma=True)

    def test_wide_tiles_and_a_cap(self):
        self.check_products(Rows([150, 2, 9]), 136, 264, "f16", cap=70, wgmma=True)

    def test_heads(self):
        self.check_products(Rows(SHORT), 16, 24, "bf16", heads=(3,), wgmma=True)

    def test_sizes_that_tma_cannot_take(self):
        self.check_products(Rows(SHORT, before=1), 100, 3, "bf16", wgmma=False)

    def test_dynamic_sizes(self):
        ir = get_products("?", "?")
        self.check_products(Rows(SHORT), 72, 16, "bf16", wgmma=True, ir=ir)
        self.check_products(Rows(SHORT), 5, 33, "bf16", wgmma=True, ir=ir)
        self.check_products(Rows(SHORT), 0, 8, "bf16", wgmma=True, ir=ir)

    def test_more_rows_than_one_block_sorts(self):
        lengths = np.zeros(1100, int)
        lengths[[0, 31, 32, 1023, 1024, 1097, 1098, 1099]] = [3, 140, 1, 20, 2, 7, 4, 9]
        self.check_products(Rows(lengths), 8, 8, "f16", wgmma=True)

    def test_a_flat_layer_and_its_gradients(self):
        wide = random((2100, 96), "bf16")
        wide[:, :8] = wide[:, 80:] = np.nan
        # Sums of these are exact, so the activation's slope does not hang on a rounding.
        wide, w, bias = (np.sign(x) for x in (wide, random((24, 72)), random((24,))))
        arguments = [wide, w, bias, random((2100, 24), "bf16")]
        self.check_chips(vjp(LAYER, T="bf16"), arguments, wgmma=True, entry="f_vjp", T="bf16")

    def test_both_factors_transposed(self):
        arguments = [random(shape, "bf16") for shape in ((72, 136), (24, 72), (136, 24))]
        self.assertIn("@ragged_m", lower(TRANSPOSED, "chip=sm_80", T="bf16"))
        self.check_chips(TRANSPOSED, arguments, wgmma=True, T="bf16")

    def test_a_training_step_builds_each_table_once(self):
        launches = lower(vjp(get_products(72, 40), T="bf16"), "chip=sm_90a")
        step = launches[launches.index("@f_vjp") :]
        for schedule, count in (("ragged_m", 6), ("ragged_k", 3)):
            self.assertEqual(step.count(f"@{schedule})"), count)
            self.assertEqual(step.count(f"@{schedule}_table)"), 1)

    @unittest.skipUnless("cuda-sim" in TARGETS, "needs the simulator")
    def test_the_environment_picks_the_chip(self):
        arguments = [random(shape, "bf16") for shape in ((72, 136), (24, 72), (136, 24))]

        def count_accesses(chip, *flags):
            with tempfile.NamedTemporaryFile() as report:
                settings = {"JAGGED_CUDA_CHIP": chip, "JAGGED_SIM_TRAFFIC": report.name}
                with mock.patch.dict(os.environ, settings):
                    run(TRANSPOSED, arguments, target="cuda-sim", flags=flags, T="bf16")
                return report.read()

        with_tma = count_accesses("sm_90a")
        self.assertEqual(with_tma, count_accesses("sm_80", "--chip=sm_90a"))
        self.assertNotEqual(with_tma, count_accesses("sm_80"))

    def test_computed_factors(self):
        rows = Rows(SHORT, before=2, after=1)
        arguments = [rows.random(40, type="f16"), random((4, 40, 40), "f16"), rows.offsets]
        self.check_chips(COMPUTED, arguments, wgmma=False, T="f16")

    def test_an_activation_between_products(self):
        rows = Rows(SHORT, before=2, after=1)
        arguments = [rows.random(40, type="f16"), random((4, 40, 40), "f16") / 8, rows.offsets, 99]
        # Both are on wgmma, so the second fetches a stored factor.
        self.assertNotIn("jagged_tile.mma", lower(EXPERTS, "chip=sm_90a", T="f16"))
        self.check_chips(EXPERTS, arguments, wgmma=True, T="f16")

    def test_tf32_only_when_allowed(self):
        ir, rows = get_products(36, 70), Rows(SHORT)
        self.assertNotIn("jagged_tile", lower(ir, "chip=sm_90a"))
        self.assertIn("jagged_tile.mma", lower(ir, "chip=sm_90a allow-tf32"))
        inputs = [rows.random(36), rows.random(70), random((4, 36, 70))]
        x, y, w = (((x.view("uint32") + 0x1000) >> 13 << 13).view("float32") for x in inputs)
        expected = [
            reference.dense_bmm(x, w, rows),
            reference.dense_bmm(y, w.swapaxes(-1, -2), rows),
            reference.jagged_bmm(x, y, rows),
        ]
        for target in (target for target in TARGETS if target.startswith("cuda")):
            results = run(ir, [*inputs, rows.offsets, 999], target=target, flags=["--allow-tf32"])
            for result, wanted in zip(results, expected, strict=True):
                assert_close(result, wanted, TOLERANCES["f32"])

    @unittest.skipUnless("cuda-sim" in TARGETS, "needs the simulator")
    def test_bits_do_not_depend_on_the_order_of_blocks(self):
        ir, rows = specialize(get_products(8, 8), T="bf16"), Rows([40, 6200, 3])
        x = rows.random(8, type="bf16")
        arguments = [x, x, random((3, 8, 8), "bf16"), rows.offsets, 10**6]
        runs = []
        for seed in ("1", "2"):
            with mock.patch.dict(os.environ, JAGGED_SIM_SEED=seed, JAGGED_CUDA_CHIP="sm_90a"):
                runs.append(run(ir, arguments, target="cuda-sim"))
        np.testing.assert_equal(*runs)


if __name__ == "__main__":
    unittest.main()
