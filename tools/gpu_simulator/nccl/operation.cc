#include "tools/gpu_simulator/nccl/operation.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "tools/gpu_simulator/machine/tally.h"
#include "tools/gpu_simulator/nccl/reduce.h"

namespace gpu_simulator::nccl {
namespace {

using Kind = Signature::Kind;

constexpr int kCollectives = -1;
int send_channel(int peer) { return 2 * peer; }
int receive_channel(int peer) { return 2 * peer + 1; }

/// What the operation's partners must have called.
Signature expected_of_partners(const Operation& operation) {
  Signature expected = operation.signature;
  if (expected.is_collective()) return expected;
  expected.kind = expected.kind == Kind::kSend ? Kind::kRecv : Kind::kSend;
  expected.root = operation.communicator->rank();
  return expected;
}

void check_buffer(const Operation& operation, Address address, std::uint64_t size) {
  if (size == 0) return;
  locate(operation.communicator->context.device, address, size);
  if (address % size_of(operation.signature.type) != 0)
    refuse(ncclInvalidArgument, "misaligned", "a buffer is at {:#x}", address);
}

bool is_in_place(const Operation& operation) {
  const std::uint64_t rank = operation.communicator->rank();
  if (operation.signature.kind == Kind::kAllGather)
    return operation.input == operation.output + rank * operation.input_size();
  if (operation.signature.kind == Kind::kReduceScatter)
    return operation.output == operation.input + rank * operation.output_size();
  return operation.input == operation.output;
}

const char* data_of(const Message& message) { return message->data() + sizeof(Signature); }

void write_output(const Operation& operation, std::byte* output) {
  const Signature& signature = operation.signature;
  const std::size_t bytes = signature.count * size_of(signature.type);
  if (signature.kind == Kind::kAllReduce || signature.kind == Kind::kReduceScatter) {
    const std::size_t offset =
        signature.kind == Kind::kAllReduce ? 0 : operation.communicator->rank() * bytes;
    std::vector<const void*> inputs;
    for (const Message& message : operation.received) inputs.push_back(data_of(message) + offset);
    reduce(signature.type, signature.op, inputs, output, signature.count);
  } else if (signature.kind == Kind::kBroadcast) {
    std::memcpy(output, data_of(operation.received[signature.root]), bytes);
  } else {
    for (const Message& message : operation.received) {
      std::memcpy(output, data_of(message), bytes);
      output += bytes;
    }
  }
}

}  // namespace

const char* Signature::name() const {
  constexpr const char* kNames[] = {"ncclAllReduce", "ncclReduceScatter", "ncclAllGather",
                                    "ncclBroadcast", "ncclSend",          "ncclRecv"};
  return kNames[static_cast<int>(kind)];
}

std::string Signature::describe() const {
  return fmt::format("{}(count {}, type {}, op {}, {} {})", name(), count, static_cast<int>(type),
                     static_cast<int>(op), is_collective() ? "root" : "peer", root);
}

std::uint64_t Operation::input_size() const {
  if (signature.kind == Kind::kRecv ||
      (signature.kind == Kind::kBroadcast && signature.root != communicator->rank()))
    return 0;
  return signature.count * size_of(signature.type) *
         (signature.kind == Kind::kReduceScatter ? communicator->size : 1);
}

std::uint64_t Operation::output_size() const {
  if (signature.kind == Kind::kSend) return 0;
  return signature.count * size_of(signature.type) *
         (signature.kind == Kind::kAllGather ? communicator->size : 1);
}

std::vector<int> Operation::partners() const {
  if (!signature.is_collective()) return {signature.root};
  std::vector<int> ranks(communicator->size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

int Operation::channel() const {
  if (signature.is_collective()) return kCollectives;
  return signature.kind == Kind::kSend ? send_channel(signature.root)
                                       : receive_channel(signature.root);
}

int Operation::partners_channel() const {
  if (signature.is_collective()) return kCollectives;
  return signature.kind == Kind::kSend ? receive_channel(communicator->rank())
                                       : send_channel(communicator->rank());
}

bool Operation::is_matched_by(const Communicator& partner) const {
  const auto issued = partner.issued.find(partners_channel());
  return issued != partner.issued.end() && issued->second > sequence;
}

void Operation::check() const {
  if (signature.root < 0 || signature.root >= communicator->size) {
    refuse(ncclInvalidArgument, "bad-argument", "there is no rank {} among {}", signature.root,
           communicator->size);
  }
  if (signature.op < ncclSum || signature.op > ncclAvg) {
    refuse(ncclInvalidArgument, "bad-argument", "there is no reduction {}",
           static_cast<int>(signature.op));
  }
  if (signature.count > settings().capacity) {
    refuse(ncclInvalidArgument, "out-of-bounds", "no buffer holds {} elements", signature.count);
  }
  check_buffer(*this, input, input_size());
  check_buffer(*this, output, output_size());
  if (overlap(input, input_size(), output, output_size()) && !is_in_place(*this)) {
    refuse(ncclInvalidArgument, "overlap",
           "the buffers overlap, and not in the way that means in place");
  }
}

void Operation::connect() {
  constexpr std::uint64_t kLargeBytes = 64 << 10;
  const std::string connection = fmt::format("{} {} {}", signature.name(), channel(),
                                             std::max(input_size(), output_size()) >= kLargeBytes);
  if (communicator->connections.contains(connection)) return;
  check_may_stall(Exchange::Stall::kConnecting, communicator->context.device);
  communicator->connections.insert(connection);
  connects = true;
}

void Operation::issue() {
  thread = this_thread();
  sequence = communicator->issued[channel()]++;
  communicator->unfinished.push_back(this);
  ++tally().totals.nccl_operations;
  if (signature.kind == Signature::Kind::kSend) {
    tally().add(WeftSimSend{communicator->rank(), signature.root, input_size()});
  }
}

void Operation::start() {
  has_started = true;
  const std::uint64_t size = input_size();
  const Message message = message_of(
      signature, size == 0 ? nullptr : read_memory(communicator->context.device, input, size),
      size);
  for (const int partner : partners()) {
    communicator->post(partner, fmt::format("{}.{}", channel(), sequence), message);
    received.emplace_back();
  }
}

bool Operation::try_to_finish() {
  const std::vector<int> ranks = partners();
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (received[i]) continue;
    received[i] = communicator->take(ranks[i], fmt::format("{}.{}", partners_channel(), sequence));
    if (!received[i] || header_of<Signature>(received[i]) == expected_of_partners(*this)) continue;
    refuse(ncclInvalidUsage, "ranks-disagree", "rank {} called {}, and rank {} called {}",
           communicator->rank(), signature.describe(), ranks[i],
           header_of<Signature>(received[i]).describe());
  }
  if (std::ranges::count(received, nullptr) > 0) return false;
  if (output_size() > 0)
    write_output(*this, write_memory(communicator->context.device, output, output_size()));
  retire();
  return true;
}

void Operation::abandon() {
  if (output_size() > 0)
    std::memset(write_memory(communicator->context.device, output, output_size()), 0xff,
                output_size());
  retire();
}

void Operation::retire() {
  has_finished = true;
  received.clear();
  std::erase(communicator->unfinished, this);
}

}  // namespace gpu_simulator::nccl
