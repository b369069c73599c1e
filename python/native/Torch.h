// PyTorch's tensors, allocator, stream and threads, reached without linking it.

#ifndef JAGGED_PYTHON_TORCH_H
#define JAGGED_PYTHON_TORCH_H

#include "Support.h"
#include "jagged/runtime.h"

#include <exception>
#include <vector>

namespace jagged::python {

struct ExchangeApi;
struct VersionedTensor;

/// What one function needs of PyTorch.
struct Torch {
  Torch(nb::type_object tensorType, std::vector<nb::callable> resultFactories,
        nb::callable getNumThreads, uintptr_t gompParallel);

  bool isTensor(nb::handle object) const {
    return PyType_IsSubtype(Py_TYPE(object.ptr()),
                            reinterpret_cast<PyTypeObject *>(tensorType.ptr()));
  }

  /// Valid while `tensor` lives and keeps its shape.
  DLTensor view(nb::handle tensor) const;

  nb::type_object tensorType;
  const ExchangeApi *api;
  /// Each makes an empty tensor from its sizes. Those of the exchange API would
  /// not own their storage: it could not be resized, and `record_stream` would
  /// silently ignore it.
  std::vector<nb::callable> resultFactories;
  nb::callable getNumThreads;
  void (*gompParallel)(void (*body)(void *), void *data, unsigned numThreads,
                       unsigned flags);
};

/// Serves one call, which may run without the GIL.
class TorchCall {
public:
  TorchCall(const Torch &torch, DLDevice device);

  const jagged_call_options_t &getOptions() const { return options; }

  /// Raises what PyTorch raised during the call, if anything.
  void rethrow();

  nb::tuple takeResults();

private:
  void *allocateResult(int32_t index, const DLTensor &layout);
  void *allocateWorkspace(size_t bytes);
  void freeWorkspace(void *data);
  void parallelFor(int64_t count, jagged_task_body_t body,
                   void *captures) const;

  const Torch &torch;
  DLDevice device;
  jagged_call_options_t options = jagged_default_call_options();
  int numThreads = 1;
  std::vector<nb::object> results;
  std::vector<VersionedTensor *> workspaces;
  std::exception_ptr failure;
};

} // namespace jagged::python

#endif // JAGGED_PYTHON_TORCH_H
