// The passes from scheduled kernels down to LLVM and PTX, in pipeline order.
// They change only entries and what was outlined from them.

#ifndef JAGGED_HOST_PASSES_TD
#define JAGGED_HOST_PASSES_TD

include "mlir/Pass/PassBase.td"

def LowerFaultsPass : Pass<"jagged-lower-faults", "::mlir::ModuleOp"> {
  let summary = "Makes kernels report failures through the call's fault record";
  let description = [{
    Each `jagged_rt.fail` in a kernel becomes a numbered site that claims the
    fault record. The sites' messages go in the entry's attribute
    `jagged_rt.fault_messages`, so device code holds no text.

    The host does not wait for a GPU. So a `gpu.launch` that may follow a fault
    begins by looking at the record, and one last kernel turns a fault into
    results of all-ones bits (NaN) and a message in the mailbox.

    - **Takes** entries whose kernels are `scf.forall` or `gpu.launch` ops.
    - **Leaves** `jagged_rt.fail` only in host code.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::memref::MemRefDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect"
  ];
}

def OutlineCpuKernelsPass
    : Pass<"jagged-outline-cpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns each `scf.forall` into a function of a range of tasks";
  let description = [{
    The function takes each underlying buffer once, as a `noalias` pointer, and
    is run by `jagged_rt.parallel_for`. A kernel may allocate only on the stack,
    and only a static size.

    - **Takes** entries whose `scf.forall` ops have had their faults lowered.
    - **Leaves** entries of only host code, and a function for each kernel.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::memref::MemRefDialect", "::mlir::jagged::rt::RuntimeDialect"
  ];
}

def OutlineGpuKernelsPass
    : Pass<"jagged-outline-gpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Moves the `gpu.launch` bodies of an entry to one `gpu.module`";
  let description = [{
    A kernel is named `jagged_<entry>_<position>_<function>`, with `_` for any
    character that PTX forbids. It takes each underlying buffer once, as a
    pointer. The entry's attribute `jagged_rt.device_code` names the module.

    - **Takes** entries whose `gpu.launch` ops have had their faults lowered.
    - **Leaves** entries of only host code, with a `gpu.launch_func` for each
      kernel.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::memref::MemRefDialect"
  ];
}

def PlanWorkspacePass : Pass<"jagged-plan-workspace", "::mlir::ModuleOp"> {
  let summary = "Replaces `memref.alloc` with results and views of a workspace";
  let description = [{
    An entry is cut into stages wherever the host learns something from a
    kernel. Each stage first makes all its host checks, then allocates its
    results and one workspace, then runs its kernels. Buffers whose lives do not
    overlap share a part of the workspace.

    - **Takes** entries whose kernels have been outlined.
    - **Leaves** entries that get all their memory from the runtime.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
    "::mlir::jagged::rt::RuntimeDialect"
  ];
}

def LegalizeArithmeticPass
    : Pass<"jagged-legalize-arithmetic", "::mlir::ModuleOp"> {
  let summary = "Rewrites arithmetic that a target lacks, traps on or does slowly";
  let description = [{
    - An integer quotient or remainder by zero is 0, and an overflowing quotient
      wraps.
    - An op on `f16` or `bf16` computes in `f32` and rounds its result.
    - On the CPU, `bf16` conversions are integer ops, and `exp`, `log`, `tanh`
      and `erf` of `f32` are polynomials that stay in vector registers.

    - **Takes** entries and their outlined kernels.
    - **Leaves** the same code, with only the `arith` and `math` ops that LLVM
      compiles well.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"
  ];
}

def ConvertTileToNVVMPass
    : Pass<"convert-jagged-tile-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Converts the `jagged_tile` ops of kernels to NVVM ops and PTX";
  let description = [{
    A tile in shared memory becomes a pointer, and a fragment the scalars of one
    lane. Casts of buffers and tensor maps remain for
    `--convert-jagged-kernels-to-nvvm`.

    - **Takes** outlined GPU kernels.
    - **Leaves** kernels without the ops and types of tiles and fragments.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def ConvertKernelsToNVVMPass
    : Pass<"convert-jagged-kernels-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Converts the `gpu.module` of each entry to LLVM and NVVM ops";
  let description = [{
    - **Takes** outlined GPU kernels, with their arithmetic legalized and their
      tile ops converted.
    - **Leaves** a `gpu.module` of only `llvm` and `nvvm` ops, and the host code
      as it was.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::NVVM::NVVMDialect",
    "::mlir::ub::UBDialect", "::mlir::vector::VectorDialect"
  ];
}

def SerializeKernelsPass : Pass<"jagged-serialize-kernels", "::mlir::ModuleOp"> {
  let summary = "Compiles the `gpu.module` of each entry to a `gpu.binary`";
  let description = [{
    Links the compiler's own copy of libdevice, so no CUDA Toolkit is needed. A
    symbol that is still undefined is an error. The PTX has the lowest version
    that the chip accepts.

    - **Takes** a `gpu.module` of only `llvm` and `nvvm` ops.
    - **Leaves** a `gpu.binary` of the same name, and the host code as it was.
  }];
  let options = [
    Option<"chip", "chip", "std::string", [{"sm_80"}], "The GPU to compile for">,
    Option<"format", "format", "std::string", [{"isa"}],
           "isa for PTX, or llvm for LLVM IR before libdevice is linked">
  ];
  let dependentDialects = ["::mlir::NVVM::NVVMDialect"];
}

def ConvertRuntimeToLLVMPass
    : Pass<"convert-jagged-rt-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Converts entries and CPU kernels to LLVM ops and runtime calls";
  let description = [{
    An entry `@f` becomes the constant `@jagged_entry_f` of `codegen_abi.h`,
    which holds its types, its device code and the function that runs it. That
    function returns as soon as a call into the runtime fails.

    - **Takes** entries with a planned workspace, and their CPU kernels or
      `gpu.binary`.
    - **Leaves** only `llvm` ops in their place.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect", "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect", "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

#endif // JAGGED_HOST_PASSES_TD
