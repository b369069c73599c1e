// The descriptor of a compiled function is refused, or loads and can be called.
// Each of its pointers is null or valid, as no loader could tell otherwise.

#include "Target.h"

#include "JaggedDialect/CudaSim/CudaSim.h"
#include "jagged/codegen_abi.h"
#include "jagged/runtime.h"

#include <deque>

using namespace mlir;
using namespace mlir::jagged::fuzz;

namespace {
/// An entry, and what it points to. Its code allocates each result.
class Descriptor {
public:
  explicit Descriptor(FuzzedDataProvider &input) : input(input) {
    entry.format_version = consumeMostly<int32_t>(input, JAGGED_FORMAT_VERSION);
    entry.num_arguments = consumeCount();
    entry.num_results = consumeCount();
    entry.num_kernels = consumeCount();
    entry.name = consumeText();
    entry.arguments = consumeTypes(entry.num_arguments);
    entry.results = consumeTypes(entry.num_results);
    for (int32_t i = 0; i < entry.num_kernels; ++i)
      kernelNames.push_back(consumeText());
    entry.kernel_names = orNull(kernelNames.data());
    entry.device_code = input.ConsumeBool() ? consumeText() : nullptr;
    entry.cpu_features = input.ConsumeBool() ? consumeText() : nullptr;
    entry.chip = input.ConsumeBool() ? consumeText() : nullptr;
    entry.run = orNull(&run);
    latest = this;
  }

  jagged_entry_t entry = {};

private:
  static void run(jagged_call_t *call) {
    for (int32_t i = 0; i < latest->entry.num_results; ++i) {
      std::vector<int64_t> shape(latest->entry.results[i].rank, 1);
      if (!jagged_rt_allocate_result(call, i, shape.data()))
        return;
    }
  }

  template <typename T>
  T *orNull(T *pointer) {
    return input.ConsumeIntegral<uint8_t>() < 250 ? pointer : nullptr;
  }

  int32_t consumeCount() { return consumeNumber<int32_t>(input) % 80; }

  const char *consumeText() {
    return orNull(
        texts.emplace_back(input.ConsumeRandomLengthString()).c_str());
  }

  const jagged_value_type_t *consumeTypes(int32_t count) {
    std::vector<jagged_value_type_t> &list = types.emplace_back();
    for (int32_t i = 0; i < count; ++i) {
      int32_t rank = consumeCount();
      std::vector<int64_t> &shape = shapes.emplace_back(std::max(rank, 0));
      for (int64_t &size : shape)
        size = consumeMostly<int64_t>(input, JAGGED_DYNAMIC_SIZE);
      list.push_back({consumeMostly<int32_t>(input, kDLFloat),
                      consumeMostly(input, 32), consumeMostly(input, 0), rank,
                      orNull(shape.data())});
    }
    return orNull(list.data());
  }

  static inline const Descriptor *latest = nullptr;
  FuzzedDataProvider &input;
  std::deque<std::string> texts;
  std::deque<std::vector<int64_t>> shapes;
  std::deque<std::vector<jagged_value_type_t>> types;
  std::vector<const char *> kernelNames;
};
} // namespace

/// A simulated GPU whose driver reads device code and names, and takes any.
static jagged_device_t *createGpu() {
  jagged_cuda_driver_t driver = mlir::jagged::getSimulatedCudaDriver();
  driver.cuModuleLoadDataEx = [](void **module, const void *code, unsigned,
                                 int *, void **) {
    *module = new std::string(static_cast<const char *>(code));
    return 0;
  };
  driver.cuModuleUnload = [](void *module) {
    delete static_cast<std::string *>(module);
    return 0;
  };
  driver.cuModuleGetFunction = [](void **, void *, const char *name) {
    return int{*name == '\0'};
  };
  jagged_device_t *device = nullptr;
  require(!jagged_device_create_cuda(&driver, 0, &device), "no simulator");
  return device;
}

static jagged_device_t *createCpu() {
  jagged_device_t *device = nullptr;
  require(!jagged_device_create_cpu(&device), "no CPU");
  return device;
}

/// Passes a single element for each argument.
static void call(jagged_device_t *device, jagged_function_t *function,
                 const jagged_entry_t &entry) {
  alignas(JAGGED_BUFFER_ALIGNMENT) char element[32] = {};
  std::vector<int64_t> ones(80, 1);
  std::vector<DLTensor> arguments;
  for (const auto &type : ArrayRef(entry.arguments, entry.num_arguments))
    arguments.push_back(
        {element,
         jagged_device_dlpack(device),
         type.rank,
         {static_cast<uint8_t>(type.code), static_cast<uint8_t>(type.bits), 1},
         ones.data(),
         nullptr,
         0});
  std::vector<DLManagedTensor *> results(entry.num_results);
  if (!jagged_function_call(function, nullptr, arguments.data(),
                            arguments.size(), results.data(), results.size()))
    for (DLManagedTensor *result : results)
      result->deleter(result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static jagged_device_t *const devices[] = {createCpu(), createGpu()};
  FuzzedDataProvider input(data, size);
  Descriptor descriptor(input);
  for (jagged_device_t *device : devices) {
    jagged_function_t *function = nullptr;
    if (jagged_function_load(device, &descriptor.entry, &function))
      continue;
    call(device, function, descriptor.entry);
    jagged_function_destroy(function);
  }
  return 0;
}
