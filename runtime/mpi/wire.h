// Collectives between processes, for which one device of each speaks. Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "weft/runtime/buffer.h"
#include "weft/runtime/communicator.h"
#include "weft/runtime/mpi/waiting.h"

namespace weft::runtime::mpi {

/// A buffer's division into one run of elements for each process.
struct Parts {
  explicit Parts(DType elements) : dtype(elements) {}

  /// Throws `Error` if the total is more than MPI can count.
  void add(std::int64_t count);
  std::int64_t bytes() const { return std::int64_t{total} * itemsize(dtype); }
  std::int64_t bytes(int part) const { return std::int64_t{counts[part]} * itemsize(dtype); }
  char* address(int part, const SharedBuffer& data) const {
    return static_cast<char*>(data->data()) + std::int64_t{offsets[part]} * itemsize(dtype);
  }

  DType dtype;
  std::vector<int> counts, offsets;
  int total = 0;
};

/// The way to a device of another process. The tags tell apart the pairs of devices.
struct Route {
  int process, outgoing_tag, incoming_tag;
};

/// What all operations of one device go through.
struct Port {
  Handle communicator;
  /// Throws if the launch fails meanwhile.
  std::function<void(Requests&)> await;

  void send(Requests& requests, Route route, DType dtype, int count, const void* data) const;
  void receive(Requests& requests, Route route, DType dtype, int count, void* data) const;
};

/// The operations work on buffers of their own, which outlive a launch that fails.
class Wire {
 public:
  /// `routes` has an entry for each process, of which number `own` is this one. If all devices of
  /// the launch take part, the wire uses MPI's collectives. Smaller groups run theirs at the same
  /// time, which MPI forbids on one communicator, so they send messages from process to process.
  static std::unique_ptr<Wire> connect(const Port& port, std::vector<Route> routes, int own,
                                       bool is_whole_launch);
  virtual ~Wire() = default;

  /// Replaces the data by the reduction of everyone's.
  virtual void all_reduce(Reduction reduction, DType dtype, std::int64_t count,
                          const SharedBuffer& data) = 0;
  /// Gives the reduction of this process's part of everyone's data.
  virtual SharedBuffer reduce_scatter(Reduction reduction, const Parts& parts,
                                      const SharedBuffer& data) = 0;
  /// Fills each part of the data but this process's from the process that it belongs to.
  virtual void all_gather(const Parts& parts, const SharedBuffer& data) = 0;
  /// Trades each part with its process, for one of the same size.
  virtual SharedBuffer all_to_all(const Parts& parts, const SharedBuffer& data) = 0;
};

}  // namespace weft::runtime::mpi
