// Turns one entry into host code and kernels.
//
// Most tensors are never stored: a kernel computes the elements that it needs
// from those of their operands (see ElementEmitter.h). A tensor gets a buffer
// and a kernel of its own when it is a result of the entry or of a `map_rows`,
// when several ops use it, or when it is a reduction that does not fit the
// schedule of the kernel that asks for it. That is how a body is cut.
//
// The old body is only read. A new one is built beside it, on demand.

#ifndef JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_ENTRYLOWERING_H
#define JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_ENTRYLOWERING_H

#include "JaggedDialect/Transforms/Utils/CodeBuilder.h"
#include "JaggedDialect/Transforms/Utils/SizeLabels.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::jagged {

/// Marks a tensor that the conversion made and that is too costly to recompute.
inline constexpr StringLiteral kStoredAttr = "jagged.stored";

/// Marks a scatter into zeros that a body yields as a `summed` result, and that
/// nothing else reads. Only its sum over the rows is stored.
inline constexpr StringLiteral kSummedAttr = "jagged.summed";
bool isSummedOverRows(Value tensor);

/// The type that holds an `element` in a buffer.
Type getStoredType(Type element);
MemRefType getBufferType(ShapedType tensor);

/// How tokens are divided into rows: at `offsets` or, if that is null, evenly,
/// with `tokens` in each row.
struct Domain {
  Size rows, tokens;
  Value offsets = {};

  bool operator==(const Domain &) const = default;
};

/// Where the elements of a tensor are: in row-major order, from `base`. For a
/// tensor in a body, the rows' parts follow each other, each with its ragged
/// axes first.
struct Storage {
  Value buffer;
  Shape shape;
  Size base = 0;
  bool isPerRow = false;
  SmallVector<unsigned> raggedAxes = {};
  /// With ragged axes, where each row's part starts along their product.
  Domain domain = {};

  Shape getRaggedSizes() const;
  Shape getDenseSizes() const;
  /// The stride of each axis within one row's part.
  Shape getStrides() const;
};

struct AttentionGroup;

class EntryLowering {
public:
  EntryLowering(func::FuncOp entry, bool isForCpu)
      : isForCpu(isForCpu), host(entry.getLoc(), OpBuilder(entry)),
        entry(entry) {}

  void run();

  bool isStored(Value tensor) const { return stored.contains(tensor); }
  /// Whether to store a tensor rather than compute it in each of its users.
  bool shouldStore(Value tensor) const;
  /// Emits the kernel for `tensor` unless it is stored already.
  Storage materialize(Value tensor);
  /// The shape of a buffer that holds `tensor`, for all rows, as `layout` says.
  Shape getBufferShape(Value tensor, const Storage &layout) const;
  Value allocate(ArrayRef<Size> shape, Type element);
  /// The name of a global that holds `elements`.
  StringAttr getGlobal(DenseElementsAttr elements);

  /// Whether the host can compute a scalar. It waits for an `index` that
  /// depends on data, and leaves other such scalars to the kernels.
  bool isOnHost(Value scalar);
  Value hostScalar(Value scalar);
  /// Computes a uniform size on the host.
  OpFoldResult evaluate(const Size &size);

  Domain getDomain(Value partition) const { return partitions.at(partition); }
  /// A domain that has room for `size` tokens in each row of `map`. If no
  /// partition has, the host waits for the total.
  Domain getDomainFor(MapRowsOp map, const Size &size);

  const bool isForCpu;
  SizeLabels labels;
  /// Inserts in front of the kernel that is being built.
  CodeBuilder host;

private:
  /// How the host comes by a scalar.
  enum class Source : uint8_t { Arguments, Read, Unavailable };
  Source getSource(Value scalar);
  Source getSourceOfOperands(Operation *op);
  void checkDivisors(Operation *copy, MapRowsOp map);
  bool needsKernel(Value scalar);
  Value storeScalar(Value scalar);
  Value readScalar(Value scalar);
  /// Brings any scalar to the host.
  Value waitFor(Value scalar);

  void convertArguments(Block &source, Block &target);
  void lowerOp(Operation *op);
  void lowerCheck(Operation *check);
  void lowerPartition(PartitionOp op);
  void lowerMap(MapRowsOp map);
  void checkRows(MapRowsOp map);
  /// Whether `op` ends a chain so long that its results must be stored now.
  /// Ops are given in their order.
  bool endsLongChain(Operation *op);
  /// How to store `tensor`, with no buffer yet.
  Storage layOut(Value tensor);
  Value allocateFor(Value tensor);
  Value getResultBuffer(Value result);

  /// Plans the attention kernels of a body. They are emitted on demand.
  void findAttention(MapRowsOp map, ValueRange needed);
  /// Has the kernel that gives `yielded` write it to `part`, if one can, and
  /// returns the root that it is a reshape of.
  Value redirectAttention(Value yielded, const Storage &part, bool hasSlack);
  void lowerAttention(Value root);

  void lowerIf(scf::IfOp op);
  void lowerFor(scf::ForOp op);
  /// Computes what the regions of `op` use from outside, so that it is not
  /// computed in each of them or in each iteration.
  void computeCaptures(Operation *op);
  void lowerRegion(Block &source, Block &target,
                   function_ref<Values()> getYielded);

  func::FuncOp entry;
  DenseMap<Value, Storage> stored;
  /// The buffer that was allocated with a tensor's shape, until it is returned.
  DenseMap<Value, Value> ownBuffers;
  DenseMap<Attribute, StringAttr> globals;
  llvm::MapVector<Value, Domain> partitions;
  SmallVector<std::pair<Size, Domain>, 0> measuredDomains;
  /// The number of ops that computing a value on demand would recurse through.
  DenseMap<Value, unsigned> depths;
  /// The tensors that attention kernels have yet to store, and where to if that
  /// is a result, with whether it has slack.
  DenseMap<Value, std::shared_ptr<const AttentionGroup>> attentionGroups;
  DenseMap<Value, std::pair<Storage, bool>> destinations;
  /// The tensors that they only ever have a tile of.
  DenseSet<Value> tiled;
  IRMapping hostScalars;
  DenseMap<Value, Source> sources;
  DenseMap<std::pair<Value, int64_t>, OpFoldResult> hostSizes;
};

/// Whether `op` has elements that cannot be computed alone, as a scan has.
bool hasOwnKernels(Operation *op);

/// Whether `op` is scalar code that can fail.
bool isCheck(Operation *op);

} // namespace mlir::jagged

#endif // JAGGED_LIB_CONVERSION_JAGGEDTOLINALG_ENTRYLOWERING_H
