#include "JaggedDialect/Compiler/Source.h"

#include "JaggedDialect/Compiler/Parse.h"
#include "JaggedDialect/Transforms/Utils/Limits.h"
#include "Nesting.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CrashRecoveryContext.h"

#include <mutex>

using namespace mlir;

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
jagged::prepareSource(llvm::MemoryBufferRef source) {
  StringRef text = source.getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  if (!isBytecode(source))
    if (llvm::Error error = verifyNesting(text))
      return error;
  return llvm::MemoryBuffer::getMemBufferCopy(text,
                                              source.getBufferIdentifier());
}

/// Upstream's verifier writes out of bounds at a negative axis.
static WalkResult verifyAxis(tensor::ConcatOp op) {
  IntegerAttr axis = op.getProperties().dim;
  if (!axis || !axis.getValue().isNegative())
    return success();
  return emitError(op.getLoc(), "expected the axis of a 'tensor.concat' to be "
                                "at least 0, but got ")
         << axis;
}

OwningOpRef<ModuleOp> jagged::parseUnprotected(llvm::SourceMgr &sources,
                                               MLIRContext *context) {
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(
      sources, ParserConfig(context, /*verifyAfterParse=*/false));
  if (!module ||
      module->walk([](tensor::ConcatOp op) { return verifyAxis(op); })
          .wasInterrupted() ||
      failed(verify(*module)) ||
      failed(verifyLimits(llvm::to_vector(module->getOps<func::FuncOp>()),
                          SymbolTable(*module))))
    return nullptr;
  return module;
}

/// Some typing errors crash upstream's parsers and verifiers, such as a
/// `linalg.reduce` with nothing after `dimensions =`. What was read then leaks.
static OwningOpRef<ModuleOp> parseOrRecover(llvm::SourceMgr &sources,
                                            Location file) {
  // The signal handlers belong to the whole process.
  static std::mutex handlers;
  std::unique_lock lock(handlers, std::try_to_lock);
  if (lock)
    llvm::CrashRecoveryContext::Enable();
  OwningOpRef<ModuleOp> module;
  bool hasEnded = llvm::CrashRecoveryContext().RunSafely(
      [&] { module = jagged::parseUnprotected(sources, file.getContext()); });
  if (lock)
    llvm::CrashRecoveryContext::Disable();
  if (!hasEnded)
    emitError(file, jagged::kReaderCrashed);
  return module;
}

OwningOpRef<ModuleOp> jagged::parseModule(llvm::MemoryBufferRef source,
                                          llvm::SourceMgr &sources,
                                          MLIRContext *context) {
  Location file =
      FileLineColLoc::get(context, source.getBufferIdentifier(), 0, 0);
  auto prepared = prepareSource(source);
  if (!prepared) {
    emitError(file, toString(prepared.takeError()));
    return nullptr;
  }
  sources.AddNewSourceBuffer(std::move(*prepared), SMLoc());
  return parseOrRecover(sources, file);
}
