// A `.npy` file is refused, or gives an array that survives being written.

#include "Target.h"

using namespace mlir;
using namespace mlir::jagged::fuzz;
using namespace mlir::jagged::run;

static std::string write(const Array &array) {
  std::string contents;
  llvm::raw_string_ostream os(contents);
  writeNpy(array, os);
  return contents;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  StringRef contents(reinterpret_cast<const char *>(data), size);
  for (ElementType type : getElementTypes()) {
    auto array = llvm::expectedToStdOptional(readNpy(contents, type));
    if (!array)
      continue;
    Array again = llvm::cantFail(readNpy(write(*array), type));
    require(again.shape == array->shape && again.bytes == array->bytes,
            "the array has changed");
  }
  return 0;
}
