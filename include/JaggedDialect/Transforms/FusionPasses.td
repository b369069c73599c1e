#ifndef JAGGED_FUSION_PASSES_TD
#define JAGGED_FUSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def FusePass : Pass<"jagged-fuse"> {
  let summary = "Merges per-row code with its producers and consumers";
  let description = [{
    Computes a tensor in the `jagged.map_rows` bodies that read it, where that
    is cheaper than storing it, and removes the pads that nothing then reads.
    Results, slack included, and checks stay as they were.
    If any function is marked `jagged_rt.entry`, only such functions change.

    - **Takes** the output of `--jagged-insert-checks` and `--jagged-decompose`.
    - **Leaves** the same kinds of ops, in fewer and larger bodies.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

#endif // JAGGED_FUSION_PASSES_TD
