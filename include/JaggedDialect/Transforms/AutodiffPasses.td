#ifndef JAGGED_AUTODIFF_PASSES_TD
#define JAGGED_AUTODIFF_PASSES_TD

include "mlir/Pass/PassBase.td"

class Jagged_DerivativePass<string mode, list<Option> moreOptions = []>
    : Pass<"jagged-" # mode, "::mlir::ModuleOp"> {
  let options = [
    Option<"funcName", "func", "std::string", "",
           "The function to differentiate">,
    ListOption<"wrt", "wrt", "int64_t",
               "Argument positions, from 0 (default: all float arguments)">,
    Option<"newName", "name", "std::string", "",
           "The new function's name (default: the old one with `_" # mode #
           "`)">,
  ] # moreOptions;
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

def JvpPass : Jagged_DerivativePass<"jvp"> {
  let summary = "Adds a function's forward-mode derivative";
  let description = [{
    Adds `@f_jvp(args..., tangents...) -> (results..., tangents...)`. It takes a
    tangent for each position in `wrt`, in that order, and gives one for each
    float result.

    - **Takes** a function of named ops, `jagged.map_rows` and dense code,
      decomposed or not.
    - **Leaves** the module as it was, and new code of the same kinds of ops,
      which any transform or pipeline takes.
  }];
}

def VjpPass : Jagged_DerivativePass<"vjp", [
    ListOption<"outputs", "outputs", "int64_t",
               "The results that have cotangents (default: all float results)">,
    Option<"split", "split", "bool", "false",
           "Add a forward and a backward function instead of one">]> {
  let summary = "Adds a function's reverse-mode derivative";
  let description = [{
    Adds `@f_vjp(args..., cotangents...) -> (results..., gradients...)`. It
    takes a cotangent for each position in `outputs` and gives a gradient for
    each position in `wrt`, in that order.

    With `split`, it adds `@f_forward(args...) -> (results..., residuals...)`
    and `@f_backward(residuals..., cotangents...) -> (gradients...)` instead,
    and `name` replaces the `f` of both names. Residuals are tensors and
    scalars, whose size is linear in that of the arguments.

    - **Takes** a function of named ops, `jagged.map_rows` and dense code,
      decomposed or not.
    - **Leaves** the module as it was, and new code of the same kinds of ops,
      which any transform or pipeline takes.
  }];
}

#endif // JAGGED_AUTODIFF_PASSES_TD
