// Kernels without reductions.
//
// The output is a sequence of *items*, and a warp takes a fixed number of them,
// so skew costs nothing. The warp searches once for the rows of its first and
// last item. A thread then bisects only between those two, which are usually
// the same.
//
// An item is a vector of one token. If those would be narrow, it is a *run*:
// what one row has of an aligned 16 bytes of the output, across tokens. So a
// search is paid as rarely. An input that lies like the output is loaded as a
// vector; of any other, the thread's first load brings the rest into the cache.

#include "Launch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include <numeric>

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

static constexpr int64_t kItemsPerThread = 4;

namespace {
/// Finds the rows of a warp's keys, which lie between two known ones.
class RowSearch {
public:
  /// `getStart` gives the first key of a row.
  RowSearch(CodeBuilder &b, const Kernel &kernel, Launch &launch,
            std::function<Value(Value)> getStart, Value firstKey,
            Value lastKey);

  Value find(Value key) const {
    return b.partitionPoint(firstRow, lastRow, [&](Value row) {
      return b.le(getStart(b.add(row, 1)), key);
    });
  }

private:
  CodeBuilder &b;
  std::function<Value(Value)> getStart;
  Value firstRow, lastRow;
};
} // namespace

RowSearch::RowSearch(CodeBuilder &b, const Kernel &kernel, Launch &launch,
                     std::function<Value(Value)> getStart, Value firstKey,
                     Value lastKey)
    : b(b), getStart(std::move(getStart)) {
  auto search = [&](Value key) {
    return launch.findLastRow(
        [&](Value row) { return b.le(this->getStart(row), key); });
  };
  firstRow = search(firstKey);
  // One look at the next rows usually finds the last.
  Value next = b.add(b.add(firstRow, launch.lane), 1);
  Value numRows = kernel.getNumRows();
  Value numNext = launch.countLanes(
      b.both(b.lt(next, numRows),
             b.le(this->getStart(b.min(next, numRows)), lastKey)));
  lastRow = b.choose(
      b.lt(numNext, kWarpSize), b.getIndexType(),
      [&] { return b.add(firstRow, numNext); },
      [&] { return search(lastKey); });
}

/// Launches a warp for every `perThread` items a lane, and gives `body` its
/// first and last item.
static void forEachWarp(CodeBuilder &b, const Kernel &kernel, Value numItems,
                        int64_t perThread,
                        function_ref<void(Launch &, Value, Value)> body) {
  int64_t perWarp = kWarpSize * perThread;
  Launch launch(b, kernel, b.ceilDiv(numItems, perWarp * kWarps));
  Value first = b.mul(b.add(b.mul(launch.block, kWarps), launch.warp), perWarp);
  b.when(b.both(b.lt(first, numItems), b.lt(0, kernel.getNumRows())), [&] {
    body(launch, first, b.sub(b.min(b.add(first, perWarp), numItems), 1));
  });
}

static Value countTokens(CodeBuilder &b, const RowCode &row) {
  const Kernel &kernel = row.kernel;
  return row
      .clip(b, kernel.getLastStage(), {b.index(0), kernel.getLongestRow()})
      .last;
}

template <typename... Ops>
static int64_t countOpsOf(const Stage &stage) {
  int64_t count = 0;
  stage.op->walk([&](Operation *op) { count += isa<Ops...>(op); });
  return count;
}

//===----------------------------------------------------------------------===//
// Vectors
//===----------------------------------------------------------------------===//

static void lowerToVectors(CodeBuilder &b, const Kernel &kernel,
                           const ColumnVectors &columns) {
  const Stage &stage = kernel.getLastStage();
  // Several items keep enough loads in flight, but long code would spill.
  int64_t perThread =
      countOpsOf<rt::FailOp, scf::ForOp, scf::WhileOp>(stage) > 1
          ? 1
          : kItemsPerThread;
  auto emitWarp = [&](Launch &launch, Value firstItem, Value lastItem) {
    std::optional<RowSearch> search;
    if (kernel.offsets)
      search.emplace(
          b, kernel, launch,
          [&](Value row) { return kernel.getRowBegin(b, row); },
          b.div(firstItem, columns.count), b.div(lastItem, columns.count));

    // The lanes that hold vectors of one token.
    Team team = launch.getTeam(
        std::gcd(getConstantIntValue(columns.count).value_or(1), kWarpSize));

    // All loads come before the first store, so that they overlap.
    SmallVector<StageEmitter::PendingStore> stores;
    Values isLive;
    for (int64_t i = 0; i < perThread; ++i) {
      Value item = b.add(b.add(firstItem, launch.lane), i * kWarpSize);
      Values at =
          b.delinearize(b.min(item, lastItem), {OpFoldResult(), columns.count});
      Value row = search ? search->find(at[0]) : launch.findRow(at[0]);
      RowCode code(b, kernel, row);
      Value token = b.sub(at[0], kernel.getRowBegin(b, row));
      isLive.push_back(
          b.both(b.le(item, lastItem), b.inRange(token, countTokens(b, code))));
      Values scalars = b.choose(
          isLive.back(), ValueRange(getTokenScalars(kernel, stage)).getTypes(),
          [&] {
            return StageEmitter::computeTokenScalars(b, code, stage, token,
                                                     team);
          },
          [&] {
            return llvm::map_to_vector(
                getTokenScalars(kernel, stage),
                [&](Value scalar) { return b.constant(scalar.getType(), 0); });
          });
      stores.push_back(
          StageEmitter(b, code, stage, columns.getPoints(b, at[1], token))
              .withTokenScalars(scalars)
              .prepareStore(isLive.back()));
    }
    for (auto [store, condition] : llvm::zip_equal(stores, isLive))
      b.when(condition, [&] { store.emit(b); });
  };
  forEachWarp(b, kernel, b.mul(kernel.getExtent(b), columns.count), perThread,
              emitWarp);
}

//===----------------------------------------------------------------------===//
// Runs
//===----------------------------------------------------------------------===//

namespace {
/// A product, in a form that is the same however it was multiplied out.
struct Factors {
  void multiply(OpFoldResult factor) {
    if (std::optional<int64_t> known = getConstantIntValue(factor))
      constant *= *known;
    else if (auto product = cast<Value>(factor).getDefiningOp<arith::MulIOp>())
      for (Value operand : product->getOperands())
        multiply(operand);
    else
      ++powers[cast<Value>(factor)];
  }
  bool operator==(const Factors &) const = default;

  uint64_t constant = 1;
  DenseMap<Value, int> powers;
};
} // namespace

/// Whether `operand` has whole bytes for the stage's points, one after another.
static bool isContiguous(const Stage &stage, OpOperand &operand) {
  auto view = operand.get().getDefiningOp<memref::ReinterpretCastOp>();
  linalg::GenericOp op = stage.op;
  if (!view || !op.getMatchingIndexingMap(&operand).isIdentity() ||
      !view.getType().getElementType().isIntOrFloat() ||
      view.getType().getElementTypeBitWidth() % 8 != 0)
    return false;
  Factors inner;
  for (size_t loop = stage.loopSizes.size(); loop-- > 0;) {
    Factors stride;
    stride.multiply(view.getMixedStrides()[loop]);
    if (!isOneInteger(stage.loopSizes[loop]) && stride != inner)
      return false;
    inner.multiply(stage.loopSizes[loop]);
  }
  return true;
}

/// The point after `loops`, in row-major order.
static Values advance(CodeBuilder &b, Values loops,
                      ArrayRef<OpFoldResult> sizes) {
  Value carry = b.index(1);
  for (size_t loop = loops.size(); --loop > 0;) {
    if (isOneInteger(sizes[loop]))
      continue;
    Value next = b.add(loops[loop], carry), wraps = b.eq(next, sizes[loop]);
    loops[loop] = b.select(wraps, 0, next);
    carry = b.select(wraps, 1, 0);
  }
  loops[0] = b.add(loops[0], carry);
  return loops;
}

namespace {
/// Where a run of `count` elements, at most `length`, lies in an operand.
struct Run {
  Values load(CodeBuilder &b) const;
  void store(CodeBuilder &b, ValueRange elements) const;

  Value isVector(CodeBuilder &b) const {
    return b.both(b.eq(count, length), b.eq(b.rem(start.position, length), 0));
  }
  llvm::Align getAlignment() const {
    int64_t bits = getElementTypeOrSelf(start.buffer).getIntOrFloatBitWidth();
    return llvm::Align(std::min(length * bits / 8, kVectorBytes));
  }

  StageEmitter::Address start;
  Value count;
  int64_t length;
};
} // namespace

/// The last element repeats to make up the length.
Values Run::load(CodeBuilder &b) const {
  SmallVector<Type> types(length, getElementTypeOrSelf(start.buffer));
  auto loadVector = [&] {
    Value lanes =
        loadLanes(b, start.buffer, start.position, length, getAlignment());
    return llvm::map_to_vector(llvm::seq(length), [&](int64_t i) -> Value {
      return vector::ExtractOp::create(b, lanes, i);
    });
  };
  auto loadScalars = [&] {
    return llvm::map_to_vector(llvm::seq(length), [&](int64_t i) {
      Value own = b.convert(b.min(b.sub(count, 1), i), b.getIndexType());
      return loadLanes(b, start.buffer, b.add(start.position, own), 1);
    });
  };
  return b.choose(isVector(b), types, loadVector, loadScalars);
}

void Run::store(CodeBuilder &b, ValueRange elements) const {
  auto storeVector = [&] {
    Value lanes = vector::FromElementsOp::create(
        b, getLaneType(elements[0].getType(), length), elements);
    storeLanes(b, lanes, start.buffer, start.position, getAlignment());
  };
  auto storeScalars = [&] {
    for (auto [i, element] : llvm::enumerate(elements))
      b.when(b.lt(i, count), [&] {
        storeLanes(b, element, start.buffer, b.add(start.position, i));
      });
  };
  b.when(isVector(b), storeVector, storeScalars);
}

/// Writes `count` elements of a row from `first` on, at most `runLength`.
static void emitRun(CodeBuilder &b, const RowCode &row, Value first,
                    Value count, int64_t runLength) {
  // More would take too many registers.
  constexpr size_t kMaxLoadedRuns = 4;
  const Stage &stage = row.kernel.getLastStage();
  linalg::GenericOp op = stage.op;
  SmallVector<OpFoldResult> sizes = stage.loopSizes;
  sizes[0] = OpFoldResult();
  Values start = b.delinearize(first, sizes);
  count = b.convert(count, b.getI32Type());
  auto locate = [&](OpOperand &operand) {
    return Run{StageEmitter(b, row, stage, {start}).locate(operand), count,
               runLength};
  };

  // The inputs and then the results shift through the loop's values, so the
  // body is there once.
  Values state, arguments;
  for (OpOperand *input : op.getDpsInputOperands()) {
    Value argument = op.getMatchingBlockArgument(input);
    if (arguments.size() == kMaxLoadedRuns || argument.use_empty() ||
        !isContiguous(stage, *input))
      continue;
    arguments.push_back(argument);
    state.append(locate(*input).load(b));
  }
  size_t numInputs = state.size();
  state.append(runLength, b.constant(stage.getElementType(), 0));
  state.append(start);
  auto computeNext = [&](Value i, ValueRange before) {
    Values loops = before.take_back(start.size()), after;
    StageEmitter emitter(b, row, stage, {loops});
    for (Value argument : arguments) {
      emitter.define(argument, before.front());
      llvm::append_range(after, before.slice(1, runLength - 1));
      after.push_back(before.front());
      before = before.drop_front(runLength);
    }
    llvm::append_range(after, before.slice(1, runLength - 1));
    after.push_back(emitter.prepareStore(b.lt(i, count)).value);
    after.append(advance(b, loops, sizes));
    return after;
  };
  state =
      b.loop(b.constant(count.getType(), 0), runLength, 1, state, computeNext);
  locate(op->getOpOperands().back())
      .store(b, ValueRange(state).slice(numInputs, runLength));
}

/// Item `i` is what its row `r` has of run `i - r` of the output. So each row
/// has one item more than runs end in it, and no table is needed.
static void lowerToRuns(CodeBuilder &b, const Kernel &kernel,
                        int64_t runLength) {
  Value width = b.index(b.product(kernel.getColumns()));
  auto getFirstElement = [&](Value row) {
    return b.mul(kernel.getRowBegin(b, row), width);
  };
  auto emitWarp = [&](Launch &launch, Value firstItem, Value lastItem) {
    std::optional<RowSearch> search;
    if (kernel.offsets)
      search.emplace(
          b, kernel, launch,
          [&](Value row) {
            return b.add(row, b.div(getFirstElement(row), runLength));
          },
          firstItem, lastItem);
    auto findRow = [&](Value item) {
      if (search)
        return search->find(item);
      Value rowSize = b.mul(kernel.getLongestRow(), width);
      return isOneInteger(kernel.getNumRows())
                 ? b.index(0)
                 : b.min(b.div(b.add(b.mul(item, runLength), runLength - 1),
                               b.add(rowSize, runLength)),
                         b.sub(kernel.getNumRows(), 1));
    };
    b.loop(b.add(firstItem, launch.lane), b.add(lastItem, 1), kWarpSize,
           [&](Value item) {
             Value row = findRow(item);
             RowCode code(b, kernel, row);
             Value start = b.sub(b.mul(b.sub(item, row), runLength),
                                 getFirstElement(row));
             Value first = b.max(start, 0);
             Value last = b.min(b.add(start, runLength),
                                b.mul(countTokens(b, code), width));
             b.when(b.lt(first, last), [&] {
               emitRun(b, code, first, b.sub(last, first), runLength);
             });
           });
  };
  Value size = b.mul(kernel.getExtent(b), width);
  Value numItems = b.add(kernel.getNumRows(), b.ceilDiv(size, runLength));
  forEachWarp(b, kernel, b.select(b.eq(size, 0), 0, numItems), kItemsPerThread,
              emitWarp);
}

void cuda::lowerTokenParallel(CodeBuilder &b, const Kernel &kernel) {
  const Stage &stage = kernel.getLastStage();
  ColumnVectors columns(b, kernel);
  int64_t bits = stage.getElementType().getIntOrFloatBitWidth();
  // Code with loops of its own needs all the threads that it can get.
  if (bits * columns.width >= 64 ||
      countOpsOf<scf::ForOp, scf::WhileOp>(stage) ||
      !isContiguous(stage, stage.op->getOpOperands().back()))
    return lowerToVectors(b, kernel, columns);
  lowerToRuns(b, kernel, bits == 32 ? 4 : 8);
}

void cuda::lowerGeneral(CodeBuilder &b, const Kernel &kernel) {
  Launch launch(b, kernel, b.ceilDiv(kernel.getNumRows(), kThreads));
  Value row = b.add(b.mul(launch.block, kThreads), launch.thread);
  b.when(b.lt(row, kernel.getNumRows()), [&] { RowCode(b, kernel, row); });
}
