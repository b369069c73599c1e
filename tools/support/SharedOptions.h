#ifndef JAGGED_TOOLS_SUPPORT_SHAREDOPTIONS_H
#define JAGGED_TOOLS_SUPPORT_SHAREDOPTIONS_H

#include "llvm/Support/CommandLine.h"

namespace mlir::jagged {

namespace cl = llvm::cl;

/// The flags of every tool that compiles one function of a file.
struct SharedOptions {
  cl::OptionCategory category{"Options"};
  cl::opt<std::string> file{cl::Positional, cl::Required, cl::desc("FILE"),
                            cl::cat(category)};
  cl::opt<std::string> entry{
      "entry", cl::desc("The function (default: the only public one)"),
      cl::value_desc("name"), cl::cat(category)};
  cl::opt<bool> allowTf32{
      "allow-tf32", cl::desc("Let a GPU round factors of f32 products to tf32"),
      cl::cat(category)};
};

} // namespace mlir::jagged

#endif // JAGGED_TOOLS_SUPPORT_SHAREDOPTIONS_H
