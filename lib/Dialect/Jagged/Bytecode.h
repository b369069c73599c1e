// The version of the dialect's bytecode.

#ifndef JAGGED_LIB_DIALECT_JAGGED_BYTECODE_H
#define JAGGED_LIB_DIALECT_JAGGED_BYTECODE_H

#include "mlir/Bytecode/BytecodeImplementation.h"

namespace mlir::jagged {

struct JaggedBytecode : BytecodeDialectInterface {
  explicit JaggedBytecode(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const final;
  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const final;

  /// MLIR would store a type as text, and read that without its version.
  LogicalResult writeType(Type type, DialectBytecodeWriter &writer) const final;
  Type readType(DialectBytecodeReader &reader) const final;
};

} // namespace mlir::jagged

#endif // JAGGED_LIB_DIALECT_JAGGED_BYTECODE_H
