// What `jagged_function_load` refuses. No entry here has code to run.

#include "Harness.h"

namespace jagged::test {
namespace {

std::string tryLoad(const Device &device, const jagged_entry_t &entry,
                    jagged_status_t failure = JAGGED_UNAVAILABLE) {
  jagged_function_t *function = nullptr;
  jagged_status_t status =
      jagged_function_load(device.get(), &entry, &function);
  EXPECT_EQ(status, function ? JAGGED_OK : failure);
  jagged_function_destroy(function);
  return describe(status);
}

TEST(RequirementsTest, FormatVersion) {
  jagged_entry_t entry = {};
  EXPECT_EQ(tryLoad(createCpu(), entry, JAGGED_INVALID_ARGUMENT),
            "expected a compiled function, but its format version is 0");
  entry.format_version = 99;
  EXPECT_THAT(tryLoad(createCpu(), entry),
              HasSubstr("has format version 99, but this runtime loads up to"));
}

TEST(RequirementsTest, DamagedFields) {
  auto loadWith = [](auto field, auto value) {
    jagged_entry_t entry = makeEntry(runNothing);
    entry.*field = value;
    return tryLoad(createCpu(), entry, JAGGED_INVALID_ARGUMENT);
  };
  EXPECT_EQ(loadWith(&jagged_entry::name, nullptr),
            "expected a compiled function, but its field 'name' is invalid");
  EXPECT_THAT(loadWith(&jagged_entry::run, nullptr), HasSubstr("'run'"));
  EXPECT_THAT(loadWith(&jagged_entry::num_arguments, -1),
              HasSubstr("'arguments'"));
  EXPECT_THAT(loadWith(&jagged_entry::num_kernels, -1),
              HasSubstr("'kernel_names'"));
  for (const jagged_value_type_t &type :
       {jagged_value_type_t{kDLInt, 0, 0, 0, nullptr},
        jagged_value_type_t{kDLInt, 32, 0, 1, nullptr},
        jagged_value_type_t{kDLInt, 32, 0, -1, &kDynamic},
        jagged_value_type_t{kDLInt, 32, 1, 1, &kDynamic}})
    EXPECT_THAT(loadWith(&jagged_entry::results, &type),
                HasSubstr("'results'"));
}

TEST(RequirementsTest, NamesTheMissingProcessorFeatures) {
  jagged_entry_t entry = makeEntry(runNothing);
  for (const char *features : {"", "sse3,popcnt"}) {
    entry.cpu_features = features;
    EXPECT_EQ(tryLoad(createCpu(), entry), "ok");
  }
  entry.cpu_features = "avx1024,sse3,future";
  EXPECT_THAT(tryLoad(createCpu(), entry),
              HasSubstr("@f needs a processor with avx1024, future, which"));
}

TEST(RequirementsTest, Chips) {
  static int capability;
  jagged_cuda_driver_t driver = mlir::jagged::getSimulatedCudaDriver();
  driver.cuDeviceGetAttribute = [](int *value, int attribute, int) {
    *value = attribute == JAGGED_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
                 ? capability / 10
                 : capability % 10;
    return 0;
  };
  auto findGpus = [&](const char *chip) {
    jagged_entry_t entry = makeEntry(runNothing, "");
    entry.num_kernels = 0;
    entry.chip = chip;
    std::vector<int> gpus;
    for (int gpu : {75, 80, 90, 100, 103, 120}) {
      capability = gpu;
      std::string message = tryLoad(createGpu(driver), entry);
      if (message == "ok")
        gpus.push_back(gpu);
      else
        EXPECT_THAT(message, HasSubstr(std::string("compiled for ") + chip));
    }
    return gpus;
  };
  EXPECT_THAT(findGpus("sm_80"), ElementsAre(80, 90, 100, 103, 120));
  EXPECT_THAT(findGpus("sm_90a"), ElementsAre(90));
  EXPECT_THAT(findGpus("sm_100f"), ElementsAre(100, 103));
  EXPECT_THAT(findGpus("gfx942"), ElementsAre());
}

} // namespace
} // namespace jagged::test
