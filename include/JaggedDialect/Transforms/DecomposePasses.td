#ifndef JAGGED_DECOMPOSE_PASSES_TD
#define JAGGED_DECOMPOSE_PASSES_TD

include "mlir/Pass/PassBase.td"

def DecomposePass : Pass<"jagged-decompose"> {
  let summary = "Rewrites named ops as per-row code and row movers";
  let description = [{
    Replaces each named op by `jagged.map_rows`, the core ops and dense code.
    Nothing records which op the code came from, and no other op is changed.
    If any function is marked `jagged_rt.entry`, only such functions change.

    - **Takes** any IR.
    - **Leaves** no named op: only `jagged.map_rows`, the structure and core
      ops, and dense code.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::jagged::JaggedDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

#endif // JAGGED_DECOMPOSE_PASSES_TD
