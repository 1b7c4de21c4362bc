// Sums of f32 that do not drift, however many terms they have.
//
// Terms go into a recent sum, which every so often is settled: moved to a total that keeps more
// digits. No error then grows with the number of terms.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "weft/ir/op.h"
#include "weft/lowering/mlir/builder.h"

namespace weft::lowering {

/// What one thread of a GPU has folded so far, in stack slots that LLVM turns into registers. A
/// long sum is settled at every term and keeps what that rounded away, as in Kahan's summation,
/// because most GPUs are slow in f64.
class ThreadTotal {
 public:
  /// `add` will run up to `terms` times.
  ThreadTotal(const ir::Primitive& combiner, Value identity, std::int64_t terms);

  void add(Value term) const;
  Value value() const;
  /// The value that one more term would give.
  Value with(Value term) const;

 private:
  Value load(Pointer slot) const;

  const ir::Primitive& combiner_;
  Value identity_;
  Pointer recent_;
  std::optional<Pointer> settled_;
};

/// Settles a row of sums that a CPU's kernel adds to in memory, into a row of f64.
class RowSettler {
 public:
  struct Row {
    Pointer recent, settled;
    std::int64_t size;
    /// The elements to take at once.
    int lanes;
  };

  /// Clears the settled sums.
  RowSettler(Builder& builder, Row row, std::int64_t period);

  /// Settles the row at every `period`-th time that it runs.
  void count_trip() const;
  /// Leaves the whole sums in place of the recent ones.
  void finish() const;

 private:
  Value whole_sums(Value offset, int lanes) const;

  Builder& builder_;
  Row row_;
  Value period_;
  Pointer trips_left_;
};

/// Visits `size` elements in vectors of `lanes`, and then in one shorter vector.
void for_each_vector(Builder& builder, std::int64_t size, int lanes,
                     const std::function<void(Value offset, int lanes)>& body);

}  // namespace weft::lowering
