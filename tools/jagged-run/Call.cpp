#include "Call.h"

#include "DeviceMemory.h"
#include "JaggedDialect/Interpreter/Interpreter.h"
#include "jagged/codegen_abi.h"

#include <chrono>

namespace mlir::jagged::run {

using Clock = std::chrono::steady_clock;

static double getSecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Takes 3 to 25 samples, and no more than needed after a second.
static Expected<std::vector<double>>
sample(function_ref<Expected<double>()> timeCall) {
  std::vector<double> seconds;
  Clock::time_point start = Clock::now();
  while (seconds.size() < (getSecondsSince(start) < 1 ? 25U : 3U))
    if (Error error = timeCall().moveInto(seconds.emplace_back()))
      return error;
  llvm::sort(seconds);
  return seconds;
}

Expected<CallResult> callInterpreted(func::FuncOp function,
                                     ArrayRef<Array> arguments,
                                     const CallOptions &options) {
  SmallVector<interp::Tensor> tensors;
  for (const Array &argument : arguments) {
    auto tensor = interp::Tensor::zeros(argument.type, argument.shape);
    if (!tensor)
      return makeError("argument {0}: out of memory", tensors.size());
    for (int64_t i = 0; i < tensor->size(); ++i)
      (*tensor)[i] = argument.get(i);
    tensors.push_back(*tensor);
  }
  auto results = interp::interpret(function, tensors);
  if (failed(results))
    return llvm::make_error<DiagnosedError>();

  CallResult call;
  for (const interp::Tensor &tensor : *results) {
    Array &result = call.results.emplace_back(
        Array::zeros(tensor.getType(), tensor.getShape()));
    for (int64_t i = 0; i < tensor.size(); ++i)
      result.set(i, tensor[i]);
  }
  auto timeCall = [&]() -> Expected<double> {
    Clock::time_point start = Clock::now();
    if (failed(interp::interpret(function, tensors)))
      return llvm::make_error<DiagnosedError>();
    return getSecondsSince(start);
  };
  if (options.benchmark)
    if (Error error = sample(timeCall).moveInto(call.seconds))
      return error;
  return call;
}

static DLDataType toDlpack(ElementType type) {
  uint8_t code = isFloat(type) ? kDLFloat : kDLInt;
  if (type == ElementType::I1)
    code = JAGGED_DLPACK_BOOL;
  if (type == ElementType::BF16)
    code = kDLBfloat;
  return {code, static_cast<uint8_t>(8 * getByteWidth(type)), 1};
}

static ElementType fromDlpack(DLDataType dlpack) {
  auto types =
      llvm::enum_seq_inclusive(ElementType::I1, ElementType::F64,
                               llvm::force_iteration_on_noniterable_enum);
  return *llvm::find_if(types, [&](ElementType type) {
    return toDlpack(type).code == dlpack.code &&
           toDlpack(type).bits == dlpack.bits;
  });
}

namespace {
/// A loaded function with its arguments on the device.
class DeviceCall {
public:
  DeviceCall(jagged_device_t *device, const jagged_entry_t &entry, Guard guard)
      : device(device), entry(entry), memory(device, guard),
        results(entry.num_results) {}
  DeviceCall(const DeviceCall &) = delete;
  DeviceCall &operator=(const DeviceCall &) = delete;
  ~DeviceCall() {
    releaseResults();
    if (function)
      jagged_function_destroy(function);
  }

  Error load(ArrayRef<Array> arrays, bool misalign) {
    for (auto [number, array] : llvm::enumerate(arrays)) {
      DLTensor &tensor = arguments.emplace_back(
          DLTensor{.data = const_cast<char *>(array.bytes.data()),
                   .device = {kDLCPU, 0},
                   .ndim = static_cast<int32_t>(array.shape.size()),
                   .dtype = toDlpack(array.type),
                   .shape = const_cast<int64_t *>(array.shape.data()),
                   .strides = nullptr,
                   .byte_offset = 0});
      if (entry.arguments[number].is_scalar)
        continue;
      tensor.device = jagged_device_dlpack(device);
      size_t skew = misalign ? getByteWidth(array.type) : 0;
      if (Error error = memory.upload(array.bytes, skew).moveInto(tensor.data))
        return error;
    }
    return toError(jagged_function_load(device, &entry, &function));
  }

  Expected<CallResult> runOnce() {
    Error failure = toError(enqueue());
    if (!failure)
      failure = toError(jagged_device_synchronize(device, nullptr));
    // A call that fails must stay within its buffers too.
    if (Error error = llvm::joinErrors(std::move(failure), memory.verify()))
      return error;
    CallResult call;
    call.allocatedBytes = memory.getAllocatedBytes();
    for (const DLManagedTensor *result : results) {
      const DLTensor &tensor = result->dl_tensor;
      Array &array = call.results.emplace_back(Array::zeros(
          fromDlpack(tensor.dtype), ArrayRef(tensor.shape, tensor.ndim)));
      if (Error error = toError(jagged_device_download(
              device, nullptr, array.bytes.data(),
              static_cast<char *>(tensor.data) + tensor.byte_offset,
              array.bytes.size())))
        return error;
    }
    return call;
  }

  Expected<double> time() {
    auto work = [](void *context) {
      auto &self = *static_cast<DeviceCall *>(context);
      jagged_status_t status = JAGGED_OK;
      for (int i = 0; i < self.getBatchSize() && status == JAGGED_OK; ++i)
        status = self.enqueue();
      return status;
    };
    double seconds = 0;
    if (Error error =
            toError(jagged_device_time(device, nullptr, work, this, &seconds)))
      return error;
    return seconds / getBatchSize();
  }

private:
  /// A GPU would idle while the host starts a lone call.
  int getBatchSize() const {
    return jagged_device_dlpack(device).device_type == kDLCPU ? 1 : 10;
  }

  jagged_status_t enqueue() {
    releaseResults();
    jagged_call_options_t options = jagged_default_call_options();
    options.allocator = memory.getAllocator();
    return jagged_function_call(function, &options, arguments.data(),
                                arguments.size(), results.data(),
                                results.size());
  }

  void releaseResults() {
    for (DLManagedTensor *&result : results)
      if (DLManagedTensor *tensor = std::exchange(result, nullptr))
        tensor->deleter(tensor);
  }

  jagged_device_t *device;
  const jagged_entry_t &entry;
  DeviceMemory memory;
  jagged_function_t *function = nullptr;
  std::vector<DLTensor> arguments;
  std::vector<DLManagedTensor *> results;
};
} // namespace

static Expected<CallResult> callGuarded(jagged_device_t *device,
                                        const jagged_entry_t &entry,
                                        ArrayRef<Array> arguments,
                                        const CallOptions &options,
                                        Guard guard) {
  DeviceCall call(device, entry, guard);
  if (Error error = call.load(arguments, options.misalign))
    return error;
  Expected<CallResult> result = call.runOnce();
  if (result && options.benchmark)
    if (Error error =
            sample([&] { return call.time(); }).moveInto(result->seconds))
      return error;
  return result;
}

Expected<CallResult> callCompiled(jagged_device_t *device,
                                  const jagged_entry_t &entry,
                                  ArrayRef<Array> arguments,
                                  const CallOptions &options) {
  if (!options.checkMemory)
    return callGuarded(device, entry, arguments, options, Guard::None);
  if (jagged_device_dlpack(device).device_type == kDLCPU)
    if (Error error =
            callGuarded(device, entry, arguments, options, Guard::After)
                .takeError())
      return error;
  return callGuarded(device, entry, arguments, options, Guard::Before);
}

} // namespace mlir::jagged::run
