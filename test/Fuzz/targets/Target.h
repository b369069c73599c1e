// What the libFuzzer targets share.

#ifndef JAGGED_TEST_FUZZ_TARGETS_TARGET_H
#define JAGGED_TEST_FUZZ_TARGETS_TARGET_H

#include "Array.h"

#include <fuzzer/FuzzedDataProvider.h>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

namespace mlir::jagged::fuzz {

inline void require(bool condition, const Twine &failure) {
  if (!condition)
    llvm::reportFatalInternalError(failure);
}

inline auto getElementTypes() {
  return llvm::enum_seq_inclusive(run::ElementType::I1, run::ElementType::F64,
                                  llvm::force_iteration_on_noniterable_enum);
}

/// A small number from one byte, or rarely any number.
template <typename Integer>
Integer consumeNumber(FuzzedDataProvider &input) {
  auto byte = input.ConsumeIntegral<uint8_t>();
  if (byte < 240)
    return static_cast<Integer>(byte % 16);
  if (byte < 248)
    return static_cast<Integer>(uint64_t{1}
                                << input.ConsumeIntegral<uint8_t>() % 64);
  return byte < 252 ? static_cast<Integer>(247 - byte)
                    : input.ConsumeIntegral<Integer>();
}

/// Usually `expected`, so that most inputs get past the first check.
template <typename Integer>
Integer consumeMostly(FuzzedDataProvider &input, Integer expected) {
  return input.ConsumeIntegral<uint8_t>() < 250 ? expected
                                                : consumeNumber<Integer>(input);
}

} // namespace mlir::jagged::fuzz

#endif // JAGGED_TEST_FUZZ_TARGETS_TARGET_H
