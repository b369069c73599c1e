#ifndef JAGGED_COMPILER_PASSES_TD
#define JAGGED_COMPILER_PASSES_TD

include "mlir/Pass/PassBase.td"

def ExplainPass : Pass<"jagged-explain", "::mlir::ModuleOp"> {
  let summary = "Reports the kernels that each function compiles to";
  let description = [{
    Runs the start of the pipelines on a copy of the module, and emits a remark
    for each kernel with its schedule and source lines. Notes say why a kernel
    is `general` or stores a temporary.

    - **Takes** any input of the pipelines.
    - **Leaves** it unchanged.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "",
           "The function to explain (default: as `--jagged-prepare-entries`)">,
    Option<"fuse", "fuse", "bool", "true", "Run `--jagged-fuse`">,
    Option<"target", "target", "::mlir::jagged::Target",
           "::mlir::jagged::Target::Cpu", "cpu (the default) or cuda",
           [{::llvm::cl::values(
               clEnumValN(::mlir::jagged::Target::Cpu, "cpu", "A CPU"),
               clEnumValN(::mlir::jagged::Target::Cuda, "cuda", "A GPU"))}]>,
  ];
}

#endif // JAGGED_COMPILER_PASSES_TD
