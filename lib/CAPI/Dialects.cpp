#include "JaggedDialect-c/Dialects.h"

#include "JaggedDialect/Compiler/Registration.h"
#include "JaggedDialect/Compiler/Source.h"
#include "JaggedDialect/Dialect/Jagged/Jagged.h"
#include "mlir/CAPI/Registration.h"

using namespace mlir;
using namespace mlir::jagged;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(Jagged, jagged, JaggedDialect)

void mlirJaggedRegisterAllDialects(MlirDialectRegistry registry) {
  registerJaggedDialects(*unwrap(registry));
}

MlirModule mlirJaggedParseModule(MlirContext context, MlirStringRef source) {
  llvm::SourceMgr sources;
  return wrap(
      parseModule({unwrap(source), ""}, sources, unwrap(context)).release());
}

bool mlirTypeIsAJaggedPartition(MlirType type) {
  return isa<PartitionType>(unwrap(type));
}

MlirType mlirJaggedPartitionTypeGet(MlirContext context) {
  return wrap(PartitionType::get(unwrap(context)));
}

MlirTypeID mlirJaggedPartitionTypeGetTypeID() {
  return wrap(PartitionType::getTypeID());
}
