#include "AttentionBlock.h"

#include "JaggedDialect/Transforms/Attention/PairSum.h"
#include "Tasks.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::cpu;

static int64_t roundUp(int64_t size, int64_t multiple) {
  return llvm::alignTo(size, multiple);
}

Matrix Matrix::allocate(CodeBuilder &b, int64_t rows, int64_t pitch,
                        Type element) {
  return {createStackBuffer(b, rows * pitch, element), b.index(0), pitch};
}

Matrix Matrix::from(CodeBuilder &b, Operand row, Operand column) const {
  return {buffer, b.add(b.add(offset, b.mul(row, pitch)), column), pitch};
}

Value Matrix::load(CodeBuilder &b, Operand row, Operand column,
                   int64_t width) const {
  return loadLanes(b, buffer, from(b, row, column).offset, width);
}

void Matrix::store(CodeBuilder &b, Value lanes, Operand row,
                   Operand column) const {
  storeLanes(b, lanes, buffer, from(b, row, column).offset);
}

Value cpu::createLaneMask(CodeBuilder &b, Value count, int64_t width) {
  auto type = VectorType::get(width, b.getI32Type());
  Value steps = arith::ConstantOp::create(
      b, b.getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(width))));
  return b.lt(steps, vector::BroadcastOp::create(
                         b, type, b.convert(count, b.getI32Type())));
}

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

/// The number of lines in a panel's state, and the first of each stage.
static int64_t layOutState(const Attention &attention, Target target,
                           DenseMap<const Stage *, int64_t> &firstLines) {
  int64_t count = 0;
  for (const Attention::Sum &sum : attention.sums)
    if (!attention.isOverHeld(sum))
      firstLines[sum.stage] = std::exchange(
          count, count + roundUp(attention.getNumColumns(*sum.stage),
                                 target.getLanes(attention.element)));
  for (const Attention::Sum &total : attention.totals)
    firstLines[total.stage] = count++;
  if (attention.peak)
    firstLines[attention.peak] = count++;
  return count;
}

static int64_t countLines(const Attention &attention, Target target) {
  DenseMap<const Stage *, int64_t> unused;
  return layOutState(attention, target, unused);
}

int64_t AttentionBlock::choosePanelWidth(const Attention &attention,
                                         Target target) {
  int64_t lanes = target.getLanes(attention.element);
  int64_t width = TileProduct(attention.element, target).width;
  // A narrow panel wastes less along a mask's edge and at a row's end. Only the
  // products of large heads gain more from four registers than from two.
  constexpr int64_t kSmallHead = 64;
  if (llvm::all_of(attention.factors, [](const Attention::Factor &factor) {
        return factor.width <= kSmallHead;
      }))
    width = 2 * lanes;
  int64_t count = getConstantIntValue(attention.heldSize).value_or(width);
  // A few queries would leave whole registers of a wide panel idle.
  while (width > lanes && roundUp(count, width / 2) < roundUp(count, width))
    width /= 2;
  return width;
}

int64_t AttentionBlock::chooseSize(const Attention &attention, Target target) {
  // A larger block packs each streamed tile less often, but has to stay in the
  // second-level cache.
  constexpr int64_t kBytes = 288 << 10, kMaxTokens = 256;
  int64_t numLines = countLines(attention, target);
  for (const Attention::Factor &factor : attention.factors)
    numLines += factor.isHeld ? factor.width : 0;
  int64_t tokens = std::clamp(
      kBytes * 8 / attention.element.getIntOrFloatBitWidth() / numLines,
      kFewQueries, kMaxTokens);
  int64_t width = choosePanelWidth(attention, target);
  return roundUp(std::clamp<int64_t>(
                     getConstantIntValue(attention.heldSize).value_or(tokens),
                     1, tokens / width * width),
                 width);
}

AttentionBlock::AttentionBlock(CodeBuilder &b, const Attention &attention,
                               Target target)
    : size(chooseSize(attention, target)),
      lanes(target.getLanes(attention.element)),
      panelWidth(choosePanelWidth(attention, target)), b(b),
      attention(attention) {
  numLines = layOutState(attention, target, firstLines);
  auto allocatePanels = [&](int64_t lines) {
    return Matrix::allocate(b, size / panelWidth * lines, panelWidth,
                            attention.element);
  };
  state = allocatePanels(numLines);
  int64_t widest = 1;
  for (auto [number, factor] : llvm::enumerate(attention.factors)) {
    if (!factor.isHeld)
      continue;
    panels[number] = allocatePanels(roundUp(factor.width, lanes));
    widest = std::max(widest, factor.width);
  }
  scratch = allocateLines(panelWidth, widest);
  for (const Attention::Sum &sum : attention.sums) {
    int64_t width = attention.getNumColumns(*sum.stage);
    if (!attention.isOverHeld(sum))
      sumLines[sum.stage] = allocateLines(panelWidth, width);
    else if (!heldLines.contains(sum.factor))
      heldLines[sum.factor] = allocateLines(size, width);
  }
}

/// The padding spreads a column over the sets of the cache.
Matrix AttentionBlock::allocateLines(int64_t count, int64_t width) {
  return Matrix::allocate(b, count, roundUp(width, panelWidth) + 2 * lanes,
                          attention.element);
}

void AttentionBlock::forEachPanel(const AttentionTask &task,
                                  function_ref<void(Value, TokenRange)> body) {
  b.loop(
      0, b.sub(task.held.last, task.held.first), panelWidth, [&](Value first) {
        Value token = b.add(task.held.first, first);
        body(first, {token, b.min(b.add(token, panelWidth), task.held.last)});
      });
}

Matrix AttentionBlock::getFactor(unsigned factor, Value first) {
  return panels.at(factor).from(
      b, 0, b.mul(first, roundUp(attention.factors[factor].width, lanes)));
}

Matrix AttentionBlock::getSums(const Stage &stage, Value first) {
  return state.from(b, firstLines.at(&stage), b.mul(first, numLines));
}

/// Transposes whole squares of `lanes`, by interleaving their halves.
void AttentionBlock::transpose(const Matrix &from, const Matrix &to,
                               int64_t rows, int64_t columns) {
  SmallVector<int64_t> low, high;
  for (int64_t lane = 0; lane < lanes / 2; ++lane) {
    low.append({lane, lanes + lane});
    high.append({lanes / 2 + lane, lanes + lanes / 2 + lane});
  }
  b.loop(0, rows, lanes, [&](Value row) {
    b.loop(0, columns, lanes, [&](Value column) {
      Values square = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
        return from.load(b, b.add(row, i), column, lanes);
      });
      for (int64_t round = 1; round < lanes; round *= 2) {
        Values next;
        for (int64_t i = 0; i < lanes / 2; ++i)
          for (ArrayRef<int64_t> half : {ArrayRef(low), ArrayRef(high)})
            next.push_back(vector::ShuffleOp::create(
                b, square[i], square[i + lanes / 2], half));
        square = next;
      }
      for (auto [i, line] : llvm::enumerate(square))
        to.store(b, line, b.add(column, i), row);
    });
  });
}

//===----------------------------------------------------------------------===//
// Factors
//===----------------------------------------------------------------------===//

void AttentionBlock::copyLines(const AttentionTask &task,
                               const Attention::Factor &factor,
                               TokenRange tokens, Operand padded,
                               const Matrix &lines) {
  bool isVectorizable =
      LaneAnalysis(*factor.stage, attention.columnLoop).isVectorizable();
  // Padding reaches no result, but what the stack held could be denormal, which
  // is slow.
  Value zeros = b.constant(getLaneType(attention.element, panelWidth), 0);
  Value count = b.sub(tokens.last, tokens.first);
  b.loop(0, count, 1, [&](Value line) {
    if (factor.width % panelWidth)
      lines.store(b, zeros, line, factor.width / panelWidth * panelWidth);
    forEachVector(b, 0, factor.width, isVectorizable ? 4 * lanes : 1, lanes,
                  [&](Value column, int64_t width) {
                    Points points = attention.getPoints(
                        factor, task.batch, b.add(tokens.first, line), column,
                        width);
                    lines.store(b,
                                StageEmitter(b, task.row, *factor.stage, points)
                                    .compute(factor.value),
                                line, column);
                  });
  });
  b.loop(count, padded, 1, [&](Value line) {
    b.loop(0, factor.width, panelWidth,
           [&](Value column) { lines.store(b, zeros, line, column); });
  });
}

void AttentionBlock::packPanel(const AttentionTask &task, unsigned number,
                               Value first, TokenRange tokens) {
  const Attention::Factor &factor = attention.factors[number];
  bool needsLines = heldLines.contains(number);
  Matrix lines = needsLines ? heldLines.at(number).from(b, first) : scratch;
  Matrix panel = getFactor(number, first);
  LaneAnalysis alongHeld(*factor.stage, attention.heldLoop);
  if (alongHeld.hasGathers() || !alongHeld.isVectorizable()) {
    copyLines(task, factor, tokens, panelWidth, lines);
    return transpose(lines, panel, panelWidth, factor.width);
  }
  Value mask = createLaneMask(b, b.sub(tokens.last, tokens.first), panelWidth);
  b.loop(0, factor.width, 1, [&](Value column) {
    Points points = attention.getPoints(task.batch, tokens.first, {}, column,
                                        attention.heldLoop, panelWidth);
    panel.store(b,
                StageEmitter(b, task.row, *factor.stage, points)
                    .withMask(mask)
                    .compute(factor.value),
                column, 0);
  });
  if (needsLines)
    transpose(panel, lines, factor.width, panelWidth);
}

void AttentionBlock::pack(const AttentionTask &task) {
  forEachPanel(task, [&](Value first, TokenRange tokens) {
    for (auto [number, factor] : llvm::enumerate(attention.factors))
      if (factor.isHeld)
        packPanel(task, number, first, tokens);
  });
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

void AttentionBlock::clear(const AttentionTask &task) {
  Value zeros = b.constant(getLaneType(attention.element, panelWidth), 0);
  forEachPanel(task, [&](Value first, TokenRange) {
    Matrix own = state.from(b, 0, b.mul(first, numLines));
    b.loop(0, numLines, 1, [&](Value line) { own.store(b, zeros, line, 0); });
    if (attention.peak)
      own.store(b, attention.createLowestPeak(b, panelWidth), numLines - 1, 0);
  });
}

/// Whether the store `stage` can have lanes along `loop`.
static bool isContiguous(const Stage &stage, unsigned loop) {
  SmallVector<LaneKind> kinds(stage.loopSizes.size(), LaneKind::Uniform);
  kinds[loop] = LaneKind::Consecutive;
  return getAddressKind(stage.getOutput(), kinds) == LaneKind::Consecutive &&
         LaneAnalysis(stage, loop).isVectorizable();
}

void AttentionBlock::storeLines(const AttentionTask &task, const Stage &stage,
                                TokenRange tokens, Value first) {
  Value zero = b.index(0);
  int64_t widest = isContiguous(stage, attention.columnLoop) ? 4 * lanes : 1;
  b.loop(0, b.sub(tokens.last, tokens.first), 1, [&](Value line) {
    Value token = b.add(tokens.first, line);
    auto store = [&](Value column, int64_t width) {
      auto read = [&](unsigned number) {
        const Stage &sum = attention.getStage(number);
        return sumLines.contains(&sum)
                   ? sumLines.at(&sum).load(b, line, column, width)
                   : getSums(sum, first).load(b, 0, line, 1);
      };
      StageEmitter(b, task.row, stage,
                   attention.getPoints(task.batch, first ? token : zero,
                                       first ? zero : token, column,
                                       attention.columnLoop, width),
                   read)
          .store();
    };
    forEachVector(b, 0, attention.getNumColumns(stage), widest, lanes, store);
  });
}

/// Runs the store `stage` straight from a panel.
void AttentionBlock::storeLanes(const AttentionTask &task, const Stage &stage,
                                TokenRange tokens, Value first) {
  int64_t widest = isContiguous(stage, attention.heldLoop) ? lanes : 1;
  b.loop(0, attention.getNumColumns(stage), 1, [&](Value column) {
    auto store = [&](Value lane, int64_t width) {
      auto read = [&](unsigned number) {
        const Stage &sum = attention.getStage(number);
        return getSums(sum, first)
            .load(b, sumLines.contains(&sum) ? column : b.index(0), lane,
                  width);
      };
      StageEmitter(b, task.row, stage,
                   attention.getPoints(task.batch, b.add(tokens.first, lane),
                                       b.index(0), column, attention.heldLoop,
                                       width),
                   read)
          .store();
    };
    forEachVector(b, 0, b.sub(tokens.last, tokens.first), widest, lanes, store);
  });
}

void AttentionBlock::store(const AttentionTask &task) {
  auto hasLines = [&](const Stage *stage) {
    return isContiguous(*stage, attention.columnLoop);
  };
  forEachPanel(task, [&](Value first, TokenRange tokens) {
    if (llvm::any_of(attention.heldStores, hasLines))
      for (const Attention::Sum &sum : attention.sums)
        if (!attention.isOverHeld(sum))
          transpose(getSums(*sum.stage, first), sumLines.at(sum.stage),
                    attention.getNumColumns(*sum.stage), panelWidth);
    for (const Stage *stage : attention.heldStores) {
      if (hasLines(stage))
        storeLines(task, *stage, tokens, first);
      else
        storeLanes(task, *stage, tokens, first);
    }
  });
}

//===----------------------------------------------------------------------===//
// Split rows
//===----------------------------------------------------------------------===//

Value AttentionBlock::allocatePartials(CodeBuilder &host,
                                       const Attention &attention,
                                       Target target, Value numTasks) {
  int64_t size = chooseSize(attention, target) * countLines(attention, target);
  return memref::AllocOp::create(host, OpFoldResult(host.mul(numTasks, size)),
                                 attention.element);
}

Matrix AttentionBlock::getPartials(Value partials, Value number, Value first) {
  return {partials, b.mul(b.add(b.mul(number, size), first), numLines),
          panelWidth};
}

void AttentionBlock::savePartials(const AttentionTask &task, Value partials) {
  forEachPanel(task, [&](Value first, TokenRange) {
    Matrix own = state.from(b, 0, b.mul(first, numLines));
    Matrix saved = getPartials(partials, task.number, first);
    b.loop(0, numLines, 1, [&](Value line) {
      saved.store(b, own.load(b, line, 0, panelWidth), line, 0);
    });
  });
}

void AttentionBlock::addPartials(const AttentionTask &task, Value partials,
                                 Value number) {
  forEachPanel(task, [&](Value first, TokenRange) {
    Matrix own = state.from(b, 0, b.mul(first, numLines));
    Matrix saved = getPartials(partials, number, first);
    int64_t last = numLines - (attention.peak ? 1 : 0);
    Attention::Rescaling rescaling;
    if (attention.peak) {
      rescaling = attention.mergePeaks(b, own.load(b, last, 0, panelWidth),
                                       saved.load(b, last, 0, panelWidth));
      own.store(b, rescaling.peak, last, 0);
    }
    b.loop(0, last, 1, [&](Value line) {
      Value sum = own.load(b, line, 0, panelWidth);
      own.store(b, rescaling.add(b, sum, saved.load(b, line, 0, panelWidth)),
                line, 0);
    });
  });
}
