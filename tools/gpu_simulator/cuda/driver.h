// What the driver's entry points share. Each is defined under the name that cuda.h gives it, so the
// header checks its type and picks its suffix.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <cuda.h>

#include "tools/gpu_simulator/machine/contexts.h"
#include "tools/gpu_simulator/machine/entry.h"
#include "tools/gpu_simulator/machine/memory.h"
#include "tools/gpu_simulator/machine/streams.h"

namespace gpu_simulator {

namespace ptx {
struct Kernel;
struct Module;
}  // namespace ptx

struct Event {
  Context& context;
  /// Has no stream until the event is recorded.
  Mark mark = {};
};

struct LoadedModule {
  Context& context;
  std::shared_ptr<const ptx::Module> code;
  std::map<std::string, CUfunction> functions = {};
};

struct Function {
  Context& context;
  std::shared_ptr<const ptx::Module> code;
  const ptx::Kernel& kernel;
  std::uint32_t max_dynamic_shared_bytes;
};

struct Graph {
  Context& context;
  std::vector<Work> work;
  bool is_uploaded = false;
};

struct DriverObjects {
  Handles<CUgraph, Graph, CUDA_ERROR_INVALID_VALUE> captures{"graph"};
  Handles<CUgraphExec, Graph, CUDA_ERROR_INVALID_VALUE> graphs{"executable graph"};
  Handles<CUevent, Event, CUDA_ERROR_INVALID_HANDLE> events{"event"};
  Handles<CUmodule, LoadedModule, CUDA_ERROR_INVALID_HANDLE> modules{"module"};
  Handles<CUfunction, Function, CUDA_ERROR_INVALID_HANDLE> functions{"function"};
  std::map<Address, std::unique_ptr<Allocation>> allocations;
  /// The sizes of the blocks of pinned host memory.
  std::map<const char*, std::size_t> pinned;
};
DriverObjects& objects();

template <class Body>
CUresult driver_call(const char* function, const Body& body) {
  return enter(function, CUDA_ERROR_UNKNOWN, body);
}

/// For a call that needs a current context, which the body gets.
template <class Body>
CUresult context_call(const char* function, const Body& body) {
  return driver_call(function, [&] { body(current_context()); });
}

/// An object that must belong to `context`.
template <class Table, class Handle>
auto own(const Table& table, Handle handle, const Context& context) {
  auto object = table.at(handle);
  context.check_owns(object->context, table.kind());
  return object;
}

template <class T>
T& out(T* pointer) {
  return pointee(pointer, CUDA_ERROR_INVALID_VALUE);
}

/// Can the host touch these bytes without a crash?
bool is_mapped(const void* bytes, std::size_t size);

/// The shared memory that a block may opt into on the pretended chip.
int max_shared_bytes();

/// Refuses text that the ptxas of WEFT_SIM_PTXAS rejects, if there is one.
void check_with_ptxas(const std::string& text);

/// Has the report written at exit, if WEFT_SIM_REPORT asks for it.
void schedule_report();

}  // namespace gpu_simulator
