#include "ExpandOps.h"

#include "Entries.h"
#include "Faults.h"
#include "JaggedDialect/Transforms/Attention/Attention.h"
#include "Kernels.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::jagged;

static RankedTensorType getListType(Type element) {
  return RankedTensorType::get({ShapedType::kDynamic}, element);
}

static Value extractInBounds(CodeBuilder &b, Value tensor, ValueRange indices) {
  auto extract = tensor::ExtractOp::create(b, tensor, indices);
  extract->setAttr(kInBoundsAttr, b.getUnitAttr());
  return extract;
}

static Value extractIndex(CodeBuilder &b, Value list, Value position) {
  return b.convert(extractInBounds(b, list, position), b.getIndexType());
}

static Value getOffsets(CodeBuilder &b, Value partition) {
  return OffsetsOp::create(b, getListType(b.getI64Type()), partition);
}

static Value getNumRows(CodeBuilder &b, Value partition) {
  return NumRowsOp::create(b, b.getIndexType(), partition);
}

//===----------------------------------------------------------------------===//
// Row movers
//===----------------------------------------------------------------------===//

/// In the body of a `map_rows` at row `row`, which has `length` values: checks
/// that `indices[row]` is a row of `picked` that is as long, and returns where
/// that row starts.
static Value findPickedRow(CodeBuilder &b, Value indices, Value offsets,
                           Value numRows, Value row, Value length) {
  Value pick = extractIndex(b, indices, row);
  RequireOp::create(b, b.inRange(pick, numRows),
                    blame(indices, kIndexOutOfRange),
                    ValueRange{row, pick, numRows});
  // The next check also runs when this one has failed.
  Value safe = b.select(b.inRange(pick, numRows), pick, numRows);
  Value begin = extractIndex(b, offsets, safe);
  Value end = extractIndex(b, offsets, b.min(b.add(safe, 1), numRows));
  Value pickedLength = b.sub(end, begin);
  RequireOp::create(b, b.eq(length, pickedLength),
                    "row {} has {} values, but the row at indices[{}] has {}",
                    ValueRange{row, length, row, pickedLength});
  return begin;
}

static Value expand(DenseBuilder &b, TakeRowsOp op) {
  Value offsets = getOffsets(b, op.getRows());
  Value numRows = getNumRows(b, op.getRows());
  SmallVector<OpFoldResult> sizes = b.sizes(op.getValues());
  return b.mapRows(op.getResultRows(), b.lengthCarrier(op.getResultRows()),
                   RowKind::Over, op.getType(), ArrayRef(sizes).drop_front(),
                   [&](DenseBuilder &b, Value row, ValueRange carrier) {
                     Value length = b.index(b.size(carrier[0], 0));
                     Value begin = findPickedRow(b, op.getIndices(), offsets,
                                                 numRows, row, length);
                     return b.slice(op.getValues(), begin, length);
                   });
}

namespace {
/// The positions in a list, grouped by the value there: those that hold `t` are
/// `order[offsets[t]]` to `order[offsets[t + 1] - 1]`, in rising order.
struct Buckets {
  Value order, offsets;
};
} // namespace

/// Groups the values below `count`, and leaves out the others.
static Buckets groupByValue(DenseBuilder &b, Value list, Value count) {
  Type i64 = b.getI64Type();
  Value length = b.index(b.size(list, 0));
  auto listType = cast<RankedTensorType>(list.getType());
  auto sort = SortOp::create(b, listType, listType.clone(i64), list,
                             /*descending=*/false);
  Value offsets = b.generate(
      {b.add(count, 1)}, i64, [&](DenseBuilder &b, ValueRange value) {
        Value first = b.partitionPoint(0, length, [&](Value i) {
          return b.lt(extractIndex(b, sort.getSorted(), i), value[0]);
        });
        return b.convert(first, i64);
      });
  return {sort.getOrder(), offsets};
}

static Value expand(DenseBuilder &b, AddRowsOp op) {
  Value from = op.getRows(), to = op.getResultRows();
  Value fromOffsets = getOffsets(b, from), toOffsets = getOffsets(b, to);
  Value numRows = getNumRows(b, to);
  MapRowsOp::create(
      b, from, b.lengthCarrier(from), ArrayRef<RowResult>(),
      [&](OpBuilder &builder, Location loc, Value row, ValueRange carrier) {
        DenseBuilder b(loc, builder);
        findPickedRow(b, op.getIndices(), toOffsets, numRows, row,
                      b.index(b.size(carrier[0], 0)));
        return Values();
      });

  Buckets buckets = groupByValue(b, op.getIndices(), numRows);
  Value bounds = PartitionOp::create(
      b, b.getType<PartitionType>(), b.index(b.size(op.getIndices(), 0)),
      buckets.offsets, /*lengths=*/false, /*exact=*/false);
  Value bucketOffsets = getOffsets(b, bounds);
  Type element = op.getType().getElementType();
  Type wide = getAccumulatorType(element);
  SmallVector<OpFoldResult> sizes = b.sizes(op.getValues());
  auto buildRow = [&](DenseBuilder &b, Value row, ValueRange carrier) {
    Value first = extractIndex(b, bucketOffsets, row);
    Value last = extractIndex(b, bucketOffsets, b.add(row, 1));
    SmallVector<OpFoldResult> rowSizes = sizes;
    rowSizes[0] = b.size(carrier[0], 0);
    return b.generate(rowSizes, element, [&](DenseBuilder &b, ValueRange at) {
      auto addTerm = [&](Value k, ValueRange sum) -> Values {
        Value source = extractIndex(b, buckets.order, k);
        Values indices(at);
        indices[0] = b.add(at[0], extractIndex(b, fromOffsets, source));
        Value term = extractInBounds(b, op.getValues(), indices);
        return {b.add(sum[0], b.convert(term, wide))};
      };
      return b.convert(b.loop(first, last, 1, b.constant(wide, 0), addTerm)[0],
                       element);
    });
  };
  return b.mapRows(to, b.lengthCarrier(to), RowKind::Over, op.getType(),
                   ArrayRef(sizes).drop_front(), buildRow);
}

//===----------------------------------------------------------------------===//
// Other ops
//===----------------------------------------------------------------------===//

Value jagged::checkIndices(DenseBuilder &b, Value indices, Value count) {
  SmallVector<OpFoldResult> sizes = b.sizes(indices);
  auto check = [&](DenseBuilder &b, ValueRange x) {
    Values at;
    for (size_t axis : llvm::seq(sizes.size()))
      at.push_back(linalg::IndexOp::create(b, axis));
    Value index = b.convert(x[0], b.getIndexType());
    RequireOp::create(b, b.inRange(index, count),
                      blame(indices, kIndexOutOfRange),
                      ValueRange{b.linearize(at, sizes), index, count});
    return x[0];
  };
  return b.map(sizes, getElementTypeOrSelf(indices), indices, check);
}

/// In a body, where no partition can be made, each entry of `dest` loops over
/// its own range of the sorted updates.
static Value scatterWithinRow(DenseBuilder &b, Value updates, Value dest,
                              Value indices) {
  Type i64 = b.getI64Type();
  Value length = b.index(b.size(indices, 0));
  auto listType = cast<RankedTensorType>(indices.getType());
  auto sort = SortOp::create(b, listType, listType.clone(i64), indices);
  Value ranges =
      b.generate({b.size(dest, 0), b.getIndexAttr(2)}, i64,
                 [&](DenseBuilder &b, ValueRange at) {
                   Value limit = b.add(at[0], at[1]);
                   Value first = b.partitionPoint(0, length, [&](Value i) {
                     return b.lt(extractIndex(b, sort.getSorted(), i), limit);
                   });
                   return b.convert(first, i64);
                 });
  ranges.getDefiningOp()->setAttr(kStoredAttr, b.getUnitAttr());

  Type element = getElementTypeOrSelf(dest);
  Type wide = getAccumulatorType(element);
  SmallVector<OpFoldResult> sizes = b.sizes(dest);
  return b.map(sizes, element, dest, [&](DenseBuilder &b, ValueRange x) {
    Values at;
    for (size_t axis : llvm::seq(sizes.size()))
      at.push_back(linalg::IndexOp::create(b, axis));
    auto getBound = [&](int64_t side) {
      return b.convert(extractInBounds(b, ranges, {at[0], b.index(side)}),
                       b.getIndexType());
    };
    Value first = getBound(0), last = getBound(1);
    auto addTerm = [&](Value k, ValueRange sum) -> Values {
      Values source = at;
      source[0] = extractIndex(b, sort.getOrder(), k);
      return {
          b.add(sum[0], b.convert(extractInBounds(b, updates, source), wide))};
    };
    return b.convert(b.loop(first, last, 1, b.convert(x[0], wide), addTerm)[0],
                     element);
  });
}

/// Whether one CPU thread adds the updates sooner than all would sort them.
static bool hasNarrowEntries(ScatterAddOp op) {
  constexpr int64_t kMaxElements = 4;
  ArrayRef<int64_t> entry = op.getType().getShape().drop_front();
  return ShapedType::isStaticShape(entry) &&
         ShapedType::getNumElements(entry) <= kMaxElements;
}

/// Floats are summed as f64, since one entry may get all of the updates.
static Value scatterInOrder(DenseBuilder &b, ScatterAddOp op, Value indices) {
  Type element = op.getType().getElementType();
  Type wide = isa<FloatType>(element) ? b.getF64Type() : element;
  Value dest = b.convertElements(op.getDest(), wide);
  Value sums = ScatterAddOp::create(b, dest.getType(),
                                    b.convertElements(op.getUpdates(), wide),
                                    dest, indices, /*drop=*/true);
  return b.castTo(b.convertElements(sums, element), op.getType());
}

/// Sorts the updates by index, which makes the scatter a row sum.
static Value expand(DenseBuilder &b, ScatterAddOp op, bool isForCpu) {
  int64_t indexRank = op.getIndices().getType().getRank();
  Value count = b.index(b.size(op.getDest(), 0));
  Value indices = op.getIndices();
  if (!op.getDrop())
    indices = checkIndices(b, indices, count);
  if (SizeLabels labels; scattersIntoCopies(op, labels)) {
    auto checked = cast<ScatterAddOp>(b.clone(*op));
    checked.getIndicesMutable().assign(indices);
    checked.setDrop(true);
    return checked;
  }
  if (isForCpu && !getDefiningMap(op) && hasNarrowEntries(op))
    return scatterInOrder(b, op, indices);
  indices = b.mergeLeadingAxes(indices, indexRank);
  Value updates = b.mergeLeadingAxes(op.getUpdates(), indexRank);
  if (getDefiningMap(op))
    return b.castTo(scatterWithinRow(b, updates, op.getDest(), indices),
                    op.getType());

  Type element = op.getType().getElementType();
  Buckets buckets = groupByValue(b, indices, count);
  Value rows = PartitionOp::create(b, b.getType<PartitionType>(),
                                   b.index(b.size(indices, 0)), buckets.offsets,
                                   /*lengths=*/false, /*exact=*/false);
  Value sorted = b.generate(b.sizes(updates), element,
                            [&](DenseBuilder &b, ValueRange at) {
                              Values source(at);
                              source[0] = extractIndex(b, buckets.order, at[0]);
                              return extractInBounds(b, updates, source);
                            });
  SmallVector<OpFoldResult> sizes = b.sizes(op.getDest());
  auto buildRow = [&](DenseBuilder &b, Value, ValueRange x) {
    Value sum = b.reduce(
        x[0], 0, b.convertElements(x[1], getAccumulatorType(element)),
        [](DenseBuilder &b, ValueRange x) { return b.add(x[0], x[1]); });
    return b.convertElements(sum, element);
  };
  return b.mapRows(rows, {{sorted, rows}, {op.getDest()}}, RowKind::PerRow,
                   op.getType(), ArrayRef(sizes).drop_front(), buildRow);
}

/// Leaves an index that depends on data, which the host will wait for.
static Value expand(DenseBuilder &b, TotalOp op) {
  Value bounds = op.getBounds();
  if (!op.getLengths()) {
    Value last = b.sub(b.size(bounds, 0), 1);
    Value total = extractIndex(b, bounds, last);
    RequireOp::create(b, b.le(0, total),
                      blame(bounds, "offsets[{}] = {} is negative"),
                      ValueRange{last, total});
    return total;
  }
  // A sum that has wrapped can't be told from a good one afterwards.
  Value limit = b.convert(
      b.div(std::numeric_limits<int64_t>::max(), b.max(b.size(bounds, 0), 1)),
      b.getI64Type());
  auto addLength = [&](DenseBuilder &b, ValueRange x) {
    Values culprit = {linalg::IndexOp::create(b, 0), x[0]};
    RequireOp::create(b, b.le(0, x[0]),
                      blame(bounds, "lengths[{}] = {} is negative"), culprit);
    RequireOp::create(b, b.le(x[0], limit),
                      blame(bounds, "lengths[{}] = {} may overflow the sum"),
                      culprit);
    return b.add(x[0], x[1]);
  };
  Value sum = b.reduce(bounds, 0, b.filled({}, b.constant(b.getI64Type(), 0)),
                       addLength);
  return b.convert(extractInBounds(b, sum, {}), b.getIndexType());
}

static Value expand(DenseBuilder &b, RandomOp op) {
  auto word = [&](uint64_t bits) {
    return b.constant(b.getI64Type(), static_cast<int64_t>(bits));
  };
  auto foldDown = [&](Value bits, uint64_t shift) -> Value {
    return arith::XOrIOp::create(b, bits,
                                 arith::ShRUIOp::create(b, bits, word(shift)));
  };
  auto mix = [&](Value bits) {
    bits = b.mul(foldDown(bits, 30), word(0xbf58476d1ce4e5b9));
    bits = b.mul(foldDown(bits, 27), word(0x94d049bb133111eb));
    return foldDown(bits, 31);
  };
  Value offset = b.mul(b.add(op.getPosition(), 1), word(0x9e3779b97f4a7c15));
  Value bits = mix(b.add(mix(op.getSeed()), offset));

  // Each step from here on is exact.
  unsigned precision = cast<FloatType>(op.getType()).getFPMantissaWidth();
  Type wide = getAccumulatorType(op.getType());
  Value top = b.convert(arith::ShRUIOp::create(b, bits, word(64 - precision)),
                        b.getIntegerType(wide.getIntOrFloatBitWidth()));
  Value unit = arith::ConstantOp::create(
      b, b.getFloatAttr(wide, std::ldexp(1.0, -static_cast<int>(precision))));
  return b.convert(
      arith::MulFOp::create(b, arith::SIToFPOp::create(b, wide, top), unit),
      op.getType());
}

static Values expandElementwise(DenseBuilder &b, Operation *op) {
  Values tensors = llvm::filter_to_vector(op->getOperands(), [](Value value) {
    return isa<TensorType>(value.getType());
  });
  return llvm::map_to_vector(op->getResults(), [&](OpResult result) {
    auto compute = [&](DenseBuilder &b, ValueRange elements) {
      IRMapping mapping;
      mapping.map(tensors, elements);
      Operation *scalar = b.clone(*op, mapping);
      for (Value value : scalar->getResults())
        value.setType(getElementTypeOrSelf(value));
      return scalar->getResult(result.getResultNumber());
    };
    return b.castTo(b.map(b.sizes(tensors.front()),
                          getElementTypeOrSelf(result), tensors, compute),
                    result.getType());
  });
}

/// Only a result gets a kernel, so an op that only checks is given one.
static void addResult(DenseBuilder &b, linalg::GenericOp check) {
  auto sizes = llvm::map_to_vector(
      cast<linalg::LinalgOp>(*check).createLoopRanges(b, b.getLoc()),
      [](Range range) { return range.size; });
  Value passed = b.constant(b.getI1Type(), 1);
  Value empty = tensor::EmptyOp::create(b, sizes, passed.getType());
  SmallVector<AffineMap> maps = check.getIndexingMapsArray();
  maps.push_back(b.getMultiDimIdentityMap(sizes.size()));
  auto op = linalg::GenericOp::create(
      b, empty.getType(), check.getInputs(), empty, maps,
      SmallVector(sizes.size(), utils::IteratorType::parallel));
  op.getRegion().takeBody(check.getRegion());
  op.getBody()->addArgument(passed.getType(), b.getLoc());
  op.getBody()->getTerminator()->setOperands(passed);
  check.erase();
}

void jagged::expandOps(func::FuncOp entry, bool isForCpu) {
  IRRewriter rewriter(entry.getContext());
  auto before = [&](Operation *op) {
    rewriter.setInsertionPoint(op);
    return DenseBuilder(op->getLoc(), rewriter);
  };
  // Each walk leaves ops for the next.
  entry.walk([&](Operation *op) {
    if (isa<StopGradientOp>(op)) {
      rewriter.replaceOp(op, op->getOperands());
    } else if (OpTrait::hasElementwiseMappableTraits(op) &&
               isa<TensorType>(op->getResultTypes().front())) {
      DenseBuilder b = before(op);
      rewriter.replaceOp(op, expandElementwise(b, op));
    } else if (isa<linalg::GenericOp>(op) && op->getNumResults() == 0) {
      DenseBuilder b = before(op);
      addResult(b, cast<linalg::GenericOp>(op));
    }
  });
  entry.walk([](MapRowsOp map) {
    normalizePairSums(map);
    expandSummedResults(map);
  });
  entry.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](ScatterAddOp scatter) {
          DenseBuilder b = before(op);
          rewriter.replaceOp(op, expand(b, scatter, isForCpu));
        })
        .Case<TakeRowsOp, AddRowsOp, TotalOp, RandomOp>([&](auto core) {
          DenseBuilder b = before(op);
          rewriter.replaceOp(op, expand(b, core));
        });
  });
  entry.walk([](Operation *op) {
    if (isHostControlFlow(op))
      boxScalarResults(op);
  });
}
