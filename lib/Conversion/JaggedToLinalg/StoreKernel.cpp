// The kernel that stores a tensor, and the choice of its schedule.
//
// The kernel starts as one token-parallel stage. When that stage reads a
// reduction at its own loop indices, the reduction becomes an earlier stage,
// and what it does with the token axis decides the schedule:
//
//   reads the reduction at   it reduces            schedule
//   all loops                tokens                row_reduction or ragged_k
//   all loops                a product's k         ragged_m
//   all loops but the token  the same tokens       row_softmax
//
// A short reduction within each token, as in a norm, is a loop in the stage
// that reads it. Any other gets a kernel of its own, where as a last resort it
// is a loop too.

#include "ElementEmitter.h"
#include "Kernels.h"
#include "StageBuilder.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;

using rt::Schedule;

namespace {
/// For each axis of a reduction's result, the loop that indexes it, or one of
/// these.
using AxisLoops = SmallVector<int>;
constexpr int kUnitAxis = -1, kOuterAxis = -2;

using Factors = std::optional<std::pair<Value, Value>>;

class StoreKernel {
public:
  StoreKernel(EntryLowering &entry, MapRowsOp map, Value tensor,
              const Storage &storage);
  rt::KernelOp emit();

  /// `loops` stands for the last stage's loops; a null one is not available.
  Value readAccumulator(const Reduction &reduction, ValueRange indices,
                        ValueRange loops, ArrayRef<Value> guarded);
  /// `token` is the stage's own token loop, if it has one.
  ReductionPolicy::Placement place(OpResult result, ValueRange indices,
                                   ValueRange loops, Value token);

private:
  struct Accumulator {
    Operation *source;
    AxisLoops axes;
    Value buffer;
  };

  std::optional<AxisLoops> matchAxes(const Reduction &reduction,
                                     ValueRange indices, ValueRange loops);
  bool coversLoops(const AxisLoops &axes, unsigned firstLoop) const;
  Factors getFactors(const Reduction &reduction, const AxisLoops &axes, int m);
  bool hasTokensOfKernel(const Reduction &reduction);
  std::optional<Schedule> pickSchedule(const Reduction &reduction,
                                       const AxisLoops &axes);
  Value emitAccumulator(const Reduction &reduction, const AxisLoops &axes,
                        Schedule schedule);

  EntryLowering &entry;
  Value tensor;
  const Storage &storage;
  Shape outerSizes, loopSizes;
  KernelBuilder kernel;
  SmallVector<Accumulator> accumulators;
};

struct StagePolicy final : ReductionPolicy {
  StagePolicy(StoreKernel &store, ValueRange loops, Value token)
      : store(store), loops(loops), token(token) {}

  Value readAccumulator(const Reduction &reduction, ValueRange indices,
                        ArrayRef<Value> guarded) override {
    return store.readAccumulator(reduction, indices, loops, guarded);
  }
  Placement place(OpResult result, ValueRange indices) override {
    return store.place(result, indices, loops, token);
  }

  StoreKernel &store;
  Values loops;
  Value token;
};
} // namespace

/// The leading axes that are rows of the kernel, if `tensor` is a reduction.
static Shape getOuterSizes(EntryLowering &entry, Value tensor,
                           const Storage &storage) {
  std::optional<Reduction> reduction = Reduction::match(tensor, entry.labels);
  if (!reduction || !storage.raggedAxes.empty() || entry.isStored(tensor))
    return {};
  return Shape(
      ArrayRef(storage.shape).take_front(reduction->getNumOuterAxes()));
}

/// Several ragged axes share the token loop.
static Shape getLoopSizes(const Storage &storage, size_t numOuter) {
  Shape loops = storage.getDenseSizes();
  loops.erase(loops.begin(), loops.begin() + numOuter);
  if (!storage.raggedAxes.empty() || loops.empty())
    loops.insert(loops.begin(), getProduct(storage.getRaggedSizes()));
  return loops;
}

static Domain getInitialDomain(EntryLowering &entry, MapRowsOp map,
                               const Storage &storage,
                               ArrayRef<Size> outerSizes, const Size &tokens) {
  if (!storage.raggedAxes.empty())
    return storage.domain;
  Size rows = map ? entry.getDomain(map.getRows()).rows : 1;
  return {rows * getProduct(outerSizes), tokens};
}

StoreKernel::StoreKernel(EntryLowering &entry, MapRowsOp map, Value tensor,
                         const Storage &storage)
    : entry(entry), tensor(tensor), storage(storage),
      outerSizes(getOuterSizes(entry, tensor, storage)),
      loopSizes(getLoopSizes(storage, outerSizes.size())),
      kernel(entry, tensor.getLoc(), Schedule::TokenParallel,
             getInitialDomain(entry, map, storage, outerSizes, loopSizes[0]),
             map, outerSizes) {}

rt::KernelOp StoreKernel::emit() {
  CodeBuilder &b = kernel.b;
  auto evaluate = [&](const Size &size) { return kernel.evaluate(size); };
  Value offset = kernel.getRowOffset(storage);
  if (!outerSizes.empty())
    offset =
        b.add(b.mul(kernel.getKernelRow(), evaluate(getProduct(loopSizes))),
              evaluate(storage.base));
  Value output = kernel.createView(storage.buffer, getAsOpFoldResult(offset),
                                   loopSizes, getStrides(loopSizes));

  emitStage(kernel, loopSizes, {}, output, [&](ValueRange loops, Value) {
    Values ragged = b.delinearize(
        loops[0], llvm::map_to_vector(storage.getRaggedSizes(), evaluate));
    Values indices = kernel.outerIndices;
    llvm::append_range(indices, loops.drop_front(ragged.empty() ? 0 : 1));
    for (auto [axis, index] : llvm::zip_equal(storage.raggedAxes, ragged))
      indices.insert(indices.begin() + axis, index);
    indices.truncate(storage.shape.size());
    StagePolicy policy(*this, loops, loops[0]);
    return kernel.toStored(
        ElementEmitter(kernel, &policy).emitRoot(tensor, indices));
  });
  return kernel.op;
}

std::optional<AxisLoops> StoreKernel::matchAxes(const Reduction &reduction,
                                                ValueRange indices,
                                                ValueRange loops) {
  // An outer axis stands for the same axis of the reduction.
  bool isRoot = reduction.op == tensor.getDefiningOp();
  if (!isRoot && (!outerSizes.empty() || reduction.getNumOuterAxes()))
    return std::nullopt;
  AxisLoops axes;
  for (auto [axis, index] : llvm::enumerate(indices)) {
    auto loop = static_cast<int>(llvm::find(loops, index) - loops.begin());
    if (axis < outerSizes.size())
      axes.push_back(kOuterAxis);
    else if (!reduction.getLoopOfAxis(axis))
      axes.push_back(kUnitAxis);
    else if (std::cmp_less(loop, loops.size()) &&
             !llvm::is_contained(axes, loop))
      axes.push_back(loop);
    else
      return std::nullopt;
  }
  return axes;
}

/// Whether `axes` are the loops from `firstLoop` on, ignoring those of size 1.
bool StoreKernel::coversLoops(const AxisLoops &axes, unsigned firstLoop) const {
  return llvm::all_of(llvm::seq<unsigned>(loopSizes.size()),
                      [&](unsigned loop) {
                        return llvm::is_contained(axes, static_cast<int>(loop))
                                   ? loop >= firstLoop
                                   : loop < firstLoop || loopSizes[loop] == 1;
                      });
}

/// The factors of a product whose m is loop `m` and whose n is the last loop.
Factors StoreKernel::getFactors(const Reduction &reduction,
                                const AxisLoops &axes, int m) {
  int n = static_cast<int>(loopSizes.size()) - 1;
  const int *mAxis = llvm::find(axes, m), *nAxis = llvm::find(axes, n);
  if (n == 0 || mAxis == axes.end() || nAxis == axes.end())
    return std::nullopt;
  return reduction.getFactors(
      reduction.getLoopOfAxis(mAxis - axes.begin()).value_or(0),
      reduction.getLoopOfAxis(nAxis - axes.begin()).value_or(0));
}

bool StoreKernel::hasTokensOfKernel(const Reduction &reduction) {
  const Size &tokens = reduction.loopSizes[reduction.tokenLoop];
  if (!entry.labels.isRagged(tokens))
    return !kernel.getDomain().offsets && kernel.getDomain().tokens == tokens;
  Value partition = entry.labels.findBoundingPartition(kernel.map, tokens);
  return partition && entry.getDomain(partition) == kernel.getDomain();
}

/// A product of a few elements is faster as plain sums than as one tile.
static bool fillsTile(ArrayRef<Size> sizes) {
  constexpr int64_t kFewElements = 16;
  return getProduct(sizes.take_back(2)).getConstant().value_or(INT64_MAX) >
         kFewElements;
}

std::optional<Schedule> StoreKernel::pickSchedule(const Reduction &reduction,
                                                  const AxisLoops &axes) {
  Schedule current = kernel.op.getSchedule();
  if (current == Schedule::RowReduction || current == Schedule::RowSoftmax) {
    if (coversLoops(axes, current == Schedule::RowSoftmax) &&
        hasTokensOfKernel(reduction))
      return current;
    return std::nullopt;
  }
  if (current != Schedule::TokenParallel)
    return std::nullopt;

  if (coversLoops(axes, 0)) {
    bool hasRaggedK =
        entry.labels.isRagged(reduction.loopSizes[reduction.tokenLoop]);
    bool isDense = storage.raggedAxes.empty();
    if (!(isDense && (hasRaggedK || reduction.prefersSplittingK())) &&
        getFactors(reduction, axes, 0))
      return fillsTile(
                 {reduction.loopSizes[reduction.tokenLoop], loopSizes.back()})
                 ? std::optional(Schedule::RaggedM)
                 : std::nullopt;
    if (isDense)
      return getFactors(reduction, axes,
                        static_cast<int>(loopSizes.size()) - 2) &&
                     fillsTile(loopSizes)
                 ? Schedule::RaggedK
                 : Schedule::RowReduction;
  }
  if (coversLoops(axes, 1) && hasTokensOfKernel(reduction))
    return Schedule::RowSoftmax;
  return std::nullopt;
}

Value StoreKernel::emitAccumulator(const Reduction &reduction,
                                   const AxisLoops &axes, Schedule schedule) {
  kernel.op.setSchedule(schedule);
  const Size &reduced = reduction.loopSizes[reduction.tokenLoop];
  if (accumulators.empty() &&
      (schedule == Schedule::RowReduction || schedule == Schedule::RaggedK))
    kernel.setDomain(entry.labels.isRagged(reduced)
                         ? entry.getDomainFor(kernel.map, reduced)
                         : Domain{kernel.getDomain().rows, reduced});

  // The stage has the last stage's loops, with the reduced loop in place of the
  // token loop, in front of them or behind them.
  Shape stageSizes = loopSizes;
  unsigned reducedLoop = 0, shift = 0;
  Factors factors;
  if (schedule == Schedule::RowSoftmax) {
    stageSizes[0] = reduced;
  } else if (schedule == Schedule::RaggedM) {
    unsigned axis = llvm::find(axes, 0) - axes.begin();
    stageSizes[0] =
        reduction.loopSizes[reduction.getLoopOfAxis(axis).value_or(0)];
    reducedLoop = stageSizes.size();
    stageSizes.push_back(reduced);
    factors = getFactors(reduction, axes, 0);
  } else {
    shift = 1;
    stageSizes.insert(stageSizes.begin(), reduced);
    if (schedule == Schedule::RaggedK)
      factors =
          getFactors(reduction, axes, static_cast<int>(loopSizes.size()) - 2);
  }

  if (factors)
    explainUntiled(kernel.op, reduction, loopSizes.back(), entry.labels);

  CodeBuilder &b = kernel.b;
  Value buffer = createAccumulator(kernel, stageSizes, reducedLoop, reduction);
  emitStage(kernel, stageSizes, reducedLoop, buffer,
            [&](ValueRange stageLoops, Value partial) {
              Values loops(stageLoops.slice(shift, loopSizes.size()));
              if (schedule == Schedule::RowSoftmax)
                loops[0] = Value();
              Values point(reduction.loopSizes.size());
              for (auto [loop, size] : llvm::zip(point, reduction.loopSizes))
                if (size == 1)
                  loop = b.index(0);
              for (auto [axis, loop] : llvm::enumerate(axes))
                if (std::optional<unsigned> own = reduction.getLoopOfAxis(axis))
                  point[*own] = loop == kOuterAxis ? kernel.outerIndices[axis]
                                                   : loops[loop];
              point[reduction.tokenLoop] = stageLoops[reducedLoop];
              StagePolicy policy(*this, loops, stageLoops[0]);
              Value term = ElementEmitter(kernel, factors ? nullptr : &policy)
                               .emitTerm(reduction, point, factors);
              return combine(b, reduction, partial, term);
            });
  accumulators.push_back({reduction.op, axes, buffer});
  return buffer;
}

Value StoreKernel::readAccumulator(const Reduction &reduction,
                                   ValueRange indices, ValueRange loops,
                                   ArrayRef<Value> guarded) {
  std::optional<AxisLoops> axes = matchAxes(reduction, indices, loops);
  if (!axes)
    return {};
  auto *known = llvm::find_if(accumulators, [&](const Accumulator &other) {
    return other.source == reduction.op && other.axes == *axes;
  });
  std::optional<Schedule> schedule = known != accumulators.end()
                                         ? kernel.op.getSchedule()
                                         : pickSchedule(reduction, *axes);
  if (!schedule)
    return {};
  // A stage computes all columns, whatever guards this read. Only `ragged_m`
  // bounds a kept loop, the token loop, by the reduction's own size.
  for (int loop : *axes)
    if (loop >= (schedule == Schedule::RaggedM ? 1 : 0) &&
        llvm::is_contained(guarded, loops[loop]))
      return {};
  Value buffer = known != accumulators.end()
                     ? known->buffer
                     : emitAccumulator(reduction, *axes, *schedule);
  return memref::LoadOp::create(
      kernel.b, buffer, loops.drop_front(schedule == Schedule::RowSoftmax));
}

ReductionPolicy::Placement StoreKernel::place(OpResult result,
                                              ValueRange indices,
                                              ValueRange loops, Value token) {
  // On a GPU, each warp that shares a token repeats its loop.
  constexpr int64_t kMaxTermsPerToken = 1024;
  if (result == tensor)
    return ReductionPolicy::LoopHere;
  std::optional<Reduction> reduction = Reduction::match(result, entry.labels);
  if (!reduction || reduction->isMatrixProduct())
    return ReductionPolicy::OwnKernel;
  Size terms = 1;
  for (unsigned loop : reduction->reducedLoops)
    terms = terms * reduction->loopSizes[loop];
  if (entry.labels.isRagged(terms))
    return ReductionPolicy::OwnKernel;

  // Read once for each element, it costs no more here than on its own.
  std::optional<AxisLoops> axes = matchAxes(*reduction, indices, loops);
  if (axes && coversLoops(*axes, 0) && !storage.raggedAxes.empty())
    return ReductionPolicy::LoopHere;
  Values varying;
  for (auto [axis, index] : llvm::enumerate(indices))
    if (reduction->getLoopOfAxis(axis))
      varying.push_back(index);
  if (varying == Values{token} &&
      terms.getConstant().value_or(INT64_MAX) <= kMaxTermsPerToken)
    return ReductionPolicy::LoopPerToken;
  return ReductionPolicy::OwnKernel;
}

rt::KernelOp jagged::emitStoreKernel(EntryLowering &entry, MapRowsOp map,
                                     Value tensor, const Storage &storage) {
  return StoreKernel(entry, map, tensor, storage).emit();
}
