// Owning wrappers of the C API, and entries whose host code is a C++ function.

#ifndef JAGGED_TEST_UNIT_HARNESS_H
#define JAGGED_TEST_UNIT_HARNESS_H

#include "JaggedDialect/CudaSim/CudaSim.h"
#include "jagged/codegen_abi.h"
#include "jagged/runtime.h"

#include <gmock/gmock.h>

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace jagged::test {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

/// The message of a failure, or "ok".
inline std::string describe(jagged_status_t status) {
  return status == JAGGED_OK ? "ok" : jagged_last_error();
}

/// For set-up; GoogleTest reports the exception.
inline void require(jagged_status_t status) {
  if (status != JAGGED_OK)
    throw std::runtime_error(jagged_last_error());
}

using Device = std::shared_ptr<jagged_device_t>;
using Function = std::shared_ptr<jagged_function_t>;
using Result = std::shared_ptr<DLManagedTensor>;

inline Device createCpu() {
  jagged_device_t *device = nullptr;
  require(jagged_device_create_cpu(&device));
  return {device, jagged_device_destroy};
}

inline Device createGpu(const jagged_cuda_driver_t &driver =
                            mlir::jagged::getSimulatedCudaDriver()) {
  jagged_device_t *device = nullptr;
  require(jagged_device_create_cuda(&driver, 0, &device));
  return {device, jagged_device_destroy};
}

inline Function load(const Device &device, const jagged_entry_t &entry) {
  jagged_function_t *function = nullptr;
  require(jagged_function_load(device.get(), &entry, &function));
  return {function, jagged_function_destroy};
}

struct Outcome {
  jagged_status_t status;
  std::string message;
  /// Null after a failure.
  Result result;
};

/// Calls a function with one result.
inline Outcome
call(const Function &function, const std::vector<DLTensor> &arguments = {},
     const jagged_call_options_t &options = jagged_default_call_options()) {
  DLManagedTensor *result = nullptr;
  jagged_status_t status = jagged_function_call(
      function.get(), &options, arguments.data(), arguments.size(), &result, 1);
  return {status, describe(status),
          result ? Result(result, result->deleter) : nullptr};
}

template <typename T>
std::shared_ptr<T> upload(const Device &device, const std::vector<T> &values) {
  void *data = nullptr;
  size_t bytes = values.size() * sizeof(T);
  require(jagged_device_allocate(device.get(), nullptr, bytes, &data));
  std::shared_ptr<T> owner(static_cast<T *>(data), [device](T *data) {
    jagged_device_free(device.get(), nullptr, data);
  });
  require(
      jagged_device_upload(device.get(), nullptr, data, values.data(), bytes));
  return owner;
}

template <typename T>
std::vector<T> download(const Device &device, const void *data, size_t count) {
  std::vector<T> values(count);
  require(jagged_device_download(device.get(), nullptr, values.data(), data,
                                 count * sizeof(T)));
  return values;
}

inline DLTensor makeVector(const Device &device, void *data, DLDataType type,
                           int64_t &size) {
  return {data, jagged_device_dlpack(device.get()), 1, type, &size, nullptr, 0};
}

inline constexpr DLDataType kInt32 = {kDLInt, 32, 1};
inline constexpr int64_t kDynamic = JAGGED_DYNAMIC_SIZE;
inline constexpr jagged_value_type_t kIntVector = {kDLInt, 32, 0, 1, &kDynamic};

inline void runNothing(jagged_call_t *) {}

/// `@f() -> tensor<?xi32>`, with one kernel `@k` if there is `deviceCode`.
inline jagged_entry_t makeEntry(void (*run)(jagged_call_t *),
                                const char *deviceCode = nullptr) {
  static constexpr const char *kFaults[] = {"first {}", "offset {} is {}"};
  static constexpr const char *kKernels[] = {"k"};
  return {.format_version = JAGGED_FORMAT_VERSION,
          .num_arguments = 0,
          .num_results = 1,
          .num_kernels = deviceCode ? 1 : 0,
          .name = "f",
          .arguments = &kIntVector,
          .results = &kIntVector,
          .fault_messages = kFaults,
          .device_code = deviceCode,
          .kernel_names = kKernels,
          .run = run,
          .cpu_features = nullptr,
          .chip = nullptr};
}

inline int32_t *allocateResult(jagged_call_t *call, int64_t size) {
  return static_cast<int32_t *>(jagged_rt_allocate_result(call, 0, &size));
}

/// Surrounds each buffer with guard bytes, and checks them when it is
/// destroyed. (Reading them earlier would take a GPU's fault away from the
/// test.)
class GuardedAllocator {
public:
  explicit GuardedAllocator(Device device) : device(std::move(device)) {}
  ~GuardedAllocator() {
    EXPECT_EQ(live.size(), 0U) << "leaked buffers";
    std::vector<uint8_t> found(guardBytes);
    for (const std::shared_ptr<uint8_t> &guard : guards) {
      EXPECT_EQ(jagged_device_download(device.get(), nullptr, found.data(),
                                       guard.get(), guardBytes),
                JAGGED_OK);
      EXPECT_THAT(found, Each(kGuard));
    }
  }

  jagged_call_options_t getOptions(jagged_stream_t stream = nullptr) {
    jagged_call_options_t options = jagged_default_call_options();
    options.stream = stream;
    options.allocator = {this, allocate, free};
    return options;
  }

  /// The size of each buffer.
  std::map<void *, size_t> live;
  std::vector<jagged_stream_t> streams;
  /// Allocations that will still succeed.
  int budget = 1000;
  size_t guardBytes = 64;

private:
  static constexpr uint8_t kGuard = 0xa5;

  static void *allocate(void *context, size_t bytes, jagged_stream_t stream) {
    auto &self = *static_cast<GuardedAllocator *>(context);
    if (self.budget-- <= 0)
      return nullptr;
    self.streams.push_back(stream);
    std::shared_ptr<uint8_t> block =
        upload(self.device, std::vector(bytes + 2 * self.guardBytes, kGuard));
    uint8_t *data = block.get() + self.guardBytes;
    self.guards.push_back(block);
    self.guards.emplace_back(block, data + bytes);
    self.live[data] = bytes;
    return data;
  }

  static void free(void *context, void *data, size_t bytes,
                   jagged_stream_t stream) {
    auto &self = *static_cast<GuardedAllocator *>(context);
    self.streams.push_back(stream);
    EXPECT_EQ(self.live[data], bytes);
    self.live.erase(data);
  }

  Device device;
  std::vector<std::shared_ptr<uint8_t>> guards;
};

} // namespace jagged::test

#endif // JAGGED_TEST_UNIT_HARNESS_H
