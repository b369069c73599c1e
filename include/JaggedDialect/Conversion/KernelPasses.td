#ifndef JAGGED_KERNEL_PASSES_TD
#define JAGGED_KERNEL_PASSES_TD

include "mlir/Pass/PassBase.td"

def PrepareEntriesPass : Pass<"jagged-prepare-entries", "::mlir::ModuleOp"> {
  let summary = "Picks the functions to compile and inlines their calls";
  let description = [{
    Marks each entry with `jagged_rt.entry`. Inlines the calls that entries make
    and, as their signatures will change, the calls of entries. Erases private
    functions that this leaves unused, and leaves all others alone.

    - **Takes** any IR.
    - **Leaves** marked entries of one block, with the calls inlined that can be.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "",
           "The function to compile; by default, every public one that "
           "reaches a jagged op or, if none does, that uses tensors">,
  ];
  let dependentDialects = ["::mlir::jagged::rt::RuntimeDialect"];
}

def ConvertJaggedToLinalgPass
    : Pass<"convert-jagged-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Cuts entries into kernels of `linalg` on buffers";
  let description = [{
    Gives each kernel the schedule that fits what it does with its ragged axis.
    An op that it cannot compile is an error at that op. If no function is
    marked, it first does what `--jagged-prepare-entries` does.

    - **Takes** entries of core ops and dense code, with their checks inserted.
    - **Leaves** host code that allocates buffers and runs `jagged_rt.kernel`
      ops. Partitions have become buffers of validated offsets.
  }];
  let options = [
    Option<"forCpu", "for-cpu", "bool", "false",
           "Sort integers and scatter narrow entries with the least work, in "
           "kernels that have only a few long rows">,
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::jagged::JaggedDialect",
    "::mlir::jagged::rt::RuntimeDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect",
  ];
}

def ConvertLinalgToCPUPass : Pass<"convert-linalg-to-cpu"> {
  let summary = "Turns kernels into parallel tasks of vector code";
  let description = [{
    Replaces each `jagged_rt.kernel` by one or more `scf.forall` loops over
    tasks of about equal work. How sums are split depends only on the length of
    the row, never on the number of threads.

    - **Takes** the output of `--convert-jagged-to-linalg`.
    - **Leaves** the same host code, with `scf`, `vector` and `memref` code in
      place of the kernels.
  }];
  let options = [
    Option<"vectorBits", "vector-bits", "unsigned", "0",
           "The width of a vector register; by default, the host's">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect",
  ];
}

def ConvertLinalgToGPUPass : Pass<"convert-linalg-to-gpu"> {
  let summary = "Turns kernels into GPU launches";
  let description = [{
    Replaces each `jagged_rt.kernel` by one or more `gpu.launch` ops, named
    after its schedule. Grids depend on the numbers of rows and tokens only, and
    no block waits for another. Products of `bf16` and `f16` become
    `jagged_tile` ops, from sm_80 on.

    - **Takes** the output of `--convert-jagged-to-linalg`.
    - **Leaves** the same host code, with launches of `gpu`, `scf`, `vector`,
      `memref` and `jagged_tile` code in place of the kernels.
  }];
  let options = [
    Option<"chip", "chip", "std::string", [{"sm_80"}],
           "The GPU to compile for; only sm_90a has TMA and wgmma">,
    Option<"allowTf32", "allow-tf32", "bool", "false",
           "Round the factors of f32 products to tf32">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::jagged::tile::TileDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect",
  ];
}

#endif // JAGGED_KERNEL_PASSES_TD
