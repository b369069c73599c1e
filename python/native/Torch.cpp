#include "Torch.h"

#include "Job.h"

#include <algorithm>
#include <pthread.h>
#include <sys/mman.h>

namespace jagged::python {

// DLPack 1.3's `DLManagedTensorVersioned` and `DLPackExchangeAPI`, which the
// system's dlpack.h may lack.
struct VersionedTensor {
  uint32_t major, minor;
  void *manager;
  void (*deleter)(VersionedTensor *self);
  uint64_t flags;
  DLTensor tensor;
};

struct ExchangeApi {
  uint32_t major, minor;
  const ExchangeApi *previous;
  int (*allocate)(DLTensor *prototype, VersionedTensor **tensor, void *context,
                  void (*setError)(void *context, const char *kind,
                                   const char *message));
  int (*fromObject)(void *object, VersionedTensor **tensor);
  int (*toObject)(VersionedTensor *tensor, void **object);
  int (*view)(void *object, DLTensor *tensor);
  int (*getStream)(DLDeviceType type, int32_t id, void **stream);
};

/// libgomp would wait for ever for the threads that a `fork` left behind.
static bool hasForked = false;
[[maybe_unused]] static const int forkHandler =
    pthread_atfork(nullptr, nullptr, [] { hasForked = true; });

static const ExchangeApi *findExchangeApi(nb::handle tensorType) {
  nb::object capsule = tensorType.attr("__dlpack_c_exchange_api__");
  auto *api = static_cast<const ExchangeApi *>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (!api)
    throw nb::python_error();
  while (api && api->major != 1)
    api = api->previous;
  if (!api || !api->view)
    throw nb::import_error("this PyTorch lacks DLPack 1's exchange API");
  return api;
}

Torch::Torch(nb::type_object tensorType,
             std::vector<nb::callable> resultFactories,
             nb::callable getNumThreads, uintptr_t gompParallel)
    : tensorType(tensorType), api(findExchangeApi(tensorType)),
      resultFactories(std::move(resultFactories)),
      getNumThreads(std::move(getNumThreads)),
      gompParallel(
          reinterpret_cast<decltype(this->gompParallel)>(gompParallel)) {}

DLTensor Torch::view(nb::handle tensor) const {
  DLTensor view;
  if (api->view(tensor.ptr(), &view))
    throw nb::python_error();
  return view;
}

static char *getData(const DLTensor &tensor) {
  return static_cast<char *>(tensor.data) + tensor.byte_offset;
}

/// The data of a new tensor. Faulting in a large one by small pages would take
/// longer than most kernels do.
static void *prepare(const DLTensor &tensor) {
  constexpr uintptr_t kHugePage = 2 << 20;
  uintptr_t bytes = tensor.dtype.bits / 8;
  for (int axis = 0; axis < tensor.ndim; ++axis)
    bytes *= tensor.shape[axis];
  // Nothing reads the address of an empty tensor, but null means failure.
  if (bytes == 0)
    return reinterpret_cast<void *>(kHugePage);
  char *data = getData(tensor);
  if (tensor.device.device_type == kDLCPU && bytes >= 2 * kHugePage) {
    uintptr_t skip = -reinterpret_cast<uintptr_t>(data) % kHugePage;
    madvise(data + skip, (bytes - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return data;
}

TorchCall::TorchCall(const Torch &torch, DLDevice device)
    : torch(torch), device(device), results(torch.resultFactories.size()) {
  options.result_allocator = {
      this, [](void *self, int32_t index, const DLTensor *layout) {
        return static_cast<TorchCall *>(self)->allocateResult(index, *layout);
      }};
  options.allocator = {
      this,
      [](void *self, size_t bytes, jagged_stream_t) {
        return static_cast<TorchCall *>(self)->allocateWorkspace(bytes);
      },
      [](void *self, void *data, size_t, jagged_stream_t) {
        static_cast<TorchCall *>(self)->freeWorkspace(data);
      }};
  if (device.device_type != kDLCPU) {
    if (torch.api->getStream(device.device_type, device.device_id,
                             &options.stream))
      throw nb::python_error();
    return;
  }
  // OpenMP's own number is right only on the thread that set it.
  numThreads = nb::cast<int>(torch.getNumThreads());
  if (numThreads == 1 || !hasForked)
    options.executor = {
        this,
        [](void *self, int64_t count, jagged_task_body_t body, void *captures) {
          static_cast<TorchCall *>(self)->parallelFor(count, body, captures);
        }};
}

void *TorchCall::allocateResult(int32_t index, const DLTensor &layout) {
  nb::gil_scoped_acquire acquire;
  try {
    auto shape = nb::steal(PyTuple_New(layout.ndim));
    for (int axis = 0; axis < layout.ndim; ++axis)
      PyTuple_SetItem(shape.ptr(), axis, PyLong_FromLong(layout.shape[axis]));
    // PyTorch parses sizes twice as fast if they are not in a tuple.
    if (layout.ndim == 0)
      shape = nb::make_tuple(shape);
    results.at(index) = nb::steal(PyObject_CallObject(
        torch.resultFactories.at(index).ptr(), shape.ptr()));
    if (!results[index].is_valid())
      throw nb::python_error();
    DLTensor tensor = torch.view(results[index]);
    // A mode, such as that of fake tensors, may have had its say.
    if (tensor.device.device_type != device.device_type ||
        tensor.dtype.bits != layout.dtype.bits ||
        !std::equal(tensor.shape, tensor.shape + tensor.ndim, layout.shape,
                    layout.shape + layout.ndim))
      throw nb::type_error("torch.empty did not give a real tensor");
    return prepare(tensor);
  } catch (...) {
    failure = std::current_exception();
    return nullptr;
  }
}

void *TorchCall::allocateWorkspace(size_t bytes) {
  auto size = static_cast<int64_t>(bytes);
  DLTensor prototype = {nullptr, device, 1, {kDLUInt, 8, 1}, &size, nullptr, 0};
  VersionedTensor *workspace = nullptr;
  if (torch.api->allocate(&prototype, &workspace, nullptr,
                          [](void *, const char *, const char *) {}))
    return nullptr;
  workspaces.push_back(workspace);
  return prepare(workspace->tensor);
}

void TorchCall::freeWorkspace(void *data) {
  auto found = std::ranges::find(workspaces, data, [](VersionedTensor *owner) {
    return static_cast<void *>(getData(owner->tensor));
  });
  (*found)->deleter(*found);
  workspaces.erase(found);
}

void TorchCall::parallelFor(int64_t count, jagged_task_body_t body,
                            void *captures) const {
  if (count == 1 || numThreads == 1)
    return body(captures, 0, count);
  runtime::Job job(count, body, captures, numThreads);
  torch.gompParallel(
      [](void *data) { static_cast<runtime::Job *>(data)->work(); }, &job,
      numThreads, /*flags=*/0);
}

void TorchCall::rethrow() {
  if (failure)
    std::rethrow_exception(failure);
}

nb::tuple TorchCall::takeResults() {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(results.size()));
  for (size_t i = 0; i < results.size(); ++i)
    PyTuple_SetItem(tuple.ptr(), i, results[i].release().ptr());
  return tuple;
}

} // namespace jagged::python
