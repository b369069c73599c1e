#include "Bytecode.h"

#include "JaggedDialect/Dialect/Jagged/Jagged.h"

using namespace mlir;
using namespace mlir::jagged;

/// Raise this when an op's operands, attributes or meaning change, and override
/// `upgradeFromVersion` so that the files in test/Formats still read.
constexpr uint64_t currentVersion = 1;

constexpr uint64_t partitionTypeCode = 0;

void JaggedBytecode::writeVersion(DialectBytecodeWriter &writer) const {
  writer.writeVarInt(currentVersion);
}

std::unique_ptr<DialectVersion>
JaggedBytecode::readVersion(DialectBytecodeReader &reader) const {
  uint64_t version = 0;
  if (failed(reader.readVarInt(version)))
    return nullptr;
  if (version > currentVersion) {
    reader.emitError("the bytecode has version ")
        << version << " of the 'jagged' dialect, but this build reads up to "
        << "version " << currentVersion << "; use a newer Jagged";
    return nullptr;
  }
  return std::make_unique<DialectVersion>();
}

LogicalResult JaggedBytecode::writeType(Type type,
                                        DialectBytecodeWriter &writer) const {
  if (!isa<PartitionType>(type))
    return failure();
  writer.writeVarInt(partitionTypeCode);
  return success();
}

Type JaggedBytecode::readType(DialectBytecodeReader &reader) const {
  uint64_t code = 0;
  if (failed(reader.readVarInt(code)))
    return nullptr;
  if (code == partitionTypeCode)
    return PartitionType::get(getContext());
  reader.emitError("the 'jagged' dialect has no type of code ") << code;
  return nullptr;
}
