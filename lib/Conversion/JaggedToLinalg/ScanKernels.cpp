// Kernels that make offsets and running sums.

#include "ElementEmitter.h"
#include "Faults.h"
#include "JaggedDialect/Conversion/KernelCodegen/RunningSum.h"
#include "JaggedDialect/Conversion/KernelReasons.h"
#include "JaggedDialect/Transforms/Decompose/DenseBuilder.h"
#include "Kernels.h"
#include "LineKernel.h"
#include "StageBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::jagged;

/// Emits the loop of a `scan` kernel. Tokens from `numTerms` on add 0.
/// `write` gets the token, its term, and the sums before and after it.
static void emitScan(CodeBuilder &b, Value length, Value numTerms, Type type,
                     function_ref<Value(Value)> read,
                     function_ref<void(Value, Value, Value, Value)> write) {
  Value zero = b.constant(type, 0);
  b.loop(0, length, 1, zero, [&](Value i, ValueRange before) {
    Value term = b.choose(
        numTerms == length ? Value() : b.lt(i, numTerms), type,
        [&] { return b.convert(read(i), type); }, [&] { return zero; });
    Values after = addSums(b, before, term);
    write(i, term, before[0], after[0]);
    return after;
  });
}

static void checkTotal(CodeBuilder &b, Value isLast, Value total,
                       Value extent) {
  b.when(b.both(isLast, b.negate(b.eq(total, extent))), [&] {
    emitFail(b, "the rows hold {} values, but the total is given as {}",
             {total, extent});
  });
}

static void emitOffsetsFromLengths(EntryLowering &entry, PartitionOp op,
                                   const Domain &domain) {
  KernelBuilder kernel(entry, op.getLoc(), rt::Schedule::Scan,
                       {1, domain.rows + 1});
  CodeBuilder &b = kernel.b;
  Value lengths = op.getBounds();
  Value extent =
      b.convert(b.index(entry.evaluate(domain.tokens)), b.getI64Type());
  auto read = [&](Value i) {
    Value length = ElementEmitter(kernel).element(lengths, i);
    emitFailUnless(b, b.le(0, length),
                   blame(lengths, "lengths[{}] = {} is negative"), {i, length});
    return b.max(length, 0);
  };
  auto write = [&](Value i, Value length, Value before, Value after) {
    kernel.store(before, domain.offsets, i);
    // A hint's error gives the true total, unless that overflows.
    Value limit =
        op.getExact() ? b.constant(b.getI64Type(), INT64_MAX) : extent;
    b.when(b.both(b.negate(b.inRange(limit, before)), b.inRange(limit, after)),
           [&] {
             emitFail(b,
                      blame(lengths, "lengths[{}] = {} takes the rows past the "
                                     "extent {}"),
                      {i, length, extent});
           });
    if (op.getExact())
      checkTotal(b, b.eq(i, entry.evaluate(domain.rows)), before, extent);
  };
  emitScan(b, kernel.op.getTokens(), b.index(entry.evaluate(domain.rows)),
           b.getI64Type(), read, write);
}

static void emitCheckedOffsets(EntryLowering &entry, PartitionOp op,
                               const Domain &domain) {
  Size count = domain.rows + 1;
  KernelBuilder kernel(entry, op.getLoc(), rt::Schedule::TokenParallel,
                       {1, count});
  CodeBuilder &b = kernel.b;
  Type i64 = b.getI64Type();
  Value offsets = op.getBounds();
  Value extent = b.convert(b.index(entry.evaluate(domain.tokens)), i64);
  auto read = [&](Value i) {
    return b.convert(ElementEmitter(kernel).element(offsets, i), i64);
  };
  Value output =
      kernel.createView(domain.offsets, b.getIndexAttr(0), count, Size(1));
  emitStage(kernel, count, {}, output, [&](ValueRange at, Value) {
    Value i = at[0], offset = read(i);
    Value previous = b.choose(
        b.lt(0, i), i64, [&] { return read(b.sub(i, 1)); },
        [&] { return b.constant(i64, 0); });
    emitFailUnless(b, b.le(0, offset),
                   blame(offsets, "offsets[{}] = {} is negative"), {i, offset});
    emitFailUnless(b, b.le(offset, extent),
                   blame(offsets, "offsets[{}] = {} is past the extent {}"),
                   {i, offset, extent});
    // After an offset that is too large, that one is to blame.
    emitFailUnless(
        b, b.either(b.le(previous, offset), b.lt(extent, previous)),
        blame(offsets, "offsets[{}] = {} is below the offset before it, {}"),
        {i, offset, previous});
    if (op.getExact())
      checkTotal(b, b.eq(i, entry.evaluate(domain.rows)), offset, extent);
    return offset;
  });
}

Domain jagged::emitPartitionKernel(EntryLowering &entry, PartitionOp op) {
  Domain domain{entry.labels.resolve(Size::numRows(op)),
                entry.labels.resolve(Size::extent(op))};
  domain.offsets = entry.allocate(domain.rows + 1, entry.host.getI64Type());
  if (op.getLengths())
    emitOffsetsFromLengths(entry, op, domain);
  else
    emitCheckedOffsets(entry, op, domain);
  return domain;
}

Domain jagged::emitMeasureKernels(EntryLowering &entry, MapRowsOp map,
                                  const Size &size) {
  CodeBuilder &host = entry.host;
  Type i64 = host.getI64Type();
  Size rows = entry.getDomain(map.getRows()).rows;
  Value lengths = entry.allocate(rows, i64);
  Value offsets = entry.allocate(rows + 1, i64),
        total = entry.allocate({}, i64);
  {
    KernelBuilder kernel(entry, map.getLoc(), rt::Schedule::General, {rows, 1},
                         map);
    addReason(kernel.op, "measures rows whose lengths no partition bounds");
    kernel.store(kernel.b.index(kernel.evaluate(size)), lengths, kernel.row);
  }
  {
    KernelBuilder kernel(entry, map.getLoc(), rt::Schedule::Scan,
                         {1, rows + 1});
    CodeBuilder &b = kernel.b;
    emitScan(
        b, kernel.op.getTokens(), b.index(entry.evaluate(rows)), i64,
        [&](Value i) { return kernel.load(lengths, i, i64); },
        [&](Value i, Value, Value before, Value after) {
          kernel.store(before, offsets, i);
          emitFailUnless(b, b.le(before, after),
                         "the size of a tensor overflows at row {}", i);
          b.when(b.eq(i, entry.evaluate(rows)),
                 [&] { kernel.store(before, total, {}); });
        });
  }
  if (std::optional<Size> bound = entry.labels.boundTotal(map, size))
    return {rows, *bound, offsets};
  Value tokens =
      host.convert(rt::ReadOp::create(host, i64, total), host.getIndexType());
  return {rows, Size::of(tokens), offsets};
}

//===----------------------------------------------------------------------===//
// Scans along an axis
//===----------------------------------------------------------------------===//

namespace {
/// The kernel of an op that scans each line of its result.
class LineScan {
public:
  template <typename OpTy>
  LineScan(EntryLowering &entry, OpTy op, const Storage &storage)
      : lines(entry, rt::Schedule::Scan, op, storage, op.getAxis()),
        b(lines.kernel.b),
        wide(getAccumulatorType(op.getType().getElementType())), result(op),
        storage(storage), isReversed(op.getReverse()) {}

  /// Term `i`, in the order of the scan, of a line that has `length`.
  Value read(Value tensor, Value i, Value length = {}) {
    return b.convert(
        ElementEmitter(lines.kernel)
            .element(tensor, getIndices(i, length ? length : lines.length)),
        wide);
  }
  void write(Value sum, Value i) {
    lines.kernel.store(b.convert(sum, getElementTypeOrSelf(result)),
                       lines.kernel.getView(result, storage),
                       getIndices(i, lines.length));
  }
  /// Scans terms `factor * exp(exponent)`, which `read` gives as pairs.
  /// `finish` gets a term and the sum up to it, and gives the result there.
  void sumExponentials(function_ref<Values(Value)> read,
                       function_ref<Value(ValueRange, ValueRange)> finish) {
    b.loop(0, lines.length, 1, createEmptySum(b, {wide, wide}),
           [&](Value i, ValueRange before) {
             Values term = read(i), after = addSums(b, before, term);
             write(finish(term, after), i);
             return after;
           });
  }

  LineKernel lines;
  CodeBuilder &b;
  Type wide;

private:
  Values getIndices(Value i, Value length) {
    return lines.getIndices(isReversed ? b.sub(b.sub(length, 1), i) : i);
  }

  Value result;
  const Storage &storage;
  bool isReversed;
};
} // namespace

static void emitLines(LineScan &scan, CumsumOp op) {
  Value length = scan.lines.length, numTerms = length;
  if (op.getKind() == CumsumKind::Complete)
    numTerms = scan.b.sub(length, 1);
  emitScan(
      scan.b, length, numTerms, scan.wide,
      [&](Value i) { return scan.read(op.getValues(), i, numTerms); },
      [&](Value i, Value, Value before, Value after) {
        scan.write(op.getKind() == CumsumKind::Inclusive ? after : before, i);
      });
}

static void emitLines(LineScan &scan, LogCumsumExpOp op) {
  CodeBuilder &b = scan.b;
  scan.sumExponentials(
      [&](Value i) {
        return Values{scan.read(op.getValues(), i), b.constant(scan.wide, 1)};
      },
      [&](ValueRange, ValueRange sum) {
        return b.add(sum[0], math::LogOp::create(b, sum[1]));
      });
}

static void emitLines(LineScan &scan, DecayedCumsumOp op) {
  CodeBuilder &b = scan.b;
  scan.sumExponentials(
      [&](Value i) {
        return Values{scan.read(op.getTimes(), i),
                      scan.read(op.getValues(), i)};
      },
      [&](ValueRange term, ValueRange sum) {
        return arith::MulFOp::create(b, sum[1],
                                     expOfDifference(b, sum[0], term[0]));
      });
}

void jagged::emitScanKernel(EntryLowering &entry, Operation *op,
                            const Storage &result) {
  llvm::TypeSwitch<Operation *>(op)
      .Case<CumsumOp, LogCumsumExpOp, DecayedCumsumOp>([&](auto typed) {
        LineScan scan(entry, typed, result);
        emitLines(scan, typed);
      });
}
