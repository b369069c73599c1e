// Ops that work along one axis of a dense tensor.

#include "Frame.h"

#include <cmath>
#include <numeric>

namespace mlir::jagged::interp {

namespace {
/// The elements of a tensor that differ only along one axis.
struct Line {
  Scalar *first;
  int64_t stride, size;

  Scalar &operator[](int64_t i) const { return first[i * stride]; }
};

/// All lines along one axis, of tensors that agree in their other axes.
class Lines {
public:
  template <typename OpTy>
  Lines(OpTy op, const Tensor &operand)
      : shape(operand.getShape()), axis(static_cast<int64_t>(op.getAxis())),
        inner(operand.stride(axis)) {}

  Shape getShapeWith(int64_t size) const {
    Shape result = shape;
    result[axis] = size;
    return result;
  }
  Shape getReducedShape() const {
    return concatShapes(ArrayRef(shape).take_front(axis),
                        ArrayRef(shape).drop_front(axis + 1));
  }
  int64_t getLength() const { return shape[axis]; }
  /// The number of lines in `result`, which is 0 if they are empty.
  int64_t count(const Tensor &result) const {
    return result.size() ? result.size() / result.dim(axis) : 0;
  }
  Line get(const Tensor &tensor, int64_t number, bool reverse = false) const {
    int64_t size = tensor.dim(axis);
    if (size == 0)
      return {nullptr, 0, 0};
    Scalar *first = &tensor[(number / inner * size * inner) + (number % inner)];
    return reverse ? Line{first + ((size - 1) * inner), -inner, size}
                   : Line{first, inner, size};
  }

private:
  Shape shape;
  int64_t axis, inner;
};
} // namespace

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

static LogicalResult evaluate(Frame &frame, CumsumOp op) {
  const Tensor &values = frame.tensor(op.getValues());
  Lines lines(op, values);
  FailureOr<Tensor> result =
      frame.define(op.getResult(),
                   lines.getShapeWith(lines.getLength() +
                                      (op.getKind() == CumsumKind::Complete)));
  if (failed(result))
    return failure();
  int64_t shift = op.getKind() == CumsumKind::Inclusive ? 0 : 1;
  for (int64_t line : llvm::seq(lines.count(*result))) {
    Line terms = lines.get(values, line, op.getReverse());
    Line sums = lines.get(*result, line, op.getReverse());
    Scalar sum = {};
    for (int64_t i = 0; i + shift < sums.size; ++i)
      sums[i + shift] = sum = add(values.getType(), sum, terms[i]);
  }
  result->round();
  return success();
}

/// `exp(from - to)`, which is 1 for equal infinities too.
static double getDecay(double from, double to) {
  return from == to ? 1 : std::exp(from - to);
}

static double logAddExp(double lhs, double rhs) {
  double peak = maximum(lhs, rhs);
  return peak + std::log1p(getDecay(minimum(lhs, rhs), peak));
}

static LogicalResult evaluate(Frame &frame, LogCumsumExpOp op) {
  const Tensor &values = frame.tensor(op.getValues());
  FailureOr<Tensor> result = frame.defineCopy(op.getResult(), values);
  if (failed(result))
    return failure();
  Lines lines(op, values);
  for (int64_t line : llvm::seq(lines.count(*result))) {
    Line sums = lines.get(*result, line, op.getReverse());
    for (int64_t i = 1; i < sums.size; ++i)
      sums[i].f = logAddExp(sums[i - 1].f, sums[i].f);
  }
  result->round();
  return success();
}

static LogicalResult evaluate(Frame &frame, DecayedCumsumOp op) {
  const Tensor &values = frame.tensor(op.getValues());
  const Tensor &times = frame.tensor(op.getTimes());
  if (failed(checkShape(op, "times", times.getShape(), values.getShape())))
    return failure();
  FailureOr<Tensor> result = frame.defineCopy(op.getResult(), values);
  if (failed(result))
    return failure();
  Lines lines(op, values);
  for (int64_t line : llvm::seq(lines.count(*result))) {
    Line sums = lines.get(*result, line, op.getReverse());
    Line at = lines.get(times, line, op.getReverse());
    for (int64_t i : llvm::seq(sums.size)) {
      sums[i].f *= getDecay(at[i].f, at[i].f); // 1, unless the time is NaN.
      if (i > 0)
        sums[i].f += sums[i - 1].f * getDecay(at[i - 1].f, at[i].f);
    }
  }
  result->round();
  return success();
}

/// Makes one element of the result from each line.
template <typename OpTy>
static LogicalResult reduceLines(Frame &frame, OpTy op,
                                 function_ref<Scalar(Line)> reduce) {
  const Tensor &values = frame.tensor(op.getValues());
  Lines lines(op, values);
  FailureOr<Tensor> result =
      frame.define(op.getResult(), lines.getReducedShape());
  if (failed(result))
    return failure();
  for (int64_t line : llvm::seq(result->size()))
    (*result)[line] = reduce(lines.get(values, line));
  result->round();
  return success();
}

static LogicalResult evaluate(Frame &frame, LogSumExpOp op) {
  return reduceLines(frame, op, [](Line terms) {
    double sum = -std::numeric_limits<double>::infinity();
    for (int64_t i : llvm::seq(terms.size))
      sum = logAddExp(sum, terms[i].f);
    return Scalar{.f = sum};
  });
}

//===----------------------------------------------------------------------===//
// Order
//===----------------------------------------------------------------------===//

static bool isBelow(ElementType type, Scalar lhs, Scalar rhs) {
  if (!isFloat(type))
    return lhs.i < rhs.i;
  return lhs.f < rhs.f || (std::isnan(rhs.f) && !std::isnan(lhs.f));
}

/// Sorts each line and keeps at most `limit` entries of it.
template <typename OpTy>
static LogicalResult sortLines(Frame &frame, OpTy op, bool descending,
                               int64_t limit) {
  const Tensor &keys = frame.tensor(op.getKeys());
  Lines lines(op, keys);
  Shape shape = lines.getShapeWith(std::min(limit, lines.getLength()));
  FailureOr<Tensor> sorted = frame.define(op.getSorted(), shape);
  if (failed(sorted))
    return failure();
  FailureOr<Tensor> order = frame.define(op.getOrder(), shape);
  if (failed(order))
    return failure();
  for (int64_t line : llvm::seq(lines.count(*order))) {
    Line from = lines.get(keys, line), to = lines.get(*sorted, line);
    Line sources = lines.get(*order, line);
    std::vector<int64_t> positions(from.size);
    std::iota(positions.begin(), positions.end(), 0);
    llvm::sort(positions, [&](int64_t lhs, int64_t rhs) {
      if (isBelow(keys.getType(), from[lhs], from[rhs]))
        return !descending;
      return isBelow(keys.getType(), from[rhs], from[lhs]) ? descending
                                                           : lhs < rhs;
    });
    for (int64_t i : llvm::seq(to.size)) {
      sources[i].i = positions[i];
      to[i] = from[positions[i]];
    }
  }
  return success();
}

static LogicalResult evaluate(Frame &frame, SortOp op) {
  return sortLines(frame, op, op.getDescending(),
                   std::numeric_limits<int64_t>::max());
}

static LogicalResult evaluate(Frame &frame, TopKOp op) {
  int64_t k = frame.scalar(op.getK()).i;
  if (k < 0)
    return op.emitOpError("expected k to be at least 0, but got ") << k;
  return sortLines(frame, op, /*descending=*/true, k);
}

static LogicalResult evaluate(Frame &frame, ArgmaxOp op) {
  ElementType type = frame.tensor(op.getValues()).getType();
  return reduceLines(frame, op, [&](Line entries) {
    int64_t best = -1;
    for (int64_t i : llvm::seq(entries.size))
      if (best < 0 || isBelow(type, entries[best], entries[i]))
        best = i;
    return Scalar{.i = best};
  });
}

static LogicalResult evaluate(Frame &frame, CompactOp op) {
  const Tensor &values = frame.tensor(op.getValues());
  const Tensor &mask = frame.tensor(op.getMask());
  if (failed(checkShape(op, "mask", mask.getShape(), values.dim(0))))
    return failure();
  int64_t count = llvm::count_if(mask, [](Scalar keep) { return keep.i != 0; });
  if (Value total = op.getTotal(); total && frame.scalar(total).i != count)
    return op.emitOpError("the mask keeps ")
           << count << " values, but the total is given as "
           << frame.scalar(total).i;
  FailureOr<Tensor> result = frame.define(
      op.getResult(), concatShapes(count, values.getShape().drop_front()));
  if (failed(result))
    return failure();
  Scalar *next = result->begin();
  for (int64_t i : llvm::seq(mask.size()))
    if (mask[i].i)
      next = std::copy_n(values.entry(i), values.stride(0), next);
  return success();
}

Step prepareAxisOp(Frame &frame, Operation *op) {
  return prepareAnyOf<CumsumOp, LogCumsumExpOp, DecayedCumsumOp, LogSumExpOp,
                      SortOp, TopKOp, ArgmaxOp, CompactOp>(frame, op);
}

} // namespace mlir::jagged::interp
