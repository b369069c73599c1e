#include "Harness.h"
#include "JaggedDialect-c/Compiler.h"
#include "JaggedDialect-c/Dialects.h"
#include "JaggedDialect-c/Passes.h"
#include "mlir-c/Diagnostics.h"
#include "mlir-c/Pass.h"

namespace jagged::test {
namespace {

constexpr const char *kProduct = R"(
func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %z = arith.mulf %x, %y : tensor<?xf32>
  return %z : tensor<?xf32>
})";

MlirStringRef ref(const char *text) {
  return mlirStringRefCreateFromCString(text);
}

void append(MlirStringRef part, void *text) {
  static_cast<std::string *>(text)->append(part.data, part.length);
}

class CApiTest : public testing::Test {
protected:
  CApiTest() {
    MlirDialectRegistry registry = mlirDialectRegistryCreate();
    mlirJaggedRegisterAllDialects(registry);
    context = mlirContextCreateWithRegistry(registry, false);
    mlirDialectRegistryDestroy(registry);
    mlirContextAttachDiagnosticHandler(
        context,
        [](MlirDiagnostic diagnostic, void *text) {
          mlirDiagnosticPrint(diagnostic, append, text);
          return mlirLogicalResultSuccess();
        },
        &errors, nullptr);
    module = mlirModuleCreateParse(context, ref(kProduct));
  }
  ~CApiTest() override {
    mlirModuleDestroy(module);
    mlirContextDestroy(context);
  }

  /// Calls `entry` with [2, 3] for each argument, and destroys it.
  static std::vector<float> callAndDestroy(MlirJaggedEntry entry,
                                           const Device &device) {
    std::shared_ptr<void> owner(
        entry.ptr, [](void *pointer) { mlirJaggedEntryDestroy({pointer}); });
    std::shared_ptr<float> data = upload<float>(device, {2, 3});
    int64_t size = 2;
    DLTensor x = makeVector(device, data.get(), {kDLFloat, 32, 1}, size);
    Outcome outcome =
        call(load(device, *mlirJaggedEntryGetDescriptor(entry)), {x, x});
    require(outcome.status);
    return download<float>(device, outcome.result->dl_tensor.data, size);
  }

  MlirContext context;
  MlirModule module;
  std::string errors;
};

TEST_F(CApiTest, DialectAndType) {
  mlirDialectHandleLoadDialect(mlirGetDialectHandle__jagged__(), context);
  MlirType partition = mlirJaggedPartitionTypeGet(context);
  EXPECT_TRUE(mlirTypeEqual(
      partition, mlirTypeParseGet(context, ref("!jagged.partition"))));
  EXPECT_TRUE(mlirTypeIsAJaggedPartition(partition));
  EXPECT_FALSE(
      mlirTypeIsAJaggedPartition(mlirTypeParseGet(context, ref("i1"))));
  EXPECT_TRUE(mlirTypeIDEqual(mlirTypeGetTypeID(partition),
                              mlirJaggedPartitionTypeGetTypeID()));
}

TEST_F(CApiTest, RunsPassesAndPipelines) {
  mlirJaggedRegisterAllPasses();
  mlirJaggedRegisterAllPasses();
  MlirPassManager manager = mlirPassManagerCreate(context);
  mlirOpPassManagerAddPipeline(
      mlirPassManagerGetAsOpPassManager(manager),
      ref("jagged-vjp{func=f},jagged-to-cpu{entry=f_vjp}"), append, &errors);
  mlirPassManagerRunOnOp(manager, mlirModuleGetOperation(module));
  mlirPassManagerDestroy(manager);
  std::string text;
  mlirOperationPrint(mlirModuleGetOperation(module), append, &text);
  EXPECT_EQ(errors, "");
  EXPECT_THAT(text, HasSubstr("@jagged_entry_f_vjp"));
}

TEST_F(CApiTest, ComputesShapes) {
  MlirOperation f = mlirBlockGetFirstOperation(mlirModuleGetBody(module));
  auto compute = [&](std::vector<int64_t> arguments, intptr_t room = 1) {
    int64_t size = 0;
    MlirLogicalResult result = mlirJaggedComputeResultShapes(
        f, arguments.size(), arguments.data(), room, &size);
    return mlirLogicalResultIsSuccess(result) ? std::to_string(size)
                                              : std::exchange(errors, "");
  };
  EXPECT_EQ(compute({5, 5}), "5");
  EXPECT_THAT(compute({5, 6}), HasSubstr("arith.mulf"));
  EXPECT_EQ(compute({5}), "expected 2 sizes and integers, but got 1");
  EXPECT_EQ(compute({5, 5}, 0), "expected room for 1 sizes, but got 0");
}

TEST_F(CApiTest, CompilesForTheSimulator) {
  MlirJaggedCompileOptions options =
      mlirJaggedCompileOptionsCreate(ref("f"), MlirJaggedTargetCudaSim);
  mlirJaggedCompileOptionsSetChip(options, ref("sm_86"));
  mlirJaggedCompileOptionsSetFuse(options, false);
  MlirJaggedEntry entry = mlirJaggedCompile(module, options);
  mlirJaggedCompileOptionsDestroy(options);
  ASSERT_FALSE(mlirJaggedEntryIsNull(entry)) << errors;
  EXPECT_STREQ(mlirJaggedEntryGetDescriptor(entry)->chip, "sm_86");
  EXPECT_THAT(
      callAndDestroy(entry, createGpu(*mlirJaggedGetSimulatedCudaDriver())),
      ElementsAre(4, 9));
}

TEST_F(CApiTest, CompilesThroughAnObject) {
  MlirJaggedCompileOptions options =
      mlirJaggedCompileOptionsCreate(ref("f"), MlirJaggedTargetCpu);
  mlirJaggedCompileOptionsSetOptimize(options, false);
  std::string bytes;
  mlirJaggedEmitObject(module, options, append, &bytes);
  mlirJaggedCompileOptionsDestroy(options);
  MlirStringRef object = {bytes.data(), bytes.size()};
  MlirJaggedEntry entry =
      mlirJaggedLoadObject(object, ref("f"), append, &errors);
  ASSERT_FALSE(mlirJaggedEntryIsNull(entry)) << errors;
  EXPECT_THAT(callAndDestroy(entry, createCpu()), ElementsAre(4, 9));

  entry = mlirJaggedLoadObject(object, ref("g"), append, &errors);
  EXPECT_TRUE(mlirJaggedEntryIsNull(entry));
  EXPECT_THAT(errors, HasSubstr("jagged_entry_g"));
}

TEST_F(CApiTest, AFailureIsADiagnostic) {
  MlirJaggedCompileOptions options =
      mlirJaggedCompileOptionsCreate(ref("g"), MlirJaggedTargetCpu);
  EXPECT_TRUE(mlirJaggedEntryIsNull(mlirJaggedCompile(module, options)));
  mlirJaggedCompileOptionsDestroy(options);
  EXPECT_EQ(errors, "the module defines no function 'g'");
}

TEST_F(CApiTest, TheFingerprintHoldsBuildIds) {
  std::string fingerprint;
  mlirJaggedGetCompilerFingerprint(append, &fingerprint);
  // A note of type NT_GNU_BUILD_ID from "GNU", for each of three libraries.
  EXPECT_THAT(fingerprint, testing::ContainsRegex(
                               "( [0-9A-F]*03000000474E5500[0-9A-F]+){3}$"));
}

} // namespace
} // namespace jagged::test
