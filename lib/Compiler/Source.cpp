#include "JaggedDialect/Compiler/Source.h"

#include "JaggedDialect/Compiler/Parse.h"
#include "JaggedDialect/Transforms/Utils/Limits.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CrashRecoveryContext.h"

#include <mutex>

using namespace mlir;

constexpr size_t kMaxBracketDepth = 256;

/// The position of the quote or line end that closes the string at `start`.
static size_t skipString(StringRef text, size_t start) {
  size_t end = start + 1;
  while (end < text.size() && text[end] != '"' && text[end] != '\n')
    end += text[end] == '\\' ? 2 : 1;
  return end;
}

/// The position of the first bracket that is past the limit.
static std::optional<size_t> findDeepBracket(StringRef text) {
  constexpr StringLiteral openers = "([{<", closers = ")]}>";
  std::string open;
  for (size_t i = 0; i < text.size(); ++i) {
    StringRef rest = text.substr(i);
    if (rest.starts_with("//"))
      i += std::min(rest.find_first_of("\r\n"), rest.size());
    else if (rest.starts_with("\""))
      i = skipString(text, i);
    else if (rest.starts_with("->") || rest.starts_with("<="))
      ++i;
    else if (size_t kind = openers.find(text[i]); kind != StringRef::npos)
      open += closers[kind];
    else if (open.ends_with(text[i]))
      open.pop_back();
    if (open.size() > kMaxBracketDepth)
      return i;
  }
  return std::nullopt;
}

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
jagged::prepareSource(llvm::MemoryBufferRef source) {
  StringRef text = source.getBuffer();
  text.consume_front("\xEF\xBB\xBF");
  if (std::optional<size_t> position =
          isBytecode(source) ? std::nullopt : findDeepBracket(text))
    return llvm::createStringError(
        "expected at most %zu nested brackets, but line %zu has more",
        kMaxBracketDepth, text.take_front(*position).count('\n') + 1);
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
