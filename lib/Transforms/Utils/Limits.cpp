#include "JaggedDialect/Transforms/Utils/Limits.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

constexpr int64_t kMaxRank = 64;
constexpr size_t kMaxArguments = 4096;
constexpr size_t kMaxNameBytes = 1024;
constexpr int64_t kMaxRegionDepth = 128;
constexpr int64_t kMaxCallDepth = 256;
constexpr int64_t kMaxOps = 1'000'000;

/// Printing the op, as `emitError` on it may, would recurse through all of it.
static LogicalResult verifyAtMost(Operation *op, int64_t found, int64_t limit,
                                  StringRef what) {
  if (found <= limit)
    return success();
  return emitError(op->getLoc(), "expected at most ")
         << limit << " " << what << ", but got " << found;
}

static LogicalResult verifyRanks(Operation *op, TypeRange types) {
  for (Type type : types)
    if (auto tensor = dyn_cast<RankedTensorType>(type);
        tensor && failed(verifyAtMost(op, tensor.getRank(), kMaxRank,
                                      "axes in a tensor")))
      return failure();
  return success();
}

static LogicalResult verifySignature(func::FuncOp function) {
  StringRef name = function.getName();
  if (name.contains('\0'))
    return emitError(function.getLoc(),
                     "expected a function's name to have no NUL byte");
  return success(succeeded(verifyAtMost(function, name.size(), kMaxNameBytes,
                                        "bytes in a function's name")) &&
                 succeeded(verifyAtMost(function, function.getNumArguments(),
                                        kMaxArguments, "arguments")) &&
                 succeeded(verifyAtMost(function, function.getNumResults(),
                                        kMaxArguments, "results")) &&
                 succeeded(verifyRanks(function, function.getArgumentTypes())));
}

namespace {
/// What a function's body comes to once its calls are inlined.
struct Measures {
  int64_t numOps = 0;
  int64_t regionDepth = 0;
  int64_t callDepth = 0;
};

class LimitVerifier {
public:
  explicit LimitVerifier(const SymbolTable &symbols) : symbols(symbols) {}

  /// Adds `function` to `total`, as called from inside so many regions.
  LogicalResult addFunction(func::FuncOp function, int64_t regions,
                            Measures &total) {
    // A recursive call counts as empty. Compiling it is an error later on.
    if (measured.try_emplace(function).second) {
      Measures own;
      if (failed(verifySignature(function)) ||
          failed(addRegion(function.getBody(), regions, own)))
        return failure();
      own.regionDepth = std::max<int64_t>(own.regionDepth - regions, 0);
      measured[function] = own;
    }
    Measures own = measured.lookup(function);
    total.numOps += own.numOps;
    total.regionDepth = std::max(total.regionDepth, regions + own.regionDepth);
    total.callDepth = std::max(total.callDepth, own.callDepth + 1);
    return success();
  }

private:
  LogicalResult addRegion(Region &region, int64_t regions, Measures &total) {
    total.regionDepth = std::max(total.regionDepth, regions);
    for (Operation &op : region.getOps())
      if (failed(addOp(&op, regions, total)))
        return failure();
    return success();
  }

  LogicalResult addOp(Operation *op, int64_t regions, Measures &total) {
    ++total.numOps;
    if (failed(verifyDepths(op, regions, openCalls)) ||
        failed(verifyRanks(op, op->getResultTypes())))
      return failure();
    for (Region &region : op->getRegions())
      if (failed(addRegion(region, regions + 1, total)))
        return failure();
    if (auto call = dyn_cast<func::CallOp>(op))
      if (auto callee = symbols.lookup<func::FuncOp>(call.getCallee())) {
        llvm::SaveAndRestore deeper(openCalls, openCalls + 1);
        if (failed(addFunction(callee, regions, total)))
          return failure();
      }
    // A callee that was measured earlier has not been visited at this depth.
    if (failed(
            verifyDepths(op, total.regionDepth, openCalls + total.callDepth)))
      return failure();
    return verifyAtMost(op, total.numOps, kMaxOps,
                        "ops in a function and its calls");
  }

  static LogicalResult verifyDepths(Operation *op, int64_t regions,
                                    int64_t calls) {
    return success(
        succeeded(
            verifyAtMost(op, regions, kMaxRegionDepth, "nested regions")) &&
        succeeded(verifyAtMost(op, calls, kMaxCallDepth, "nested calls")));
  }

  const SymbolTable &symbols;
  DenseMap<Operation *, Measures> measured;
  int64_t openCalls = 0;
};
} // namespace

LogicalResult jagged::verifyLimits(ArrayRef<func::FuncOp> functions,
                                   const SymbolTable &symbols) {
  LimitVerifier verifier(symbols);
  return success(llvm::all_of(functions, [&](func::FuncOp function) {
    Measures unused;
    return succeeded(verifier.addFunction(function, /*regions=*/0, unused));
  }));
}
