// What a transport between devices must do. Collectives are written against this alone. Internal.
#pragma once

#include <cstdint>
#include <span>

#include "weft/ir/dtype.h"

namespace weft::runtime {

enum class Reduction : std::uint8_t { kSum, kMax, kMin };

/// The ranks that take part in a collective, and the caller's position among them.
struct Group {
  std::span<const int> ranks;
  int position;

  int size() const { return static_cast<int>(ranks.size()); }
};

/// A buffer that is sent and one that is filled. Each holds one row of `count` elements, or one row
/// for each participant.
struct Transfer {
  DType dtype;
  std::int64_t count;
  const void* source;
  void* target;

  std::int64_t row_bytes() const { return count * itemsize(dtype); }
};

/// One device's connection to the others of a launch. Any two ranks must make the calls that
/// involve them both in the same order. A call throws if another device has failed.
class Communicator {
 public:
  static constexpr int kNobody = -1;

  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  /// One row to one row, which may be the same memory. Everyone gets the same bits.
  virtual void all_reduce(const Group& group, Reduction reduction, const Transfer& transfer) = 0;
  /// Many rows to one: the reduction of everyone's row at the caller's position.
  virtual void reduce_scatter(const Group& group, Reduction reduction,
                              const Transfer& transfer) = 0;
  /// One row to many.
  virtual void all_gather(const Group& group, const Transfer& transfer) = 0;
  /// Many rows to many: everyone's row at the caller's position.
  virtual void all_to_all(const Group& group, const Transfer& transfer) = 0;
  /// Sends one row to a rank and receives one from a rank. From `kNobody` come zeros.
  virtual void permute(int to, int from, const Transfer& transfer) = 0;

  /// Throws if another device has failed. A rank calls it while it waits for something else.
  virtual void throw_if_failed() = 0;
};

}  // namespace weft::runtime
