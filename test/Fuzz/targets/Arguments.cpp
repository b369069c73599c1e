// A call of compiled code with any tensors, offsets, indices and scalars is
// refused or answered, and stays within its buffers. The functions are those of
// the file that $JAGGED_FUZZ_FUNCTIONS names.

#include "Target.h"

#include "DeviceMemory.h"
#include "JaggedDialect/Compiler/Compiler.h"
#include "JaggedDialect/Compiler/Registration.h"
#include "mlir/Parser/Parser.h"

#include <deque>

using namespace mlir;
using namespace mlir::jagged;
using namespace mlir::jagged::fuzz;
using namespace mlir::jagged::run;

/// A larger argument has no data, and a larger allocation fails.
static constexpr size_t maxBytes = 1 << 16;

namespace {
struct Functions {
  Functions() {
    const char *path = std::getenv("JAGGED_FUZZ_FUNCTIONS");
    require(path, "expected JAGGED_FUZZ_FUNCTIONS to name a file of IR");
    DialectRegistry registry;
    registerJaggedDialects(registry);
    MLIRContext context(registry, MLIRContext::Threading::DISABLED);
    auto module = parseSourceFile<ModuleOp>(path, &context);
    require(bool(module), "the functions do not parse");
    llvm::cantFail(toError(jagged_device_create_cpu(&device)));
    for (auto function : module->getOps<func::FuncOp>()) {
      if (!function.isPublic())
        continue;
      std::optional<CompiledEntry> entry = compile(
          *module, {.entry = function.getName().str(), .optimize = false});
      entries.push_back(entry.value());
      llvm::cantFail(toError(jagged_function_load(device, entries.back().get(),
                                                  &loaded.emplace_back())));
    }
  }

  jagged_device_t *device = nullptr;
  std::vector<CompiledEntry> entries;
  std::vector<jagged_function_t *> loaded;
};

/// Tensors that are mostly of the expected types, with as much memory as they
/// claim.
class Arguments {
public:
  Arguments(FuzzedDataProvider &input, jagged_device_t *device)
      : input(input),
        memory(device, input.ConsumeBool() ? Guard::Before : Guard::After) {}

  void add(const jagged_value_type_t &type) {
    DLTensor tensor = {};
    tensor.device.device_type = consumeMostly(input, 0) ? kDLCUDA : kDLCPU;
    tensor.dtype = {consumeMostly<uint8_t>(input, type.code),
                    consumeMostly<uint8_t>(input, type.bits),
                    consumeMostly<uint16_t>(input, 1)};
    tensor.ndim = consumeMostly(input, type.rank) % 16;
    std::vector<int64_t> &shape = lists.emplace_back();
    for (int32_t axis = 0; axis < tensor.ndim; ++axis)
      shape.push_back(axis < type.rank &&
                              type.shape[axis] != JAGGED_DYNAMIC_SIZE
                          ? consumeMostly(input, type.shape[axis])
                          : consumeSize());
    tensor.shape = consumeMostly(input, 0) ? nullptr : shape.data();
    if (consumeMostly(input, 0)) {
      for (int64_t &stride : lists.emplace_back(shape.size()))
        stride = consumeNumber<int64_t>(input);
      tensor.strides = lists.back().data();
    }
    tensor.byte_offset = consumeMostly<uint8_t>(input, 0);
    std::optional<int64_t> count = interp::countElements(shape);
    size_t width = tensor.dtype.bits / 8;
    if (count && llvm::SaturatingMultiply<size_t>(*count, width) <= maxBytes)
      tensor.data = consumeData(tensor, *count);
    tensors.push_back(tensor);
  }

  FuzzedDataProvider &input;
  std::deque<std::vector<char>> contents;
  DeviceMemory memory;
  std::vector<DLTensor> tensors;

private:
  /// Often near an earlier size, as the sizes of a valid call are.
  int64_t consumeSize() {
    auto choice = input.ConsumeIntegral<uint8_t>();
    if (sizes.empty() || choice < 64)
      return sizes.emplace_back(consumeNumber<int64_t>(input));
    return static_cast<int64_t>(
        static_cast<uint64_t>(sizes[choice % sizes.size()]) + (choice >= 192));
  }

  /// Integers are numbers or, like offsets, their running sums.
  void *consumeData(const DLTensor &tensor, int64_t count) {
    size_t width = tensor.dtype.bits / 8;
    std::vector<char> &bytes =
        contents.emplace_back(tensor.byte_offset + count * width);
    if (tensor.dtype.code == kDLInt && width > 0 && width <= sizeof(uint64_t)) {
      bool sums = input.ConsumeBool();
      uint64_t value = 0;
      for (int64_t i = 0; i < count; ++i) {
        value = consumeNumber<uint64_t>(input) + (sums ? value : 0);
        std::memcpy(&bytes[tensor.byte_offset + i * width], &value, width);
      }
    }
    return llvm::cantFail(memory.upload(bytes, 0));
  }

  std::deque<std::vector<int64_t>> lists;
  std::vector<int64_t> sizes;
};
} // namespace

static const Functions &getFunctions() {
  static const Functions &functions = *new Functions;
  return functions;
}

/// Compiling must not count towards the time of the first input.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerInitialize(int *, char ***) {
  getFunctions();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const Functions &functions = getFunctions();
  FuzzedDataProvider input(data, size);
  auto number =
      input.ConsumeIntegralInRange<size_t>(0, functions.entries.size() - 1);
  const jagged_entry_t &entry = *functions.entries[number];
  Arguments arguments(input, functions.device);
  for (const auto &type : ArrayRef(entry.arguments, entry.num_arguments))
    arguments.add(type);

  jagged_allocator_t guarded = arguments.memory.getAllocator();
  jagged_call_options_t options = jagged_default_call_options();
  options.allocator = {
      &guarded,
      [](void *context, size_t bytes, jagged_stream_t stream) {
        auto &inner = *static_cast<jagged_allocator_t *>(context);
        return bytes > maxBytes ? nullptr
                                : inner.allocate(inner.context, bytes, stream);
      },
      [](void *, void *, size_t, jagged_stream_t) {}};
  std::vector<DLManagedTensor *> results(
      consumeMostly(input, entry.num_results) & 7);
  jagged_status_t status = jagged_function_call(
      functions.loaded[number], &options, arguments.tensors.data(),
      std::min(consumeMostly(input, SIZE_MAX), arguments.tensors.size()),
      results.data(), results.size());
  for (DLManagedTensor *result : results) {
    require((result != nullptr) == (status == JAGGED_OK),
            "the results belie the status");
    if (result)
      result->deleter(result);
  }
  llvm::cantFail(arguments.memory.verify());
  return 0;
}
