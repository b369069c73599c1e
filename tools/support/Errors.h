// How the tools fail: with one message, and a status other than 0.

#ifndef JAGGED_TOOLS_SUPPORT_ERRORS_H
#define JAGGED_TOOLS_SUPPORT_ERRORS_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/WithColor.h"

namespace mlir::jagged {

using llvm::Error;
using llvm::Expected;

template <typename... Values>
Error makeError(const char *format, Values &&...values) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Values>(values)...).str());
}

/// Stands for errors that have been printed as diagnostics of the program.
class DiagnosedError : public llvm::ErrorInfo<DiagnosedError> {
public:
  static inline char ID = 0;
  void log(llvm::raw_ostream &os) const override {
    os << "the program has errors";
  }
  std::error_code convertToErrorCode() const override {
    return llvm::inconvertibleErrorCode();
  }
};

/// Prints `error` if there is one, and returns the status for `main`.
inline int report(llvm::StringRef tool, Error error) {
  if (!error)
    return EXIT_SUCCESS;
  llvm::handleAllErrors(
      std::move(error), [](const DiagnosedError &) {},
      [&](const llvm::ErrorInfoBase &info) {
        llvm::WithColor::error(llvm::errs(), tool) << info.message() << "\n";
      });
  return EXIT_FAILURE;
}

/// LLVM would abort, and ask for a bug report.
inline void exitWhenOutOfMemory(const char *tool) {
  llvm::install_bad_alloc_error_handler(
      [](void *tool, const char *, bool) {
        llvm::errs() << static_cast<const char *>(tool)
                     << ": error: out of memory\n";
        llvm::sys::RunInterruptHandlers();
        std::_Exit(EXIT_FAILURE);
      },
      const_cast<char *>(tool));
}

} // namespace mlir::jagged

#endif // JAGGED_TOOLS_SUPPORT_ERRORS_H
