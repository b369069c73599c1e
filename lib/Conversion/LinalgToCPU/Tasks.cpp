#include "Tasks.h"

#include "JaggedDialect/Conversion/KernelCodegen/StageEmitter.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cpu;

void cpu::emitTasks(CodeBuilder &b, Value count,
                    function_ref<void(Value)> body) {
  auto tasks = scf::ForallOp::create(b, ArrayRef<OpFoldResult>{count},
                                     ValueRange(), std::nullopt);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(tasks.getTerminator());
  body(tasks.getInductionVar(0));
}

void RowShare::forEachPiece(CodeBuilder &b, Operand count, Operand length,
                            function_ref<void(Value)> body) const {
  Value first = b.ceilDiv(b.max(window.first, 0), length);
  b.loop(first, b.min(b.ceilDiv(window.last, length), count), 1, body);
}

void cpu::emitRowTasks(CodeBuilder &b, const Kernel &kernel,
                       const TaskGrid &grid, function_ref<void()> setUp,
                       function_ref<void(const RowShare &)> body) {
  Value numRows = kernel.getNumRows();
  Value numRanges =
      b.ceilDiv(b.add(kernel.getExtent(b), numRows), grid.positionsPerTask);
  auto startOf = [&](Value row) {
    return b.add(kernel.getRowBegin(b, row), row);
  };
  emitTasks(b, b.mul(numRanges, grid.numGroups), [&](Value task) {
    if (setUp)
      setUp();
    if (grid.zeroesSlack)
      b.when(b.eq(task, 0),
             [&] { kernel.emitZeroSlack(b, b.index(0), b.index(1)); });
    Values at = b.delinearize(task, {numRanges, grid.numGroups});
    Value first = b.mul(at[0], grid.positionsPerTask);
    Value last = b.add(first, grid.positionsPerTask);
    Value firstRow = b.partitionPoint(0, numRows, [&](Value row) {
      return b.le(startOf(b.add(row, 1)), first);
    });
    Value lastRow = b.partitionPoint(
        firstRow, b.min(b.add(firstRow, grid.positionsPerTask), numRows),
        [&](Value row) { return b.lt(startOf(row), last); });
    b.loop(firstRow, lastRow, 1, [&](Value row) {
      Value start = startOf(row);
      body({row,
            kernel.getRowLength(b, row),
            {b.sub(first, start), b.sub(last, start)},
            at[1]});
    });
    if (grid.endsInFence)
      LLVM::FenceOp::create(b, LLVM::AtomicOrdering::seq_cst);
  });
}

void cpu::forEachVector(CodeBuilder &b, Operand first, Operand last,
                        int64_t widest, int64_t narrow,
                        function_ref<void(Value, int64_t)> body,
                        Remainder remainder) {
  Value next = b.index(first);
  auto cover = [&](int64_t width) {
    Value end = b.sub(last, b.rem(b.sub(last, next), width));
    std::optional<int64_t> count = getConstantIntValue(b.sub(end, next));
    if (count == width)
      body(next, width);
    else if (count != 0)
      b.loop(next, end, width, [&](Value i) { body(i, width); });
    next = end;
  };
  cover(widest);
  if (std::optional<int64_t> rest = getConstantIntValue(b.sub(last, next))) {
    // Powers of two, as LLVM would widen a vector of 36 lanes to 64.
    for (int64_t left = *rest; left > 0;) {
      int64_t width = left < narrow ? left : llvm::bit_floor<uint64_t>(left);
      body(b.sub(last, left), width);
      left -= width;
    }
    return;
  }
  if (widest == 1)
    return;
  narrow = std::min(narrow, widest);
  if (widest > 4 * narrow)
    cover(2 * narrow);
  if (remainder == Remainder::Scalars) {
    if (narrow < widest)
      cover(narrow);
    return cover(1);
  }
  b.when(
      b.le(narrow, b.sub(last, first)),
      [&] {
        b.loop(next, last, narrow,
               [&](Value i) { body(b.min(i, b.sub(last, narrow)), narrow); });
      },
      [&] { cover(1); });
}

std::optional<unsigned> cpu::chooseLaneColumn(const Kernel &kernel) {
  uint64_t count = 1;
  for (OpFoldResult size : kernel.getColumns())
    count = llvm::SaturatingMultiply<uint64_t>(
        count, getConstantIntValue(size).value_or(0));
  auto suitsTokens = [&](const Stage &stage) {
    // Each column would repeat the loops, which they otherwise share.
    if (!getTokenScalars(kernel, stage).empty())
      return false;
    LaneAnalysis analysis(stage, 0);
    return stage.loopSizes.size() == kernel.getColumns().size() ||
           (analysis.isVectorizable() && !analysis.hasWideGathers() &&
            !analysis.hasPerLaneLoops());
  };
  if (count > 0 && count <= kMaxSmallStride &&
      llvm::all_of(kernel.stages, suitsTokens))
    return std::nullopt;
  return findLaneColumn(kernel.getColumns());
}

SmallVector<Values> cpu::listColumns(CodeBuilder &b, const Kernel &kernel) {
  return llvm::map_to_vector(
      llvm::seq(*getConstantIntValue(b.product(kernel.getColumns()))),
      [&](int64_t i) {
        return b.delinearize(b.index(i), kernel.getColumns());
      });
}

void cpu::storeTokens(CodeBuilder &b, const RowCode &row, Value token,
                      int64_t width,
                      function_ref<Value(size_t, unsigned)> getTotal) {
  const Stage &stage = row.kernel.getLastStage();
  SmallVector<Values> columns = listColumns(b, row.kernel);
  auto count = static_cast<int64_t>(columns.size());
  Values lanes;
  for (auto [column, loops] : llvm::enumerate(columns)) {
    loops.insert(loops.begin(), token);
    lanes.push_back(
        StageEmitter(b, row, stage, {loops, 0, width}, [&](unsigned i) {
          return getTotal(column, i);
        }).getResult());
  }
  Value run = lanes.front();
  if (count > 1 && width == 1) {
    run = vector::FromElementsOp::create(b, getLaneType(run.getType(), count),
                                         lanes);
  } else if (count > 1) {
    for (int64_t column = 1; column < count; ++column) {
      // A shuffle lowers to one instruction only for vectors of one length.
      Value part = vector::ShuffleOp::create(
          b, lanes[column], lanes[column],
          llvm::map_to_vector(llvm::seq(column * width),
                              [&](int64_t i) { return i % width; }));
      run = vector::ShuffleOp::create(
          b, run, part, llvm::to_vector(llvm::seq((column + 1) * width)));
    }
    run = vector::ShuffleOp::create(
        b, run, run,
        llvm::map_to_vector(llvm::seq(count * width), [&](int64_t i) {
          return i % count * width + i / count;
        }));
  }
  StageEmitter(b, row, stage, {columns.front()}).storeRun(run);
}

int64_t cpu::chooseWidth(const Kernel &kernel, Target target,
                         int64_t numRegisters) {
  std::optional<unsigned> column = chooseLaneColumn(kernel);
  // Narrow floats are computed as f32.
  int64_t lanes = target.getLanes(Float32Type::get(kernel.op->getContext()));
  for (const Stage &stage : kernel.stages) {
    size_t numLeading = stage.loopSizes.size() - kernel.getColumns().size();
    LaneAnalysis analysis(stage, column ? numLeading + *column : 0);
    if (!analysis.isVectorizable())
      return 1;
    if (analysis.hasGathers() || analysis.hasPerLaneLoops())
      numRegisters = 1;
  }
  return lanes * numRegisters;
}

Value cpu::createStackBuffer(CodeBuilder &b, int64_t size, Type element) {
  // A vector across two cache lines takes twice as long.
  return memref::AllocaOp::create(b, MemRefType::get({size}, element),
                                  b.getI64IntegerAttr(kCacheLineBytes));
}
