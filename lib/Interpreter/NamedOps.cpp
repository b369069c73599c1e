// The named ops, each as the loops of its definition.

#include "Frame.h"

#include <cmath>

namespace mlir::jagged::interp {

static LogicalResult checkCap(Operation *op, int64_t cap) {
  if (cap >= 0)
    return success();
  return op->emitOpError("expected a cap of at least 0, but got ") << cap;
}

static int64_t getCap(Frame &frame, Value cap) {
  return cap ? frame.integer(cap) : std::numeric_limits<int64_t>::max();
}

//===----------------------------------------------------------------------===//
// Padding
//===----------------------------------------------------------------------===//

static FailureOr<SmallVector<Partition>> getLevels(Frame &frame, Operation *op,
                                                   ValueRange operands) {
  SmallVector<Partition> levels;
  for (Value operand : operands) {
    const Partition &level = frame.partition(operand);
    if (!levels.empty() &&
        failed(checkCount(op, "rows in level " + Twine(levels.size()),
                          level.getNumRows(), levels.back().extent)))
      return failure();
    levels.push_back(level);
  }
  return levels;
}

/// Calls `visit` with the position among the values and among the padded
/// entries of everything under `row` that is not cut.
static void
forEachKept(ArrayRef<Partition> levels, ArrayRef<int64_t> caps, int64_t row,
            int64_t padded,
            function_ref<void(int64_t position, int64_t padded)> visit) {
  if (levels.empty())
    return visit(row, padded);
  for (int64_t i = 0; i < std::min(levels[0].length(row), caps[0]); ++i)
    forEachKept(levels.drop_front(), caps.drop_front(),
                levels[0].start(row) + i, padded * caps[0] + i, visit);
}

static LogicalResult evaluate(Frame &frame, ToPaddedOp op) {
  const Tensor &values = frame.tensor(op.getValues());
  auto levels = getLevels(frame, op, op.getLevels());
  if (failed(levels) || failed(checkDivides(op, levels->back(), values)))
    return failure();
  Shape caps = frame.integers(llvm::to_vector_of<OpFoldResult>(op.getCaps()));
  if (failed(checkCap(op, *llvm::min_element(caps))))
    return failure();
  int64_t numRows = levels->front().getNumRows();
  FailureOr<Tensor> result = frame.define(
      op.getResult(), concatShapes(concatShapes(numRows, caps),
                                   values.getShape().drop_front()));
  if (failed(result) || result->size() == 0)
    return result;
  if (op.getPadding())
    llvm::fill(*result, frame.scalar(op.getPadding()));
  int64_t width = values.stride(0);
  for (int64_t b = 0; b < numRows; ++b)
    forEachKept(*levels, caps, b, b, [&](int64_t position, int64_t padded) {
      std::copy_n(values.entry(position), width,
                  result->begin() + padded * width);
    });
  return success();
}

static LogicalResult evaluate(Frame &frame, FromPaddedOp op) {
  const Tensor &source = frame.tensor(op.getPadded());
  auto levels = getLevels(frame, op, op.getLevels());
  if (failed(levels) || failed(checkCount(op, "padded rows", source.dim(0),
                                          levels->front().getNumRows())))
    return failure();
  ArrayRef<int64_t> caps = source.getShape().slice(1, levels->size());
  FailureOr<Tensor> result = frame.define(
      op.getResult(),
      concatShapes(levels->back().extent,
                   source.getShape().drop_front(1 + levels->size())));
  if (failed(result) || result->size() == 0)
    return result;
  int64_t width = result->stride(0);
  for (int64_t b = 0; b < source.dim(0); ++b)
    forEachKept(*levels, caps, b, b, [&](int64_t position, int64_t padded) {
      std::copy_n(source.begin() + padded * width, width,
                  result->entry(position));
    });
  return success();
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

static Scalar getEmptyRowValue(ReduceKind kind, ElementType type) {
  if (kind == ReduceKind::Sum)
    return {};
  if (kind == ReduceKind::Mean)
    return {.f = NAN};
  if (isFloat(type))
    return {.f = kind == ReduceKind::Max ? -INFINITY : INFINITY};
  return {.i = kind == ReduceKind::Max ? llvm::minIntN(getBitWidth(type))
                                       : llvm::maxIntN(getBitWidth(type))};
}

static Scalar combine(ReduceKind kind, ElementType type, Scalar lhs,
                      Scalar rhs) {
  if (kind == ReduceKind::Sum || kind == ReduceKind::Mean)
    return add(type, lhs, rhs);
  if (isFloat(type))
    return {.f = kind == ReduceKind::Max ? maximum(lhs.f, rhs.f)
                                         : minimum(lhs.f, rhs.f)};
  return {.i = kind == ReduceKind::Max ? std::max(lhs.i, rhs.i)
                                       : std::min(lhs.i, rhs.i)};
}

static LogicalResult evaluate(Frame &frame, ReduceOp op) {
  const Tensor &values = frame.tensor(op.getValues());
  const Partition &rows = frame.partition(op.getRows());
  if (failed(checkDivides(op, rows, values)))
    return failure();
  FailureOr<Tensor> result = frame.define(
      op.getResult(),
      concatShapes(rows.getNumRows(), values.getShape().drop_front()));
  if (failed(result) || result->size() == 0)
    return result;
  ReduceKind kind = op.getKind();
  Scalar empty = op.getEmpty() ? frame.scalar(op.getEmpty())
                               : getEmptyRowValue(kind, values.getType());
  int64_t width = values.stride(0);
  for (int64_t b = 0; b < rows.getNumRows(); ++b) {
    const Scalar *x = values.entry(rows.start(b));
    int64_t n = rows.length(b);
    for (int64_t d = 0; d < width; ++d) {
      Scalar total = n > 0 ? x[d] : empty;
      for (int64_t i = 1; i < n; ++i)
        total = combine(kind, values.getType(), total, x[i * width + d]);
      if (kind == ReduceKind::Mean && n > 0)
        total.f /= static_cast<double>(n);
      (*result)[b * width + d] = total;
    }
  }
  result->round();
  return success();
}

static LogicalResult evaluate(Frame &frame, BroadcastOp op) {
  const Tensor &entries = frame.tensor(op.getEntries());
  const Partition &rows = frame.partition(op.getRows());
  if (failed(checkCount(op, "entries, one for each row", entries.dim(0),
                        rows.getNumRows())))
    return failure();
  FailureOr<Tensor> result =
      frame.define(op.getResult(),
                   concatShapes(rows.extent, entries.getShape().drop_front()));
  if (failed(result) || result->size() == 0)
    return result;
  for (int64_t b = 0; b < rows.getNumRows(); ++b)
    for (int64_t i = rows.start(b); i < rows.start(b + 1); ++i)
      std::copy_n(entries.entry(b), entries.stride(0), result->entry(i));
  return success();
}

static LogicalResult evaluate(Frame &frame, SoftmaxOp op) {
  const Tensor &values = frame.tensor(op.getValues());
  const Partition &rows = frame.partition(op.getRows());
  int64_t cap = getCap(frame, op.getCap());
  if (failed(checkCap(op, cap)) || failed(checkDivides(op, rows, values)))
    return failure();
  FailureOr<Tensor> result = frame.define(op.getResult(), values.getShape());
  if (failed(result) || result->size() == 0)
    return result;
  int64_t width = values.stride(0);
  for (int64_t b = 0; b < rows.getNumRows(); ++b) {
    const Scalar *x = values.entry(rows.start(b));
    Scalar *z = result->entry(rows.start(b));
    int64_t end = std::min(rows.length(b), cap) * width;
    for (int64_t d = 0; d < width; ++d) {
      double largest = -INFINITY, sum = 0;
      for (int64_t i = d; i < end; i += width)
        largest = maximum(largest, x[i].f);
      if (largest == -INFINITY)
        continue;
      for (int64_t i = d; i < end; i += width)
        sum += z[i].f = std::exp(x[i].f - largest);
      for (int64_t i = d; i < end; i += width)
        z[i].f /= sum;
    }
  }
  result->round();
  return success();
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static LogicalResult evaluate(Frame &frame, DenseBmmOp op) {
  const Tensor &lhs = frame.tensor(op.getLhs());
  const Tensor &rhs = frame.tensor(op.getRhs());
  const Partition &rows = frame.partition(op.getRows());
  int64_t cap = getCap(frame, op.getCap());
  bool transposed = op.getTransposed();
  ArrayRef<int64_t> headShape = lhs.getShape().drop_front().drop_back();
  int64_t depth = lhs.getShape().back();
  int64_t width = rhs.dim(rhs.getRank() - (transposed ? 2 : 1));
  Shape matrix = transposed ? Shape{width, depth} : Shape{depth, width};
  if (failed(checkCap(op, cap)) || failed(checkDivides(op, rows, lhs)) ||
      failed(checkShape(
          op, "rhs", rhs.getShape(),
          concatShapes(concatShapes(rows.getNumRows(), headShape), matrix))))
    return failure();
  FailureOr<Tensor> result = frame.define(
      op.getResult(), concatShapes(lhs.getShape().drop_back(), width));
  if (failed(result) || result->size() == 0)
    return result;

  int64_t heads = llvm::product_of(headShape);
  int64_t kStride = transposed ? 1 : width, nStride = transposed ? depth : 1;
  for (int64_t b = 0; b < rows.getNumRows(); ++b) {
    for (int64_t i = 0; i < std::min(rows.length(b), cap); ++i) {
      for (int64_t h = 0; h < heads; ++h) {
        const Scalar *x = lhs.entry(rows.start(b) + i) + h * depth;
        const Scalar *y = rhs.entry(b) + h * depth * width;
        Scalar *z = result->entry(rows.start(b) + i) + h * width;
        for (int64_t k = 0; k < depth; ++k)
          for (int64_t n = 0; n < width; ++n)
            z[n].f += x[k].f * y[k * kStride + n * nStride].f;
      }
    }
  }
  result->round();
  return success();
}

static LogicalResult evaluate(Frame &frame, JaggedBmmOp op) {
  const Tensor &lhs = frame.tensor(op.getLhs());
  const Tensor &rhs = frame.tensor(op.getRhs());
  const Partition &rows = frame.partition(op.getRows());
  int64_t cap = getCap(frame, op.getCap());
  int64_t height = lhs.getShape().back(), width = rhs.getShape().back();
  if (failed(checkCap(op, cap)) || failed(checkDivides(op, rows, lhs)) ||
      failed(checkShape(op, "rhs", rhs.getShape(),
                        concatShapes(lhs.getShape().drop_back(), width))))
    return failure();
  ArrayRef<int64_t> headShape = lhs.getShape().drop_front().drop_back();
  FailureOr<Tensor> result = frame.define(
      op.getResult(), concatShapes(concatShapes(rows.getNumRows(), headShape),
                                   {height, width}));
  if (failed(result) || result->size() == 0)
    return result;

  int64_t heads = llvm::product_of(headShape);
  for (int64_t b = 0; b < rows.getNumRows(); ++b) {
    for (int64_t i = 0; i < std::min(rows.length(b), cap); ++i) {
      for (int64_t h = 0; h < heads; ++h) {
        const Scalar *x = lhs.entry(rows.start(b) + i) + h * height;
        const Scalar *y = rhs.entry(rows.start(b) + i) + h * width;
        Scalar *z = result->entry(b) + h * height * width;
        for (int64_t m = 0; m < height; ++m)
          for (int64_t n = 0; n < width; ++n)
            z[m * width + n].f += x[m].f * y[n].f;
      }
    }
  }
  result->round();
  return success();
}

//===----------------------------------------------------------------------===//
// Selection
//===----------------------------------------------------------------------===//

/// The partition of the `chosen` rows put end to end, checked against the hint
/// `total` if there is one.
static FailureOr<Partition> packRows(Frame &frame, Operation *op,
                                     const Partition &rows,
                                     const Tensor &chosen, Value total) {
  FailureOr<Tensor> offsets = allocate(op, ElementType::I64, chosen.size() + 1);
  if (failed(offsets))
    return failure();
  int64_t end = 0;
  for (int64_t r = 0; r < chosen.size(); ++r) {
    if (llvm::AddOverflow(end, rows.length(chosen[r].i), end))
      return op->emitOpError("selects a total that does not fit i64");
    (*offsets)[r + 1].i = end;
  }
  if (total && failed(checkTotal(op, end, frame.integer(total))))
    return failure();
  return Partition{*offsets, end};
}

static LogicalResult copyRows(Frame &frame, const Tensor &values,
                              const Partition &rows, const Tensor &chosen,
                              const Partition &packed, Value result) {
  if (failed(checkDivides(result.getDefiningOp(), rows, values)))
    return failure();
  FailureOr<Tensor> copy = frame.define(
      result, concatShapes(packed.extent, values.getShape().drop_front()));
  if (failed(copy))
    return failure();
  for (int64_t r = 0; r < chosen.size(); ++r)
    std::copy_n(values.entry(rows.start(chosen[r].i)),
                packed.length(r) * values.stride(0),
                copy->entry(packed.start(r)));
  return success();
}

static LogicalResult evaluate(Frame &frame, IndexSelectOp op) {
  const Partition &rows = frame.partition(op.getRows());
  const Tensor &chosen = frame.tensor(op.getIndices());
  for (int64_t r = 0; r < chosen.size(); ++r)
    if (failed(frame.checkIndex(op, op.getIndices(), r, rows.getNumRows())))
      return failure();
  FailureOr<Partition> packed =
      packRows(frame, op, rows, chosen, op.getTotal());
  if (failed(packed))
    return failure();
  frame[op.getResultRows()].partition = *packed;
  return copyRows(frame, frame.tensor(op.getValues()), rows, chosen, *packed,
                  op.getResult());
}

/// The rows of the chosen keys, as `[keys, stride]`.
static FailureOr<Tensor> getRowsOfKeys(Frame &frame, PermuteOp op) {
  const Tensor &lengths = frame.tensor(op.getLengths());
  const Tensor &keys = frame.tensor(op.getKeys());
  int64_t stride =
      op.getStride() ? frame.integer(op.getStride()) : lengths.dim(1);
  if (stride < 0 || (stride > 0 && lengths.size() % stride != 0))
    return op.emitOpError("expected a stride that divides the ")
           << lengths.size() << " lengths, but got " << stride;
  FailureOr<Tensor> chosen =
      allocate(op, ElementType::I64, {keys.size(), stride});
  if (failed(chosen) || stride == 0)
    return chosen;
  for (int64_t t = 0; t < keys.size(); ++t) {
    if (failed(frame.checkIndex(op, op.getKeys(), t, lengths.size() / stride)))
      return failure();
    for (int64_t s = 0; s < stride; ++s)
      (*chosen)[t * stride + s].i = keys[t].i * stride + s;
  }
  return chosen;
}

static LogicalResult evaluate(Frame &frame, PermuteOp op) {
  FailureOr<Tensor> chosen = getRowsOfKeys(frame, op);
  if (failed(chosen))
    return failure();
  int64_t extent = frame.tensor(op.getValues().front()).dim(0);
  FailureOr<Partition> rows =
      partitionByLengths(frame, op, op.getLengths(), extent);
  if (failed(rows))
    return failure();
  FailureOr<Partition> packed =
      packRows(frame, op, *rows, *chosen, op.getTotal());
  if (failed(packed))
    return failure();
  FailureOr<Tensor> lengths = frame.define(
      op.getResultLengths(),
      op.getStride() ? Shape{chosen->size()} : Shape(chosen->getShape()));
  if (failed(lengths))
    return failure();
  for (int64_t r = 0; r < lengths->size(); ++r)
    (*lengths)[r].i = packed->length(r);
  for (auto [values, result] :
       llvm::zip_equal(op.getValues(), op.getResultValues()))
    if (failed(copyRows(frame, frame.tensor(values), *rows, *chosen, *packed,
                        result)))
      return failure();
  return success();
}

Step prepareNamedOp(Frame &frame, Operation *op) {
  return prepareAnyOf<ToPaddedOp, FromPaddedOp, ReduceOp, BroadcastOp,
                      SoftmaxOp, DenseBmmOp, JaggedBmmOp, IndexSelectOp,
                      PermuteOp>(frame, op);
}

} // namespace mlir::jagged::interp
