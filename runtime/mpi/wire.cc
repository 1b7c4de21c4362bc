#include "weft/runtime/mpi/wire.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "weft/base/fail.h"
#include "weft/ir/dims.h"
#include "weft/runtime/cpu/reduce.h"

namespace weft::runtime::mpi {
namespace {

class CollectiveWire final : public Wire {
 public:
  CollectiveWire(const Port& port, int own) : port_(port), own_(own) {}

  void all_reduce(Reduction reduction, DType dtype, std::int64_t count,
                  const SharedBuffer& data) override {
    Parts whole(dtype);
    whole.add(count);
    Requests requests;
    library().iallreduce(library().abi.in_place, requests.keep(data)->data(), whole.total,
                         type_of(dtype), operator_of(reduction), port_.communicator,
                         requests.next());
    port_.await(requests);
  }

  SharedBuffer reduce_scatter(Reduction reduction, const Parts& parts,
                              const SharedBuffer& data) override {
    Requests requests;
    const auto kept = requests.keep(std::make_shared<Parts>(parts));
    SharedBuffer result = requests.keep(Buffer::allocate(parts.bytes(own_)));
    library().ireduce_scatter(requests.keep(data)->data(), result->data(), kept->counts.data(),
                              type_of(parts.dtype), operator_of(reduction), port_.communicator,
                              requests.next());
    port_.await(requests);
    return result;
  }

  void all_gather(const Parts& parts, const SharedBuffer& data) override {
    Requests requests;
    const auto kept = requests.keep(std::make_shared<Parts>(parts));
    const Handle type = type_of(parts.dtype);
    library().iallgatherv(library().abi.in_place, 0, type, requests.keep(data)->data(),
                          kept->counts.data(), kept->offsets.data(), type, port_.communicator,
                          requests.next());
    port_.await(requests);
  }

  SharedBuffer all_to_all(const Parts& parts, const SharedBuffer& data) override {
    Requests requests;
    const auto kept = requests.keep(std::make_shared<Parts>(parts));
    const int *counts = kept->counts.data(), *offsets = kept->offsets.data();
    const Handle type = type_of(parts.dtype);
    SharedBuffer result = requests.keep(Buffer::allocate(parts.bytes()));
    library().ialltoallv(requests.keep(data)->data(), counts, offsets, type, result->data(), counts,
                         offsets, type, port_.communicator, requests.next());
    port_.await(requests);
    return result;
  }

 private:
  const Port& port_;
  int own_;
};

class PairwiseWire final : public Wire {
 public:
  PairwiseWire(const Port& port, std::vector<Route> routes, int own)
      : port_(port), routes_(std::move(routes)), own_(own) {}

  /// Each element is reduced by one process, so all get the same bits.
  void all_reduce(Reduction reduction, DType dtype, std::int64_t count,
                  const SharedBuffer& data) override {
    Parts slices(dtype);
    for (int i = 0; i < size(); ++i) {
      slices.add(std::min(ir::ceil_div(count, size()), count - slices.total));
    }
    const SharedBuffer reduced = reduce_scatter(reduction, slices, data);
    std::memcpy(slices.address(own_, data), reduced->data(), slices.bytes(own_));
    all_gather(slices, data);
  }

  SharedBuffer reduce_scatter(Reduction reduction, const Parts& parts,
                              const SharedBuffer& data) override {
    Parts terms(parts.dtype);
    for (int i = 0; i < size(); ++i) terms.add(parts.counts[own_]);
    SharedBuffer received = trade(parts, data, terms);
    std::vector<const char*> sources(size());
    for (int i = 0; i < size(); ++i) sources[i] = terms.address(i, received);
    char* const first = terms.address(0, received);
    reduce_buffers(reduction, parts.dtype, sources, {&first, 1}, 0, parts.bytes(own_));
    return received;
  }

  void all_gather(const Parts& parts, const SharedBuffer& data) override {
    Requests requests;
    requests.keep(data);
    for (int i = 0; i < size(); ++i) {
      if (i == own_) continue;
      port_.receive(requests, routes_[i], parts.dtype, parts.counts[i], parts.address(i, data));
      port_.send(requests, routes_[i], parts.dtype, parts.counts[own_], parts.address(own_, data));
    }
    port_.await(requests);
  }

  SharedBuffer all_to_all(const Parts& parts, const SharedBuffer& data) override {
    return trade(parts, data, parts);
  }

 private:
  int size() const { return static_cast<int>(routes_.size()); }

  /// Sends each process its part of the data, and gives what they send back.
  SharedBuffer trade(const Parts& sent, const SharedBuffer& data, const Parts& received) const {
    Requests requests;
    requests.keep(data);
    SharedBuffer result = requests.keep(Buffer::allocate(received.bytes()));
    for (int i = 0; i < size(); ++i) {
      char *source = sent.address(i, data), *target = received.address(i, result);
      if (i == own_) {
        std::memcpy(target, source, sent.bytes(i));
      } else {
        port_.receive(requests, routes_[i], sent.dtype, received.counts[i], target);
        port_.send(requests, routes_[i], sent.dtype, sent.counts[i], source);
      }
    }
    port_.await(requests);
    return result;
  }

  const Port& port_;
  std::vector<Route> routes_;
  int own_;
};

}  // namespace

void Parts::add(std::int64_t count) {
  constexpr int kMost = std::numeric_limits<int>::max();
  if (count > kMost - total) {
    detail::fail("a collective between processes can move at most {} elements; split the array",
                 kMost);
  }
  offsets.push_back(total);
  total += counts.emplace_back(count);
}

void Port::send(Requests& requests, Route route, DType dtype, int count, const void* data) const {
  library().isend(data, count, type_of(dtype), route.process, route.outgoing_tag, communicator,
                  requests.next());
}

void Port::receive(Requests& requests, Route route, DType dtype, int count, void* data) const {
  library().irecv(data, count, type_of(dtype), route.process, route.incoming_tag, communicator,
                  requests.next());
}

std::unique_ptr<Wire> Wire::connect(const Port& port, std::vector<Route> routes, int own,
                                    bool is_whole_launch) {
  if (is_whole_launch) return std::make_unique<CollectiveWire>(port, own);
  return std::make_unique<PairwiseWire>(port, std::move(routes), own);
}

}  // namespace weft::runtime::mpi
