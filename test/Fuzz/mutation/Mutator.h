#ifndef JAGGED_TEST_FUZZ_MUTATION_MUTATOR_H
#define JAGGED_TEST_FUZZ_MUTATION_MUTATOR_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

#include <random>

namespace mlir::jagged::fuzz {

class Random {
public:
  explicit Random(uint64_t seed) : engine(seed) {}
  size_t below(size_t count) { return engine() % count; }
  bool oneIn(size_t count) { return below(count) == 0; }
  template <typename Range>
  auto pick(const Range &range) {
    return *std::next(std::begin(range), below(llvm::range_size(range)));
  }
  template <typename T>
  T pick(std::initializer_list<T> list) {
    return list.begin()[below(list.size())];
  }

private:
  std::mt19937_64 engine;
};

/// Makes one random change to `function`, which may leave it invalid. New ops
/// and attributes are copies of those in `donors`.
void mutate(func::FuncOp function, ArrayRef<Operation *> donors,
            Random &random);

} // namespace mlir::jagged::fuzz

#endif // JAGGED_TEST_FUZZ_MUTATION_MUTATOR_H
