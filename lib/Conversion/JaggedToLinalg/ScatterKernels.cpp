// A scatter with two ragged axes, such as the gradient of a score bias.
//
// Sorting its indices would take memory for every pair of tokens. Instead each
// row deals its lines to a fixed number of groups. A group adds its updates, as
// they are computed, to a private copy of the table, and a second kernel sums
// the copies. The number of groups follows from sizes alone, so the order of
// the sums is fixed.
//
// A scatter of narrow entries on a CPU is one such group, which adds to the
// result itself.

#include "ElementEmitter.h"
#include "JaggedDialect/Conversion/KernelReasons.h"
#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"
#include "Kernels.h"

using namespace mlir;
using namespace mlir::jagged;

/// The copies hold at most this many elements, unless one for each row is more.
static constexpr int64_t kMaxElements = 1 << 24, kMaxGroups = 1024;

bool jagged::scattersIntoCopies(ScatterAddOp op, SizeLabels &labels) {
  Shape indices = labels.getShape(op.getIndices());
  return llvm::count_if(
             indices, [&](const Size &size) { return labels.isRagged(size); }) >
             1 &&
         !labels.anyRagged(labels.getShape(op.getDest()));
}

namespace {
/// Emits the work of one group.
struct GroupScatter {
  /// Loops over the axes of the updates that `at` does not have yet. `entry` is
  /// the index there, once `at` has all axes of the indices.
  void emitLoops(Values at, Value entry);

  KernelBuilder &kernel;
  ScatterAddOp op;
  Shape sizes;
  /// The axis whose lines are dealt to the groups.
  std::optional<size_t> dealtAxis;
  OpFoldResult numGroups;
  Value copy;
};
} // namespace

void GroupScatter::emitLoops(Values at, Value entry) {
  CodeBuilder &b = kernel.b;
  size_t indexRank = op.getIndices().getType().getRank();
  if (at.size() == indexRank && !entry) {
    entry = b.convert(ElementEmitter(kernel).element(op.getIndices(), at),
                      b.getIndexType());
    b.when(b.inRange(entry, kernel.evaluate(Size::dim(op.getDest(), 0))),
           [&] { emitLoops(at, entry); });
    return;
  }
  if (at.size() < sizes.size()) {
    bool isDealt = at.size() == dealtAxis;
    Value first = isDealt ? kernel.outerIndices[0] : b.index(0);
    OpFoldResult step = isDealt ? numGroups : b.getIndexAttr(1);
    b.loop(first, kernel.evaluate(sizes[at.size()]), step, [&](Value i) {
      at.push_back(i);
      emitLoops(at, entry);
    });
    return;
  }
  Values target = {entry};
  llvm::append_range(target, ArrayRef(at).drop_front(indexRank));
  Type wide = getElementTypeOrSelf(copy);
  Value update =
      b.convert(ElementEmitter(kernel).element(op.getUpdates(), at), wide);
  kernel.store(b.add(kernel.load(copy, target, wide), update), copy, target);
}

static void scatterIntoResult(EntryLowering &entry, ScatterAddOp op,
                              const Storage &result) {
  emitStoreKernel(entry, {}, op.getDest(), result);
  Shape sizes = entry.labels.getShape(op.getUpdates());
  KernelBuilder kernel(entry, op.getLoc(), rt::Schedule::General,
                       {1, getProduct(sizes)});
  addReason(kernel.op, "scatters narrow entries in their order");
  GroupScatter{kernel, op, sizes, {}, {}, kernel.getView(op, result)}.emitLoops(
      {}, {});
}

void jagged::emitScatterKernels(EntryLowering &entry, ScatterAddOp op,
                                const Storage &result) {
  MapRowsOp map = getDefiningMap(op);
  if (!map)
    return scatterIntoResult(entry, op, result);
  SizeLabels &labels = entry.labels;
  Shape sizes = labels.getShape(op.getIndices());
  size_t dealtAxis =
      llvm::find_if(sizes,
                    [&](const Size &size) { return labels.isRagged(size); }) -
      sizes.begin();
  llvm::append_range(sizes, llvm::drop_begin(result.shape));

  Size rows = entry.getDomain(map.getRows()).rows;
  Size table = getProduct(result.shape);
  Size lines = Size::quotient(
      labels.boundTotal(map, sizes[dealtAxis]).value_or(rows * kMaxGroups),
      rows);
  Size room = Size::quotient(kMaxElements, rows * table);
  Size groups = Size::max(Size::min(Size::min(lines, room), kMaxGroups), 1);
  Type wide = getAccumulatorType(op.getType().getElementType());
  Value copies = entry.allocate({rows * groups, table}, wide);
  {
    Size cost = table + Size::quotient(lines * lines, groups);
    KernelBuilder kernel(entry, op.getLoc(), rt::Schedule::General,
                         {rows * groups, cost}, map, groups);
    addReason(kernel.op, "scatters in a fixed order into copies of the result");
    CodeBuilder &b = kernel.b;
    Value number = kernel.getKernelRow();
    b.loop(0, kernel.evaluate(table), 1, [&](Value i) {
      kernel.store(b.constant(wide, 0), copies, {number, i});
    });
    Value copy = kernel.createView(
        copies, getAsOpFoldResult(b.mul(number, kernel.evaluate(table))),
        result.shape, getStrides(result.shape));
    GroupScatter{kernel, op, sizes, dealtAxis, kernel.evaluate(groups), copy}
        .emitLoops({}, {});
  }
  emitSumOfCopies(entry, op, copies, result.isPerRow ? groups : rows * groups,
                  result);
}

void jagged::emitSumOfCopies(EntryLowering &entry, ScatterAddOp op,
                             Value copies, const Size &groups,
                             const Storage &result) {
  MapRowsOp map = result.isPerRow ? getDefiningMap(op) : nullptr;
  Size rows = map ? entry.getDomain(map.getRows()).rows : 1;
  Size table = getProduct(result.shape);
  Type element = op.getType().getElementType();
  Type wide = getAccumulatorType(element);
  KernelBuilder kernel(entry, op.getLoc(), rt::Schedule::General,
                       {rows * table, groups}, map, result.shape);
  addReason(kernel.op, "sums the copies of a scatter's result");
  CodeBuilder &b = kernel.b;
  Value first = map ? b.mul(kernel.row, kernel.evaluate(groups)) : b.index(0);
  Value position = b.rem(kernel.getKernelRow(), kernel.evaluate(table));
  Value start = map ? b.convert(ElementEmitter(kernel).element(
                                    op.getDest(), kernel.outerIndices),
                                wide)
                    : b.constant(wide, 0);
  Value total = b.loop(
      first, b.add(first, kernel.evaluate(groups)), 1, start,
      [&](Value number, ValueRange sum) -> Values {
        return {b.add(sum[0], kernel.load(copies, {number, position}, wide))};
      })[0];
  kernel.store(b.convert(total, element), kernel.getView(op, result),
               kernel.outerIndices);
}
