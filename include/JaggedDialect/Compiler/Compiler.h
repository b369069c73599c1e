// Compiles one function of a module to code that the runtime can call.
//
// The module's context needs the dialects of `registerJaggedDialects`. The
// module is left unchanged, and every failure is a diagnostic on its context.

#ifndef JAGGED_COMPILER_COMPILER_H
#define JAGGED_COMPILER_COMPILER_H

#include "JaggedDialect/Compiler/CpuLevel.h"
#include "jagged/codegen_abi.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>
#include <string>

namespace mlir::jagged {

enum class Target {
  /// An x86-64 CPU.
  Cpu,
  /// An NVIDIA GPU. The entry's device code is PTX.
  Cuda,
  /// The same kernels for the simulator. The entry's device code is LLVM IR.
  CudaSim,
};

struct CompileOptions {
  /// The name of the function to compile.
  std::string entry;
  Target target = Target::Cpu;
  /// Unused for `Target::Cpu`.
  std::string chip = "sm_80";
  /// Whether to run `--jagged-fuse`.
  bool fuse = true;
  /// Whether LLVM optimises the code that runs on this CPU. Without, `compile`
  /// is faster and its code is slower.
  bool optimize = true;
  /// The oldest CPU that the code must run on, which the entry records. With
  /// none, the code may use all that this machine has.
  std::optional<CpuLevel> cpu = std::nullopt;
  /// Whether a GPU may round the factors of `f32` products to tf32.
  bool allowTf32 = false;
  /// The size of the CPU's vectors to plan for, or 0 for that of `cpu`. LLVM
  /// splits those that are too large, so any machine runs any size.
  unsigned vectorBits = 0;
};

/// The value of JAGGED_CUDA_CHIP, unless that is unset or empty.
std::optional<std::string> getChipOfEnvironment();

/// The chip to compile for to run on a GPU of this compute capability, such as
/// 90. JAGGED_CUDA_CHIP overrides it.
std::string chooseChip(int computeCapability);

/// An entry's descriptor, which keeps the entry's code alive. It does not
/// depend on the module or its context.
using CompiledEntry = std::shared_ptr<const jagged_entry_t>;

/// Compiles into this process. Needs no GPU, whatever the target.
FailureOr<CompiledEntry> compile(ModuleOp module,
                                 const CompileOptions &options);

/// The first half of `compile`: the bytes of a position-independent ELF object
/// that exports the descriptor `jagged_entry_<entry>`.
FailureOr<std::string> emitObject(ModuleOp module,
                                  const CompileOptions &options);

/// The second half of `compile`. `object` is trusted, as any code is.
llvm::Expected<CompiledEntry> loadObject(StringRef object, StringRef entry);

/// Names this build of the compiler and this machine's CPU. With the module and
/// the options, they determine what `emitObject` gives.
std::string getCompilerFingerprint();

/// The PTX of the entry's kernels. Ignores `options.target`.
FailureOr<std::string> emitPtx(ModuleOp module, const CompileOptions &options);

/// For the CPU, the optimised LLVM IR of the whole entry. For the other
/// targets, that of its kernels before libdevice is linked.
FailureOr<std::string> emitLlvmIr(ModuleOp module,
                                  const CompileOptions &options);

} // namespace mlir::jagged

#endif // JAGGED_COMPILER_COMPILER_H
