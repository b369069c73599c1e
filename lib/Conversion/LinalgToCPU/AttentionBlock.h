// A task's block of held tokens, and the sums that it keeps for them.
//
// The block is cut into *panels* as wide as a register tile, and each lane is
// one held token. So a streamed factor is only ever broadcast and needs no
// transposition, and a softmax's maximum and sum never cross lanes. What is
// held is transposed once on the way in, and once on the way out.

#ifndef JAGGED_LIB_CONVERSION_LINALGTOCPU_ATTENTIONBLOCK_H
#define JAGGED_LIB_CONVERSION_LINALGTOCPU_ATTENTIONBLOCK_H

#include "JaggedDialect/Conversion/KernelCodegen/AttentionGrid.h"
#include "TileProduct.h"

namespace mlir::jagged::cpu {

/// A row-major matrix in a buffer of one axis.
struct Matrix {
  static Matrix allocate(CodeBuilder &b, int64_t rows, int64_t pitch,
                         Type element);
  Value load(CodeBuilder &b, Operand row, Operand column, int64_t width) const;
  void store(CodeBuilder &b, Value lanes, Operand row, Operand column) const;
  /// The part from `row` and `column` on.
  Matrix from(CodeBuilder &b, Operand row, Operand column = 0) const;

  Value buffer, offset;
  int64_t pitch = 0;
};

class AttentionBlock {
public:
  /// The number of tokens in a panel, and in a block.
  static int64_t choosePanelWidth(const Attention &attention, Target target);
  static int64_t chooseSize(const Attention &attention, Target target);

  /// Allocates on the task's stack.
  AttentionBlock(CodeBuilder &b, const Attention &attention, Target target);

  /// With `first`, the panel's place in the block, and its tokens in the row.
  void forEachPanel(const AttentionTask &task,
                    function_ref<void(Value first, TokenRange)> body);
  /// A line of lanes for each column of a held factor.
  Matrix getFactor(unsigned factor, Value first);
  /// A line for each column of a sum, or one for a total or the peak.
  Matrix getSums(const Stage &stage, Value first);

  /// Room for `count` tokens of a factor, a line for each.
  Matrix allocateLines(int64_t count, int64_t width);
  /// Evaluates a factor into `lines`, with zeros up to line `padded`.
  void copyLines(const AttentionTask &task, const Attention::Factor &factor,
                 TokenRange tokens, Operand padded, const Matrix &lines);
  /// Runs the store `stage` for `tokens`, which are the lines of `sums`.
  void storeLines(const AttentionTask &task, const Stage &stage,
                  TokenRange tokens, Value first);

  void clear(const AttentionTask &task);
  void pack(const AttentionTask &task);
  void store(const AttentionTask &task);

  static Value allocatePartials(CodeBuilder &host, const Attention &attention,
                                Target target, Value numTasks);
  void savePartials(const AttentionTask &task, Value partials);
  void addPartials(const AttentionTask &task, Value partials, Value number);

  const int64_t size, lanes, panelWidth;
  /// By position in `factors`, those that are held and summed over, as lines.
  DenseMap<unsigned, Matrix> heldLines;
  /// Sums as lines: a panel's, or those over the held tokens.
  DenseMap<const Stage *, Matrix> sumLines;

private:
  void transpose(const Matrix &from, const Matrix &to, int64_t rows,
                 int64_t columns);
  void packPanel(const AttentionTask &task, unsigned number, Value first,
                 TokenRange tokens);
  void storeLanes(const AttentionTask &task, const Stage &stage,
                  TokenRange tokens, Value first);
  Matrix getPartials(Value partials, Value number, Value first);

  CodeBuilder &b;
  const Attention &attention;
  DenseMap<unsigned, Matrix> panels;
  Matrix scratch, state;
  /// The first line of each sum in a panel's state, where the peak is last.
  DenseMap<const Stage *, int64_t> firstLines;
  int64_t numLines = 0;
};

/// Of `width` lanes, those below `count`.
Value createLaneMask(CodeBuilder &b, Value count, int64_t width);

} // namespace mlir::jagged::cpu

#endif // JAGGED_LIB_CONVERSION_LINALGTOCPU_ATTENTIONBLOCK_H
