// How a sweep's sums reach the results, directly or as a split row's partials.

#include "Sweep.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cuda;

void Sweep::store(const Stage &stage, const Matrices &sums, TokenRange tokens,
                  Value first, int64_t width) {
  int64_t numColumns = attention.getNumColumns(stage);
  bool isHeld = llvm::is_contained(attention.heldStores, &stage);
  Matrices inputs;
  stage.op->walk([&](memref::LoadOp load) {
    for (const auto &[sum, matrix] : sums)
      if (sum->getOutput() == load.getMemRef())
        inputs[sum] = matrix;
  });
  width = numColumns == 1
              ? 1
              : std::min<int64_t>(width, llvm::alignTo(numColumns, 16));
  for (const Registers &input : llvm::make_second_range(inputs))
    width = std::max(width, input.columns);
  auto start = [&](Value token, Value column, int64_t lanes, ValueRange x) {
    Value zero = b.index(0);
    return StageEmitter(b, task.row, stage,
                        attention.getPoints(task.batch, isHeld ? token : zero,
                                            isHeld ? zero : token, column,
                                            attention.columnLoop, lanes),
                        getReader(inputs, x));
  };
  auto exists = [&](Value row, Value column) {
    return b.both(b.lt(b.add(tokens.first, row), tokens.last),
                  b.lt(b.add(first, column), numColumns));
  };
  if (!units.storesLines(stage))
    return forEach(
        getValues(inputs), width, [&](Value row, Value column, ValueRange x) {
          b.when(exists(row, column), [&] {
            start(b.add(tokens.first, row), b.add(first, column), 1, x).store();
          });
        });
  // What does not exist reads a neighbour, so that no load is in a branch.
  Registers result = units.map(
      getValues(inputs), width, stage.getElementType(),
      [&](Value row, Value column, ValueRange x) {
        Value token = b.min(b.add(tokens.first, row), b.sub(tokens.last, 1));
        return Values{
            start(token, b.min(b.add(first, column), numColumns - 1), 1, x)
                .getResult()};
      })[0];
  units.storeLines(stage, result, tokens, {first, b.index(numColumns)},
                   [&](Value token, Value column, int64_t lanes) {
                     return start(token, column, lanes, {});
                   });
}

void Sweep::store() {
  for (const Stage *stage : attention.heldStores)
    store(*stage, state, task.held, firstColumn, units.passWidth);
}

Value Sweep::locatePartial(Value number, const Stage *stage, Value row,
                           Value column) {
  int64_t pitch = units.getPartialsPitch(), offset = 0;
  for (const auto &[other, matrix] :
       llvm::make_range(state.begin(), state.find(stage)))
    offset += matrix.columns;
  Value pass =
      b.mul(b.div(firstColumn, units.passWidth), pitch / units.countPasses());
  return b.add(b.mul(b.add(b.mul(number, AttentionUnits::kRows), row), pitch),
               b.add(b.add(pass, offset), column));
}

void Sweep::savePartials(Value partials) {
  for (const auto &[stage, matrix] : state)
    forEach(matrix, matrix.columns, [&](Value row, Value column, ValueRange x) {
      storeLanes(b, x[0], partials,
                 locatePartial(task.number, stage, row, column));
    });
}

void Sweep::addPartials(Value partials, Value last, Value step) {
  auto addPiece = [&](Value number, ValueRange carried) {
    assign(llvm::make_second_range(state), carried);
    auto load = [&](const Stage *stage, Value row, Value column) {
      return loadLanes(b, partials, locatePartial(number, stage, row, column),
                       1);
    };
    SmallVector<Registers> scales;
    if (attention.peak)
      scales =
          units.map(state[attention.peak], 1, SmallVector(3, attention.element),
                    [&](Value row, Value column, ValueRange x) {
                      auto [peak, lhs, rhs] = attention.mergePeaks(
                          b, x[0], load(attention.peak, row, column));
                      return Values{peak, lhs, rhs};
                    });
    for (auto &[stage, matrix] : state) {
      SmallVector<Registers> inputs = scales;
      inputs.push_back(matrix);
      auto add = [&](Value row, Value column, ValueRange x) {
        Attention::Rescaling rescaling;
        if (attention.peak)
          rescaling = {x[0], x[1], x[2]};
        return Values{rescaling.add(b, x.back(), load(stage, row, column))};
      };
      matrix = stage == attention.peak ? scales[0]
                                       : units.map(inputs, matrix.columns,
                                                   attention.element, add)[0];
    }
    return flatten(llvm::make_second_range(state));
  };
  assign(llvm::make_second_range(state),
         b.loop(task.number, last, step,
                flatten(llvm::make_second_range(state)), addPiece));
}
